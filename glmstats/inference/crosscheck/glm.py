"""The check of a generalized linear model, on all its rows or on a sample."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
lazy from statsmodels.genmod.generalized_linear_model import GLM

from glmstats.core import text
from glmstats.core.arrays import Indices, Vector, count, floats
from glmstats.core.errors import ConvergenceError, InputError, listing
from glmstats.design.formula.levels import categories_of
from glmstats.engine import passes
from glmstats.engine.penalised.elastic_net import Penalty
from glmstats.inference.crosscheck.agreement import CrossCheck, agreement, side_by_side
from glmstats.inference.crosscheck.peer import (
    MOST_COEFFICIENTS,
    ROUGH_TOLERANCE,
    NoAnswerError,
    PeerFit,
    peer_family,
    peer_fit,
    running_statsmodels,
    standardised,
)
from glmstats.inference.crosscheck.translation import Translation
from glmstats.models.capabilities import ALL_ROWS, has
from glmstats.models.estimation import covariance_in_memory, estimate, refit
from glmstats.models.fit import Fit
from glmstats.models.kinds.base import Solver
from glmstats.models.kinds.glm import problem_of
from glmstats.models.outputs import outputs
from glmstats.models.rows.sample import some_rows
from glmstats.models.variance.clusters import ClassicalClusters

#: Two values agree when they differ by less than this share of their size, or of a standard error.
#: It is ten thousand times statsmodels' stopping tolerance, and far below anything that is reported.
TOLERANCE = 1e-5
#: statsmodels' time grows with rows x columns**2. Beyond these bounds, a sample is checked.
MOST_ROWS = 50_000
MOST_WORK = 150_000_000
#: A sample of a model with more coefficients than this keeps only the commonest levels of each factor.
_WIDE = 150
_COMMONEST = 25


def check_glm(given: Fit, max_rows: int | None) -> CrossCheck:
    fit = given.as_estimated
    if fit.method == "firth":
        raise NoAnswerError("has no such model as Firth's")
    if fit.optimum.solution.descent is not None:
        return _check_descent(given, max_rows)
    if fit.coefs.covariance is not None and fit.cov_type == "cluster":
        return _check_classical_clusters(given, max_rows)
    rows, how = _sample(fit, max_rows)
    if rows is None and has(fit, ALL_ROWS):
        return _check(fit, ())
    rows = np.arange(len(fit.sample.y)) if rows is None else rows
    is_solved = fit.penalty is None and has(fit, ALL_ROWS)
    if is_solved and (step := _newton_step(fit)) > TOLERANCE:
        verdict = (
            f"The fit does not solve its score equations: it is {text.number(step)} standard errors "
            f"from the optimum."
        )
        return CrossCheck(False, verdict, fit.rows.used)
    try:
        if len(rows) < 2 * min(fit.rank, _WIDE):
            raise InputError("it is too wide to check quickly")
        part = refit(replace(fit, plan=replace(fit.plan, variance=fit.variance)), rows=rows)
    except InputError, ConvergenceError:
        return CrossCheck(
            None, "Not checked: a sample small enough for statsmodels cannot fit this model. Raise max_rows."
        )
    note = (
        f"Both refitted a random sample of {len(rows):,} of the {fit.rows.used:,} rows{how}, so these "
        "values are the sample's."
    )
    if is_solved:
        note += " The fit of all rows was checked against its own score equations."
    check = _check(part, (note,), fit.status == "separated")
    return replace(check, verdict=f"On a sample of {len(rows):,} rows: {check.verdict}")


def _check_descent(fit: Fit, max_rows: int | None) -> CrossCheck:
    """A descent is not meant to be exact, so statsmodels confirms the maximum that it is measured from."""
    best = estimate(
        fit.terms, fit.sample, fit.likelihood, replace(fit.plan, solver=Solver(), variance=fit.variance)
    )
    check = check_glm(best, max_rows)
    if not check.agrees:
        return check
    descent = fit.optimum.solution.descent
    distance = f"{text.number(descent.distance if descent else 0, 2)} standard errors"
    notes = ("The tables show the maximum, as Newton's method finds it.", *check.notes)
    if fit.status != "stopped":
        return replace(
            check,
            verdict=f"{check.verdict} That is the maximum, and the descent ended {distance} from it.",
            notes=notes,
        )
    verdict = (
        f"glmstats and statsmodels differ: the descent stopped {distance} short of the maximum "
        f"that both find."
    )
    return replace(check, agrees=False, verdict=verdict, higher_likelihood="statsmodels", notes=notes)


def _check_classical_clusters(fit: Fit, max_rows: int | None) -> CrossCheck:
    classical = ClassicalClusters()
    plan = replace(fit.plan, variance=classical)
    # A streamed fit is checked on a refit of its sample, which needs only the plan.
    covariance = covariance_in_memory(fit.optimum, classical) if has(fit, ALL_ROWS) else fit.coefs.covariance
    check = check_glm(
        replace(fit, plan=plan, variance=classical, coefs=replace(fit.coefs, covariance=covariance)), max_rows
    )
    note = "statsmodels has no bias-reduced cluster errors, so those compared are the classical ones (CR1)."
    return replace(check, notes=(note, *check.notes))


def _sample(fit: Fit, max_rows: int | None) -> tuple[Indices | None, str]:
    size = len(fit.sample.y)
    width = fit.coefs.basis.width
    if size <= (max_rows or min(MOST_ROWS, MOST_WORK // width**2)):
        return None, ""
    eligible = np.ones(size, dtype=bool)
    narrowed = []
    columns = fit.sample.columns
    for factor in fit.terms.structure.factors:
        name = factor.expression.bare
        if width > _WIDE and factor.levels is not None and len(factor.levels) > _COMMONEST and name:
            codes = categories_of(columns, name).codes
            eligible &= np.isin(codes, np.argsort(-np.bincount(codes[eligible]), kind="stable")[:_COMMONEST])
            narrowed.append(name)
    rows = np.flatnonzero(eligible)
    wanted = max_rows or min(
        MOST_ROWS, max(MOST_WORK // (_WIDE if narrowed else width) ** 2, min(4 * width, 2000))
    )
    # Events and non-events are drawn apart, so that rare ones are not lost.
    positive = fit.sample.y[rows] > 0
    rarer, commoner = sorted((rows[positive], rows[~positive]), key=len)
    few = min(len(rarer), max(wanted // 4, wanted * len(rarer) // len(rows)))
    drawn = [rarer[some_rows(len(rarer), few)], commoner[some_rows(len(commoner), wanted - few)]]
    how = f", from the {_COMMONEST} commonest levels of {listing(narrowed)}" if narrowed else ""
    return np.sort(np.concatenate(drawn)), how


def _reported_eta(fit: Fit) -> Vector:
    """The linear predictor that the reported coefficients give, as a prediction would."""
    return outputs(fit, fit.sample.design, fit.sample.offset, "linear")[0]  # type: ignore[no-any-return]


def _newton_step(fit: Fit) -> float:
    """How far one scoring step would move the reported coefficients, in standard errors."""
    rows = fit.optimum.last_step()
    eta = _reported_eta(fit)
    with np.errstate(all="ignore"):
        score = np.where(
            rows.single_terms()[1] > 0, problem_of(fit.sample, fit.family).score_and_information(eta)[0], 0.0
        )
    gradient = passes.transposed_times(rows.design, score)
    return (
        float(np.sqrt(max(float(gradient @ rows.inverse @ gradient), 0) / fit.scale))
        if fit.scale > 0
        else 0.0
    )


def _check(fit: Fit, notes: tuple[str, ...], is_separated: bool | None = None) -> CrossCheck:
    if fit.penalty is not None:
        penalised = _check_penalised(fit, fit.penalty)
        return replace(penalised, notes=(*penalised.notes, *notes))
    separated = fit.optimum.solution.separated
    rows = np.arange(len(fit.sample.y)) if separated is None else np.flatnonzero(~separated)
    is_separated = separated is not None if is_separated is None else is_separated
    no_answer = (
        "statsmodels has no answer under separation: it would report finite estimates that do not exist."
    )
    if len(fit.coefs.basis.kept) == 0:
        return CrossCheck(
            None, no_answer if is_separated else "Not checked: no coefficient has an estimate.", notes=notes
        )
    try:
        peer = peer_fit(fit, rows)
    except NoAnswerError as error:
        return CrossCheck(None, f"Not checked: statsmodels {error}.", notes=notes)
    check = _side_by_side(fit, rows, peer, (*notes, *_conventions(fit, peer)))
    if check.agrees and is_separated:
        return replace(
            check, agrees=None, verdict=f"{no_answer} On the rows that are not separated, the two fits match."
        )
    if check.agrees:
        return check
    problem = problem_of(fit.sample, fit.family).rows(rows)
    with np.errstate(all="ignore"):  # recomputed for both, since statsmodels clips its probabilities
        ours = problem.deviance(_reported_eta(fit)[rows])
        theirs = problem.deviance(peer.eta)
    if fit.optimum.solution.on_edge is not None or not np.isfinite(theirs):
        reason = (
            "it cannot hold an optimum on the edge of the range"
            if fit.optimum.solution.on_edge is not None
            else "it ended at impossible means"
        )
        return replace(check, agrees=None, verdict=f"statsmodels has no answer: {reason}.")
    verdict = f"{check.verdict} "
    if abs(ours - theirs) <= 1e-12 * theirs:
        return replace(check, verdict=verdict + "Their coefficients give the same likelihood.")
    better = "glmstats" if ours < theirs else "statsmodels"
    verdict += (
        f"The coefficients of {better} have the higher likelihood: their deviance is lower by "
        f"{text.number(abs(ours - theirs))}."
    )
    return replace(check, verdict=verdict, higher_likelihood=better)


def _check_penalised(fit: Fit, penalty: Penalty) -> CrossCheck:
    """statsmodels' coordinate descent drops a zero for good, so it is started from our answer."""
    if fit.coefs.basis.width > MOST_COEFFICIENTS:
        raise NoAnswerError("would take too long over so many coefficients")
    sample = fit.sample
    ours = fit.coefs.finite
    with running_statsmodels():
        design, back = standardised(
            Translation(fit).design(), sample.weights, has_intercept=fit.terms.structure.has_intercept
        )
        start = np.linalg.solve(back, ours)
        family = peer_family(fit.family)
        model = GLM(sample.y, design, family, sample.offset, var_weights=sample.weights, hasconst=False)
        varies = np.ptp(design, axis=0) > 0
        strength = penalty.alpha * count(sample.y, sample.weights) / len(sample.y) * varies
        share = max(penalty.l1_ratio, 1e-12)  # at exactly 0 it changes to a solver that ignores the start
        result = model.fit_regularized(
            alpha=strength, L1_wt=share, start_params=start, maxiter=5, zero_tol=1e-12
        )
        theirs = floats(result.params)
        mean = model.predict(theirs, design, offset=sample.offset)
    pairs = {
        "standardised coefficients": (start, theirs, np.abs(theirs).max()),
        "fitted values": (fit.means, mean, np.abs(mean).mean()),
    }
    note = "statsmodels' elastic net was started from these coefficients, and given five rounds to move away."
    table = side_by_side(fit.params.index, (ours, ours * np.nan), (back @ theirs, ours * np.nan))
    return replace(agreement(pairs, ROUGH_TOLERANCE, len(sample.y)), coefficients=table, notes=(note,))


