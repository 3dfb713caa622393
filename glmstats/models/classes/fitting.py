"""The calls that fit a multinomial or an ordinal model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from glmstats.design.formula import MOST_COEFFICIENTS
from glmstats.design.matrix import Design
from glmstats.engine.classes import stack_for
from glmstats.engine.penalties import Penalty
from glmstats.engine.threads import serial_blas
from glmstats.errors import InputError
from glmstats.families.classes import ClassFamily, Cumulative, Softmax
from glmstats.models.classes.fit import ClassFit, estimate_classes
from glmstats.models.classes.outcome import ClassReader
from glmstats.models.estimation import Terms
from glmstats.models.plan import checked_cov_type, checked_penalty
from glmstats.models.reading import Given, read_either
from glmstats.models.sample import Sample, prepare


def multinomial(
    formula: Any,
    data: Any,
    *,
    reference: Any = None,
    var_weights: Any = None,
    freq_weights: Any = None,
    cov_type: str | None = None,
    groups: Any = None,
    alpha: float = 0.0,
    l1_ratio: float | None = None,
    intercept: bool = True,
) -> ClassFit:
    """Fit a multinomial logistic (softmax) regression by Newton's method.

    Each class after the first has coefficients for its log-odds against the first. ``effects`` gives
    their relative-risk ratios. Weights, errors and penalties are as in ``glm``.

    Parameters
    ----------
    formula, data
        A formula and a frame; or a matrix and the classes, with ``intercept`` as in ``glm_arrays``.
    reference
        The class to compare with. By default it is a categorical's first, or the one that sorts first.

    References
    ----------
    Agresti (2013), Categorical Data Analysis, 3rd edition, chapter 8.

    Examples
    --------
    >>> import glmstats as gs
    >>> fit = gs.multinomial("party ~ age + income", gs.datasets.election())
    >>> fit.classes, fit.params.shape
    (['Democrat', 'Independent', 'Republican'], (3, 2))
    """
    by_row = {"var_weights": var_weights, "freq_weights": freq_weights, "groups": groups}
    cov_type = checked_cov_type(cov_type, by_row)
    penalty = checked_penalty(alpha, l1_ratio, cov_type)
    return _fit(formula, data, by_row, intercept, ClassReader(reference=reference), cov_type, penalty)


def ordinal(
    formula: Any,
    data: Any,
    *,
    order: Sequence[Any] | None = None,
    var_weights: Any = None,
    freq_weights: Any = None,
    offset: Any = None,
    cov_type: str | None = None,
    groups: Any = None,
) -> ClassFit:
    """Fit a proportional odds model: logit P(Y <= j) = threshold_j - x'b.

    A positive coefficient raises the odds of a higher class, by the same factor at every cut.
    ``fit.proportional_odds`` tests that. Weights and errors are as in ``glm``.

    Parameters
    ----------
    formula, data
        A formula and a frame; or a matrix and the classes.
    order
        The classes from the lowest up. Numbers and categoricals have their own order; text needs this.

    References
    ----------
    McCullagh (1980), Journal of the Royal Statistical Society B 42, 109-142.

    Examples
    --------
    >>> import glmstats as gs
    >>> table = {"grade": ["low", "mid", "high"], "n": [10, 10, 20]}
    >>> fit = gs.ordinal("grade ~ 1", table, order=["low", "mid", "high"], freq_weights="n")
    >>> (fit.thresholds.round(3) + 0).to_dict()
    {'low|mid': -1.099, 'mid|high': 0.0}
    """
    by_row = {"var_weights": var_weights, "freq_weights": freq_weights, "offset": offset, "groups": groups}
    return _fit(
        formula, data, by_row, True, ClassReader(True, order), checked_cov_type(cov_type, by_row), None
    )


@serial_blas()
def _fit(
    formula: Any,
    data: Any,
    by_row: Mapping[str, Any],
    intercept: bool,
    reader: ClassReader,
    cov_type: str,
    penalty: Penalty | None,
) -> ClassFit:
    def estimator(terms: Terms, sample: Sample, design: Design, cov_type: str = "nonrobust") -> ClassFit:
        return estimate_classes(
            terms, sample, design, checked_family(terms, reader.is_ordinal), cov_type, penalty
        )

    def in_memory(given: Given) -> ClassFit:
        sample, outcome, evaluator = prepare(given.formula, given.columns, given.names, reader)
        terms, design = Terms.learn(given, outcome, evaluator, sample.observations(True))
        return estimator(terms, sample, design, cov_type)

    if not ClassFit.is_streamed(data):
        return in_memory(read_either(formula, data, by_row, intercept, False))
    from glmstats.models.streaming.fitting import fit_streamed

    fit: ClassFit = fit_streamed(
        formula,
        data,
        by_row,
        reader,
        in_memory,
        estimator,
        cov_type,
        None if penalty is None else "A penalty",
    )
    return fit


def checked_family(terms: Terms, is_ordinal: bool) -> ClassFamily:
    structure = terms.encoder.structure
    family = (Cumulative if is_ordinal else Softmax)(len(terms.outcome.classes))
    if is_ordinal and not structure.has_intercept:
        raise InputError(
            "An ordinal model's thresholds are its intercepts. Take the '- 1' or '0 +' out of the formula."
        )
    if terms.offset_terms and not is_ordinal:
        raise InputError(
            "A multinomial model has a predictor for each class, so it takes no offset. Leave it out."
        )
    if (size := stack_for(family, len(structure.names)).size) > MOST_COEFFICIENTS:
        raise InputError(
            f"With {family.classes} classes the model would have {size:,} coefficients, but the limit is "
            f"{MOST_COEFFICIENTS:,}. Use fewer terms, or merge classes."
        )
    return family
