"""Cross-checks of multinomial and ordinal models, and of matched sets."""

from dataclasses import replace

import numpy as np
lazy from statsmodels.discrete.conditional_models import ConditionalLogit
lazy from statsmodels.discrete.discrete_model import MNLogit
lazy from statsmodels.miscmodels.ordinal_model import OrderedModel

from glmstats.core.arrays import Indices, Matrix, Vector, floats
from glmstats.inference.crosscheck.agreement import CrossCheck, Pairs, agreement, side_by_side
from glmstats.inference.crosscheck.peer import (
    MOST_COEFFICIENTS,
    ROUGH_TOLERANCE,
    NoAnswerError,
    running_statsmodels,
    standardised,
)
from glmstats.inference.crosscheck.translation import Translation
from glmstats.models.capabilities import ALL_ROWS, has
from glmstats.models.estimation import estimate
from glmstats.models.fit import Fit
from glmstats.models.plan import Plan

#: statsmodels' time grows with rows x coefficients**2. Beyond this, a sample is checked.
_MOST_WORK = 2e7
_MOST_OBSERVATIONS = 50_000
#: It recurses in Python over each set's rows and cases, for every coefficient. Beyond this, some sets are
#: checked.
_MOST_MATCHED_WORK = 15_000
_LARGEST_SET = 100


def check_classes(fit: Fit, max_rows: int | None) -> CrossCheck:
    """Against ``MNLogit`` or ``OrderedModel``, which take no weights, so frequencies become repeated rows."""
    weights = fit.sample.or_ones(fit.sample.sizes)
    is_ordinal = fit.likelihood.kind == "ordinal"
    if fit.penalty is not None or fit.sample.sampling_weights is not None or (weights % 1).any():
        raise NoAnswerError("has no such model with this penalty or these weights")
    if fit.status == "separated":
        raise NoAnswerError(
            "has no answer under separation: it would report finite estimates that do not exist"
        )
    if fit.coefs.basis.width > MOST_COEFFICIENTS:
        raise NoAnswerError("would take too long over so many coefficients")
    most = max_rows or int(max(_MOST_WORK / fit.coefs.basis.width**2 / (10 if is_ordinal else 1), 2000))
    notes = []
    if fit.variance.is_robust:
        notes.append(f"The errors compared are the model-based ones, not the {fit.cov_type} ones.")
    most = min(most, _MOST_OBSERVATIONS)
    is_sample = weights.sum() > most or not has(fit, ALL_ROWS)
    if is_sample:
        size = int(min(most, weights.sum()))
        weights = floats(np.random.default_rng(0).multinomial(size, weights / weights.sum()))
        notes.append(
            f"Both refitted a random sample of {weights.sum():,.0f} observations, so these values are "
            f"the sample's."
        )
    if is_sample or fit.variance.is_robust:
        sample = replace(fit.sample, variance_weights=None, clusters=None).repeated(weights)
        if len(np.unique(sample.y)) < len(fit.classes):
            raise NoAnswerError("can check only a sample, and that lacks a class")
        fit = estimate(fit.terms, sample, fit.likelihood, Plan())
        weights = sample.or_ones(sample.frequencies)
        if fit.status == "separated":
            raise NoAnswerError("can check only a sample, and that is separated")
    with running_statsmodels():
        check = _compare_classes(fit, np.repeat(np.arange(len(weights)), weights.astype(np.intp)))
    return replace(
        check,
        notes=(*notes, *check.notes),
        verdict=f"On a sample: {check.verdict}" if is_sample else check.verdict,
    )