def _side_by_side(fit: Fit, rows: Indices, peer: PeerFit, notes: tuple[str, ...]) -> CrossCheck:
    kept = fit.coefs.basis.kept
    params = fit.params.iloc[kept]
    errors = fit.bse.to_numpy()[kept]
    known = np.isfinite(params.to_numpy())
    mean = fit.means[rows]
    noise = 1e-9 * float(np.abs(peer.mean).mean())  # an exact fit's deviance and errors are only rounding
    is_exact = fit.family.estimates_scale and np.abs(fit.sample.y[rows] - peer.mean).max() <= noise
    pairs = {
        "coefficients": (
            params.to_numpy()[known],
            peer.params[known],
            np.nan_to_num(peer.bse[known]) + (1e-6 if is_exact else 0.0),
        ),
        "standard errors": (errors[known], peer.bse[known], 0.0),
        "deviance": ([fit.deviance], [peer.deviance], 0.0 if fit.family.estimates_scale else 1e-3),
        "log-likelihood": ([fit.llf], [peer.llf], 1.0),
        "fitted values": (mean, peer.mean, 1e6 * noise),
    }
    pairs = {
        name: pair
        for name, pair in pairs.items()
        if not is_exact or name in ("coefficients", "fitted values")
    }
    return replace(
        agreement(pairs, TOLERANCE, len(rows)),
        coefficients=side_by_side(params.index, (params.to_numpy(), errors), (peer.params, peer.bse)),
        fitted=pd.DataFrame({"glmstats": mean, "statsmodels": peer.mean}, fit.sample.index[rows]),
        notes=notes,
    )


def _conventions(fit: Fit, peer: PeerFit) -> Iterator[str]:
    if fit.event not in (None, "1"):
        yield (
            f"statsmodels was told that the event is {fit.terms.outcome.describe()}; left alone, it models "
            "the first level of a text outcome."
        )
    if fit.sample.strata is not None:
        yield (
            "statsmodels has no survey designs, so the errors were linearised from its weighted fit's scores."
        )
    elif fit.variance.is_robust:
        yield f"Its {fit.cov_type} errors were built from its scores with expected information, as R does."
    if fit.family.extra_parameters:
        yield "Its log-likelihood is taken at the deviance over the number of rows, as R's is."
    if fit.theta is not None and fit.likelihood.shape_parameters:
        yield "statsmodels' GLM cannot estimate theta, so it was given this fit's."
    if peer.supplied:
        yield f"It was given the values of {listing(peer.supplied)}, which its formulas cannot express."
