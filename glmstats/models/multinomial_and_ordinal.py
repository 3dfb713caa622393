"""The calls that fit a multinomial or an ordinal model."""

from collections.abc import Sequence

from glmstats.core.arguments import ByRow, Data, Level, Predictors, Values
from glmstats.models.estimation import Request
from glmstats.models.fit import Fit
from glmstats.models.glm import fit_data
from glmstats.models.kinds.multinomial import Multinomial
from glmstats.models.kinds.ordinal import Ordinal
from glmstats.models.other_packages import naming_counterparts
from glmstats.models.rows.missing import Missing
from glmstats.models.rows.options import Clusters, Survey
from glmstats.models.rows.outcome import ClassReader


@naming_counterparts
def multinomial(
    formula: str | Predictors,
    data: Data | Values,
    *,
    reference: Level | None = None,
    var_weights: ByRow | None = None,
    freq_weights: ByRow | None = None,
    cov_type: str | None = None,
    groups: Clusters | None = None,
    survey: Survey | None = None,
    subset: ByRow | None = None,
    missing: Missing = "drop",
    alpha: float = 0.0,
    l1_ratio: float | None = None,
    intercept: bool = True,
) -> Fit:
    """Fit a multinomial logistic (softmax) regression by Newton's method.

    Each class after the first has coefficients for its log-odds against the first. ``effects`` gives
    their relative-risk ratios. Weights, designs, missing values and penalties are as in ``glm``.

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
    request = Request.of_classes(locals(), ClassReader(reference=reference), Multinomial.of)
    return fit_data(formula, data, request, intercept=intercept)


@naming_counterparts
def ordinal(
    formula: str | Predictors,
    data: Data | Values,
    *,
    order: Sequence[Level] | None = None,
    var_weights: ByRow | None = None,
    freq_weights: ByRow | None = None,
    offset: ByRow | None = None,
    cov_type: str | None = None,
    groups: Clusters | None = None,
    survey: Survey | None = None,
    subset: ByRow | None = None,
    missing: Missing = "drop",
) -> Fit:
    """Fit a proportional odds model: logit P(Y <= j) = threshold_j - x'b.

    A positive coefficient raises the odds of a higher class, by the same factor at every cut.
    ``fit.proportional_odds`` tests that. Weights, designs and missing values are as in ``glm``.

    Parameters
    ----------
    formula, data
        A formula and a frame; or a matrix and the classes.
    order
        The classes from the lowest up. Numbers and ordered categoricals have their own order.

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
    request = Request.of_classes(locals(), ClassReader(is_ordinal=True, order=order), Ordinal.of)
    return fit_data(formula, data, request)