def _compare_classes(fit: Fit, rows: Indices) -> CrossCheck:
    stack = fit.likelihood.stack(fit.sample.design.width)
    kept = np.flatnonzero(~np.isin(stack.places, fit.coefs.aliased).all(axis=0))
    design = Translation(fit).design()[np.ix_(rows, kept)]
    y = fit.sample.y[rows].astype(np.intp)
    design, back = standardised(design, None, has_intercept=fit.terms.structure.has_intercept)
    if fit.likelihood.kind == "ordinal":
        offset = None if fit.sample.offset is None else fit.sample.offset[rows]
        model = OrderedModel(y, design[:, 1:] if len(kept) > 1 else None, offset=offset, distr="logit")
        result = model.fit(
            start_params=model.fit(method="bfgs", maxiter=500, disp=0).params,
            method="newton",
            disp=0,
            tol=1e-6,
        )
        cuts = stack.predictors
        slopes = len(kept) - 1
        turn: Matrix = np.zeros((cuts + slopes,) * 2)
        turn[:cuts, :slopes] = -back[0, 1:]
        turn[cuts:, :slopes] = back[1:, 1:]
        values = turn[:, :slopes] @ result.params[:slopes] + np.append(
            model.transform_threshold_params(result.params)[1:-1], np.zeros(slopes)
        )
        turn[:cuts, slopes:] = np.tri(cuts) * np.append(1, np.exp(result.params[slopes + 1 :]))
    else:
        result = MNLogit(y, design).fit(method="newton", maxiter=100, disp=0)
        turn = floats(np.kron(np.eye(stack.predictors), back))
        values = turn @ floats(result.params).ravel("F")
    if not result.mle_retvals["converged"] or not np.isfinite(values).all():
        raise NoAnswerError("did not converge")
    errors = np.sqrt((turn @ floats(result.cov_params()) @ turn.T).diagonal())
    places = np.unique(stack.places[:, kept])
    fitted = {"fitted values": (fit.fittedvalues.to_numpy()[rows], result.predict(), 0.01)}
    return _compared(fit, places, (values, errors), result.llf, len(rows), fitted)


def _compared(
    fit: Fit, places: Indices, theirs: tuple[Vector, Vector], llf: float, rows: int, others: Pairs
) -> CrossCheck:
    """``theirs`` are statsmodels' coefficients and errors, for these ``places`` among the fit's."""
    ours = fit.coefs.values[places], fit.coefs.std_errors[places]
    pairs = {
        "coefficients": (ours[0], theirs[0], theirs[1]),
        "standard errors": (ours[1], theirs[1], 0.0),
        "log-likelihood": ([fit.llf], [llf], 1.0),
        **others,
    }
    return replace(
        agreement(pairs, ROUGH_TOLERANCE, rows),
        coefficients=side_by_side(fit.likelihood.names(fit.terms)[places], ours, theirs),
    )


def _some_sets(fit: Fit, max_rows: int | None) -> Fit:
    sample = fit.sample
    assert sample.sets is not None
    sizes = np.bincount(sample.sets, sample.sizes)
    work = np.where(sizes <= _LARGEST_SET, sizes * np.bincount(sample.sets, sample.events), np.inf)
    order = np.random.default_rng(0).permutation(np.flatnonzero(np.isfinite(work)))
    is_kept = (
        np.cumsum(sizes[order]) <= max_rows
        if max_rows
        else np.cumsum(work[order]) * (fit.rank + 2) <= _MOST_MATCHED_WORK
    )
    if is_kept.sum() == len(sizes):
        return fit
    if is_kept.sum() < 2 * fit.rank:
        raise NoAnswerError("would take too long over these sets")
    rows = np.flatnonzero(np.isin(sample.sets, order[is_kept]))
    return estimate(fit.terms, sample.rows(rows), fit.likelihood, fit.plan)


def check_conditional(whole: Fit, max_rows: int | None) -> CrossCheck:
    with running_statsmodels():
        fit = _some_sets(whole, max_rows)
        kept = fit.coefs.basis.kept
        if "separated" in (fit.status, whole.status) or len(kept) == 0:
            raise NoAnswerError("has no answer where estimates are not finite")
        rows, people = fit.sample.individuals_by_row()
        repeats = people.or_ones(people.frequencies).astype(np.intp)
        rows = rows.repeat(repeats)
        design = Translation(fit).design()[:, 1:][np.ix_(rows, kept)]
        spread = design.std(axis=0)
        model = ConditionalLogit(
            people.y.repeat(repeats),
            (design - design.mean(axis=0)) / spread,
            groups=np.asarray(fit.sample.sets)[rows],
            **({} if fit.sample.offset is None else {"offset": fit.sample.offset[rows]}),
        )
        result = model.fit(method="newton", disp=0, tol=1e-6)
    theirs = floats(result.params) / spread, floats(result.bse) / spread
    check = _compared(fit, kept, theirs, result.llf, len(fit.sample.y), {})
    return check if fit is whole else replace(check, verdict=f"On a sample of the sets: {check.verdict}")
