"""The call that fits a classifier of binary fits: one-vs-one, one-vs-rest or output codes."""

from dataclasses import replace

import numpy as np

from glmstats.core import notes
from glmstats.core.arguments import ByRow, Data, Predictors, Values
from glmstats.core.arrays import Vector, floats, mean, read_only
from glmstats.core.errors import InputError, check_choice, check_positive
from glmstats.core.notes import Note
from glmstats.core.progress import with_progress
from glmstats.engine.basis import Basis
from glmstats.engine.descent import GradientDescent
from glmstats.engine.driver import Solution
from glmstats.engine.penalised.elastic_net import Penalty
from glmstats.engine.threads import serial_blas
from glmstats.models.combinations import Feature, check_built
from glmstats.models.estimation import Request, assemble, estimate
from glmstats.models.fit import Fit
from glmstats.models.kinds.base import Likelihood, Optimum, Solver
from glmstats.models.kinds.multiclass import (
    DECODINGS,
    STRATEGIES,
    Decoder,
    OutputCodes,
    one_vs_one,
    one_vs_rest,
    output_codes,
)
from glmstats.models.other_packages import naming_counterparts
from glmstats.models.plan import Plan
from glmstats.models.rows.outcome import ClassReader, Outcome
from glmstats.models.rows.preparation import learn
from glmstats.models.rows.reading import is_streamed, read_either
from glmstats.models.rows.resampling import Sampling
from glmstats.models.rows.sample import Sample
from glmstats.models.rows.terms import Terms


@naming_counterparts
@serial_blas()
def multiclass(
    formula: str | Predictors,
    data: Data | Values,
    strategy: str = "ovo",
    *,
    ties: str = "probability",
    codes: str | Values | None = None,
    ternary: bool = False,
    length: int | None = None,
    decoding: str | None = None,
    p: float | None = None,
    seed: int = 0,
    var_weights: ByRow | None = None,
    freq_weights: ByRow | None = None,
    cov_type: str | None = None,
    intercept: bool = True,
    alpha: float = 0.0,
    l1_ratio: float | None = None,
    method: str = "ml",
    solver: str | GradientDescent = "auto",
    sampling: Sampling | None = None,
) -> Fit:
    """Classify by binary logistic fits. The result gives labels, not probabilities.

    A fit whose classes are perfectly separated gets a light ridge penalty, which puts its boundary
    near the middle of the gap.

    Parameters
    ----------
    formula, data
        A formula and a frame; or a matrix and the classes.
    strategy
        ``"ovo"``: a fit for each pair, and a majority vote. ``"ovr"``: a fit for each class against the
        rest. ``"ecoc"``: error-correcting output codes.
    ties
        For ``"ovr"``, when several fits say yes: the highest ``"probability"``, or the best ``"accuracy"``.
    codes, ternary, length, seed
        For ``"ecoc"``: ``"exhaustive"``, ``"random"``, or a matrix with a row for each class. A ternary
        code has zeros, which leave a class out of a fit. By default short codes are exhaustive.
    decoding, p
        For ``"ecoc"``: ``"loss"`` (the default) or ``"hamming"``; or the ``"euclidean"``, ``"manhattan"``
        or ``"minkowski"`` distance, of order ``p``, from each fit's probability scaled to run from -1 to 1.
    var_weights, freq_weights, cov_type, alpha, l1_ratio, method, solver, sampling
        As in ``glm``, for each binary fit.

    References
    ----------
    Allwein, Schapire and Singer (2000), Journal of Machine Learning Research 1, 113-141.

    Examples
    --------
    >>> import glmstats as gs
    >>> table = {"x": [1, 2, 4, 5, 8, 9], "size": ["S", "S", "M", "M", "L", "L"]}
    >>> gs.multiclass("size ~ x", table, "ovo").predict({"x": [0, 4.4, 7.5]}).tolist()
    ['S', 'M', 'L']
    """
    _check_options(strategy, ties, decoding, p, codes is not None or ternary or length is not None)
    request = Request.of_glm({**locals(), "family": "binomial"})
    plan = request.plan
    if is_streamed(data):
        raise InputError("multiclass needs its rows in memory. Use a sample of them, or multinomial.")
    given = read_either(formula, data, request.by_row, intercept, is_wide=plan.solver.penalty is not None)
    check_built(given.formula, plan, Feature.MANY_CLASSES)
    if given.formula.offsets:
        raise InputError(
            "Each binary fit has a predictor of its own, so multiclass takes no offset. Leave it out."
        )
    terms, sample = learn(given, ClassReader(), request.weighting)
    logistic = request.likelihood(terms)
    classes = list(terms.outcome.classes)
    if strategy == "ecoc":
        matrix = output_codes(classes, codes, ternary, length, seed)
    else:
        matrix = (one_vs_one if strategy == "ovo" else one_vs_rest)(len(classes))
    decoder = Decoder(read_only(matrix), decoding or ("loss" if strategy == "ecoc" else "hamming"), p or 2.0)
    questions = OutputCodes(strategy, decoder).questions(terms.outcome)
    fits = tuple(
        _binary(replace(terms, outcome=Outcome(terms.outcome.label, name)), sample, sides, logistic, plan)
        for name, sides in with_progress(list(zip(*questions, strict=True)), "Fitting")
    )
    if ties == "accuracy":
        decoder = replace(
            decoder,
            accuracy=floats(
                [mean(1.0 * ((fit.eta > 0) == fit.sample.y), fit.population.weights) for fit in fits]
            ),
        )
    return _together(fits, terms, sample, OutputCodes(strategy, decoder), plan)


