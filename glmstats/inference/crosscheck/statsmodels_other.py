"""Cross-checks of penalised, multinomial, ordinal, matched and pooled fits."""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
lazy from statsmodels.discrete.conditional_models import ConditionalLogit
lazy from statsmodels.discrete.discrete_model import MNLogit
lazy from statsmodels.genmod.generalized_linear_model import GLM
lazy from statsmodels.imputation.bayes_mi import MI
lazy from statsmodels.miscmodels.ordinal_model import OrderedModel

from glmstats.core.arrays import Matrix, Vector, count, floats
from glmstats.inference.crosscheck.agreement import CrossCheck, agreement, side_by_side
from glmstats.inference.crosscheck.statsmodels_glm import NoAnswerError, peer_family, running_statsmodels
from glmstats.inference.crosscheck.translation import Translation
from glmstats.models.capabilities import (
    ALL_ROWS,
    has,
)
from glmstats.models.estimation import estimate
from glmstats.models.fit import Fit
from glmstats.models.plan import Plan

#: These solvers of statsmodels take numerical derivatives or stop early, so they give fewer digits.
_TOLERANCE = 1e-3
#: statsmodels' time grows with rows x coefficients**2. Beyond this, a sample is checked.
_MOST_WORK = 2e7
_MOST_COEFFICIENTS = 300
_POOLING_TOLERANCE = 1e-6
#: It recurses in Python over each set's rows and cases, for every coefficient. Beyond this, some sets are
#: checked.
_MOST_MATCHED_WORK = 15_000
_LARGEST_SET = 100


def _standardised(design: Matrix, weights: Vector | None, is_centred: bool) -> tuple[Matrix, Vector, Vector]:
    centre = np.average(design, axis=0, weights=weights)
    spread = np.sqrt(np.average((design - centre) ** 2, axis=0, weights=weights))
    varies = spread > 1e-12 * np.abs(centre)
    centre = np.where(varies & is_centred, centre, 0)
    spread = np.where(varies, spread, 1)
    return (design - centre) / spread, centre, np.where(varies, spread, 0)


def check_penalised(fit: Fit) -> CrossCheck:
    """statsmodels' coordinate descent drops a zero for good, so it is started from our answer."""
    assert fit.penalty is not None
    if fit.coefs.basis.width > _MOST_COEFFICIENTS:
        raise NoAnswerError("would take too long over so many coefficients")
    sample = fit.sample
    ours = fit.coefs.finite
    with running_statsmodels():
        has_intercept = fit.terms.structure.has_intercept
        design, centre, spread = _standardised(Translation(fit).design(), sample.weights, has_intercept)
        start = ours * np.where(spread > 0, spread, 1)
        start[0] += centre @ ours
        model = GLM(
            sample.y,
            design,
            peer_family(fit.family),
            sample.offset,
            var_weights=sample.weights,
            hasconst=False,
        )
        strength = fit.penalty.alpha * count(sample.y, sample.weights) / len(sample.y) * (spread > 0)
        share = max(fit.penalty.l1_ratio, 1e-12)  # at exactly 0 it changes to a solver that ignores the start
        peer_params = floats(
            model.fit_regularized(
                alpha=strength, L1_wt=share, start_params=start, maxiter=5, zero_tol=1e-12
            ).params
        )
        mean = model.predict(peer_params, design, offset=sample.offset)
    theirs = peer_params / np.where(spread > 0, spread, 1)
    theirs[0] -= centre @ theirs
    pairs = {
        "standardised coefficients": (start, peer_params, np.abs(peer_params).max()),
        "fitted values": (fit.means, mean, np.abs(mean).mean()),
    }
    note = "statsmodels' elastic net was started from these coefficients, and given five rounds to move away."
    table = side_by_side(fit.params.index, (ours, ours * np.nan), (theirs, ours * np.nan))
    return replace(agreement(pairs, _TOLERANCE, len(sample.y)), coefficients=table, notes=(note,))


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
    if fit.coefs.basis.width > _MOST_COEFFICIENTS:
        raise NoAnswerError("would take too long over so many coefficients")
    most = max_rows or int(max(_MOST_WORK / fit.coefs.basis.width**2 / (10 if is_ordinal else 1), 2000))
    notes = []
    if fit.variance.is_robust:
        notes.append(f"The errors compared are the model-based ones, not the {fit.cov_type} ones.")
    is_sample = weights.sum() > min(most, 50_000) or not has(fit, ALL_ROWS)
    if is_sample:
        weights = floats(
            np.random.default_rng(0).multinomial(
                int(min(most, 50_000, weights.sum())), weights / weights.sum()
            )
        )
        notes.append(
            f"Both refitted a random sample of {weights.sum():,.0f} observations, so these values are "
            f"the sample's."
        )
    if is_sample or fit.variance.is_robust:
        sample = replace(fit.sample, variance_weights=None, groups=None).repeated(weights)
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


