"""The call that fits a classifier of binary fits: one-vs-one, one-vs-rest or output codes."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from glmstats.arrays import Vector, count, floats, read_only
from glmstats.design.matrix import Design
from glmstats.engine.basis import Basis
from glmstats.engine.penalties import Penalty
from glmstats.engine.threads import serial_blas
from glmstats.errors import InputError, check_choice, check_positive
from glmstats.models.classes import code_matrices
from glmstats.models.classes.code_matrices import DECODINGS, Decoder
from glmstats.models.classes.code_model import STRATEGIES, CodeFit, question
from glmstats.models.classes.outcome import ClassReader
from glmstats.models.estimation import Terms, estimate, whole
from glmstats.models.fit import Fit
from glmstats.models.outcome import Outcome
from glmstats.models.plan import Plan
from glmstats.models.reading import read_either
from glmstats.models.sample import Sample, prepare
from glmstats.progress import with_progress


@serial_blas()
def multiclass(
    formula: Any,
    data: Any,
    strategy: str = "ovo",
    *,
    ties: str = "probability",
    codes: Any = None,
    ternary: bool = False,
    length: int | None = None,
    decoding: str | None = None,
    p: float | None = None,
    seed: int = 0,
    var_weights: Any = None,
    freq_weights: Any = None,
    intercept: bool = True,
    **options: Any,
) -> CodeFit:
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
    options
        ``alpha``, ``l1_ratio``, ``method``, ``solver`` and ``sampling``, for each binary fit.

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
    _check_options(strategy, ties, decoding, p, codes is not None or ternary or length is not None, options)
    by_row = {"var_weights": var_weights, "freq_weights": freq_weights}
    plan = Plan.of(by_row, family="binomial", **options)
    given = read_either(formula, data, by_row, intercept, plan.penalty is not None)
    if given.formula.offsets:
        raise InputError(
            "Each binary fit has a predictor of its own, so multiclass takes no offset. Leave it out."
        )
    sample, outcome, evaluator = prepare(given.formula, given.columns, given.names, ClassReader())
    terms, design = Terms.learn(given, outcome, evaluator, sample.observations(True))
    classes = list(outcome.classes)
    if strategy == "ecoc":
        matrix = code_matrices.output_codes(classes, codes, ternary, length, seed)
    else:
        matrix = (code_matrices.one_vs_one if strategy == "ovo" else code_matrices.one_vs_rest)(len(classes))
    fits = tuple(
        _binary(terms, sample, design, plan, column) for column in with_progress(matrix.T, "Fitting")
    )
    accuracy = floats([_accuracy(fit) for fit in fits]) if ties == "accuracy" else None
    beta, nobs = (
        np.concatenate([fit.finite_params for fit in fits]),
        whole(count(sample.y, sample.frequencies)),
    )
    return CodeFit(
        **vars(terms),
        strategy=strategy,
        decoder=Decoder(
            read_only(matrix), decoding or ("loss" if strategy == "ecoc" else "hamming"), p or 2.0, accuracy
        ),
        status="stopped" if any(fit.status == "stopped" for fit in fits) else "converged",
        cov_type="nonrobust",
        penalty=plan.penalty,
        nobs=nobs,
        df_resid=nobs,
        basis=Basis.plain(len(beta)),
        beta=read_only(beta),
        covariance=None,
        limits=None,
        saved_notes=_notes(fits, plan),
        fits=fits,
        held_sample=sample,
        held_design=design,
    )


def _check_options(
    strategy: str, ties: str, decoding: str | None, p: float | None, has_codes: bool, options: dict[str, Any]
) -> None:
    check_choice("strategy", strategy, STRATEGIES)
    check_choice("ties", ties, ("probability", "accuracy"))
    for option in options:
        check_choice("An option of multiclass", option, ("alpha", "l1_ratio", "method", "solver", "sampling"))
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


def _binary(terms: Terms, sample: Sample, design: Design, plan: Plan, column: Vector) -> Fit:
    side = column[sample.y.astype(np.intp)]
    terms = replace(
        terms, outcome=Outcome(terms.outcome.label, question(column, list(terms.outcome.classes)))
    )
    sample = replace(sample, y=floats(side > 0))
    if side.all():
        return _finite(terms, sample, design, plan)
    rows = np.flatnonzero(side)
    fit = _finite(terms, sample.rows(rows, in_place=True), design.rows(rows), plan)
    # Each row is in many fits, so none keeps its copy.
    return replace(fit, held_problem=fit.held_problem.on(design.rows_in_place(rows)))


def _finite(terms: Terms, sample: Sample, design: Design, plan: Plan) -> Fit:
    fit = estimate(terms, sample, design, plan)
    if fit.status != "separated":
        return fit
    light = Penalty(1 / sample.observations(True), 0.0)
    return estimate(terms, sample, design, replace(plan, penalty=light, solver="auto"))


def _accuracy(fit: Fit) -> float:
    return float(np.average((fit.solution.eta > 0) == fit.held_sample.y, weights=fit.repeats))


def _notes(fits: tuple[Fit, ...], plan: Plan) -> tuple[str, ...]:
    notes = ["Votes and distances choose a class. They are not probabilities: for those, use multinomial."]
    if separated := sum(fit.penalty != plan.penalty for fit in fits):
        notes.append(
            f"The classes are separated in {separated:,} of the {len(fits):,} binary fits. Those "
            f"have a light "
            "ridge penalty, which puts the boundary near the middle of the gap."
        )
    if stopped := sum(fit.status == "stopped" for fit in fits):
        notes.append(f"Gradient descent stopped short of the maximum in {stopped:,} of the binary fits.")
    return tuple(notes)