def _check_options(strategy: str, ties: str, decoding: str | None, p: float | None, has_codes: bool) -> None:
    check_choice("strategy", strategy, STRATEGIES)
    check_choice("ties", ties, ("probability", "accuracy"))
    if ties == "accuracy" and strategy != "ovr":
        raise InputError("ties='accuracy' is for strategy='ovr'. Leave it out here.")
    if (has_codes or decoding is not None) and strategy != "ecoc":
        raise InputError(
            "codes, ternary, length and decoding are for strategy='ecoc'. Choose that, or leave them out."
        )
    if decoding is not None:
        check_choice("decoding", decoding, DECODINGS)
    if (p is not None) != (decoding == "minkowski"):
        raise InputError("decoding='minkowski' and its order p go together. Give both, or neither.")
    if p is not None:
        check_positive("p", p)


def _binary(terms: Terms, sample: Sample, sides: Vector, logistic: Likelihood, plan: Plan) -> Fit:
    """The fit of the classes whose side is 1 against those whose side is -1."""
    side = sides[sample.y.astype(np.intp)]
    sample = replace(sample, y=floats(side > 0))
    if side.all():
        return _finite(terms, sample, logistic, plan)
    # Each row is in many fits, so none keeps a copy of its design.
    rows = np.flatnonzero(side)
    held = sample.rows(rows, in_place=True)
    fit = _finite(terms, held.on(sample.design.rows(rows)), logistic, plan)
    if plan.sampling is not None:
        return replace(fit, sample=held)
    return replace(fit, sample=held, optimum=Optimum.of(fit.likelihood, terms, held, fit.optimum.solution))


def _finite(terms: Terms, sample: Sample, logistic: Likelihood, plan: Plan) -> Fit:
    fit = estimate(terms, sample, logistic, plan)
    if fit.status != "separated":
        return fit
    light_ridge = Solver(penalty=Penalty(1 / sample.observations, 0.0))
    return estimate(terms, sample, logistic, replace(plan, solver=light_ridge))


def _together(fits: tuple[Fit, ...], terms: Terms, sample: Sample, codes: OutputCodes, plan: Plan) -> Fit:
    beta = np.concatenate([fit.coefs.finite for fit in fits])
    solution = Solution(basis=Basis.plain(len(beta)), beta=beta, deviance=np.nan)
    findings: list[Note] = [notes.votes()]
    if separated := sum(fit.penalty != plan.solver.penalty for fit in fits):
        findings.append(notes.separated_fits(separated=separated, fits=len(fits)))
    if stopped := sum(fit.status == "stopped" for fit in fits):
        findings.append(notes.stopped_fits(fits=stopped))
    whole = assemble(
        Optimum.of(codes, terms, sample, solution), sample, replace(plan, sampling=None), plan.variance, None
    )
    return replace(
        whole,
        status="stopped" if stopped else "converged",
        method="ml",
        df_resid=whole.nobs,
        kept_findings=tuple(findings),
        components=fits,
    )