def _compare_classes(fit: Fit, rows: Any) -> CrossCheck:
    stack = fit.likelihood.stack(fit.sample.design.width)
    kept = np.flatnonzero(~np.isin(stack.places, fit.coefs.aliased).all(axis=0))
    design = Translation(fit).design()[np.ix_(rows, kept)]
    y = fit.sample.y[rows].astype(np.intp)
    design, centre, spread = _standardised(design, None, fit.terms.structure.has_intercept)
    back = np.diag(1 / np.where(spread > 0, spread, 1))
    back[0] -= centre * back.diagonal()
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
    ours = fit.coefs.values[places], fit.coefs.std_errors[places]
    pairs = {
        "coefficients": (ours[0], values, errors),
        "standard errors": (ours[1], errors, 0.0),
        "log-likelihood": ([fit.llf], [result.llf], 1.0),
        "fitted values": (fit.fittedvalues.to_numpy()[rows], result.predict(), 0.01),
    }
    return replace(
        agreement(pairs, _TOLERANCE, len(rows)),
        coefficients=side_by_side(fit.likelihood.names(fit.terms)[places], ours, (values, errors)),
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
    ours = fit.coefs.values[kept], fit.coefs.std_errors[kept]
    values, errors = floats([result.params, result.bse]) / spread
    pairs = {
        "coefficients": (ours[0], values, errors),
        "standard errors": (ours[1], errors, 0.0),
        "log-likelihood": ([fit.llf], [result.llf], 1.0),
    }
    check = agreement(pairs, _TOLERANCE, len(fit.sample.y))
    return replace(
        check,
        verdict=check.verdict if fit is whole else f"On a sample of the sets: {check.verdict}",
        coefficients=side_by_side(fit.params.index[kept], ours, (values, errors)),
    )


def with_pooling(first: CrossCheck, fit: Fit) -> CrossCheck:
    """The check of the first imputation's fit, and then of Rubin's rules by statsmodels' ``MI``."""
    known = np.flatnonzero(np.isfinite(fit.coefs.std_errors))
    results = (
        SimpleNamespace(
            params=each.coefs.values[known],
            cov_params=each.coefs.covariance_matrix()[np.ix_(known, known)].copy,
        )
        for each in fit.imputations
    )
    imputer = SimpleNamespace(update=lambda: None, data=None)
    with running_statsmodels():
        pooled = MI(
            imputer, lambda: SimpleNamespace(fit=results.__next__), burn=0, nrep=len(fit.imputations)
        ).fit()
    errors = np.sqrt(np.atleast_2d(pooled.normalized_cov_params).diagonal())
    pairs = {
        "pooled coefficients": (fit.coefs.values[known], pooled.params, errors),
        "pooled standard errors": (fit.coefs.std_errors[known], errors, 0.0),
    }
    if len(known) and not (pooling := agreement(pairs, _POOLING_TOLERANCE, first.rows)).agrees:
        return pooling
    return replace(first, verdict=f"On the first imputation: {first.verdict} Its pooling of all agrees too.")
