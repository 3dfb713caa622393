"""The options of a fitting call that describe its rows, as one mapping of columns or arrays by their role."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from glmstats.errors import InputError
from glmstats.inputs import ByRow
from glmstats.spelling import either, option

#: The roles that a column, or an array with a value for each row, can have.
ROW_OPTIONS = (
    *("var_weights", "freq_weights", "offset", "exposure", "groups"),
    *("second_groups", "strata", "fpc", "subset"),
)
OFFSET_OPTIONS = ("offset", "exposure")
#: Clusters one way, or a pair of them for both ways.
type Clusters = ByRow | Sequence[ByRow]


@dataclass(frozen=True, eq=False)
class Survey:
    """How a survey's rows were drawn. Each part is a column's name or an array.

    Errors are by linearisation, as in R's ``svyglm``. To study a subpopulation, pass all the rows with
    ``subset``, since the others still count in the errors.

    Parameters
    ----------
    weights
        How much of the population each row stands for.
    strata, psu
        The strata, and the primary sampling units within them. By default each row is a unit.
    fpc
        The number of units in the population of each row's stratum, for the finite population correction.

    References
    ----------
    Binder (1983), International Statistical Review 51, 279-292.

    Examples
    --------
    >>> import glmstats as gs
    >>> rows = {"y": [1, 3, 2, 6], "weight": [10, 10, 30, 30], "region": list("aabb")}
    >>> fit = gs.ols("y ~ 1", rows, survey=gs.Survey("weight", strata="region"))
    >>> fit.params.round(6).tolist(), fit.df_resid
    ([3.5], 2)
    """

    weights: ByRow
    _: KW_ONLY
    strata: ByRow | None = None
    psu: ByRow | None = None
    fpc: ByRow | None = None


def by_role(*, survey: Survey | None = None, groups: Clusters | None = None, **plain: Any) -> dict[str, Any]:
    """All the ``ROW_OPTIONS``. A survey's weights and units become ``var_weights`` and ``groups``."""
    by_row = dict.fromkeys(ROW_OPTIONS) | plain
    if survey is None:
        return by_row | _both_ways(groups)
    if not isinstance(survey, Survey) or survey.weights is None:
        raise InputError("survey takes a design with its weights, such as gs.Survey('weight', psu='school').")
    if any(each is not None for each in (groups, by_row["var_weights"], by_row["freq_weights"])):
        raise InputError(
            f"A survey has its own weights and clusters. Leave out {option('var_weights')}, "
            f"{option('freq_weights')} and {option('groups')}, and give any clusters as "
            f"{either(python='psu=', shell='--psu')}."
        )
    return by_row | {
        "var_weights": survey.weights,
        "groups": survey.psu,
        "strata": survey.strata,
        "fpc": survey.fpc,
    }


def _both_ways(groups: Any) -> dict[str, Any]:
    """A short list of names or arrays, or a table, holds a way of clustering in each."""
    ways = [groups]
    if len(getattr(groups, "shape", ())) == 2:
        names = getattr(groups, "columns", None)
        ways = list(np.asarray(groups).T) if names is None else [groups[name] for name in names]
    elif isinstance(groups, list | tuple) and 0 < len(groups) <= 3:
        ways = list(groups) if all(isinstance(each, str) or np.ndim(each) for each in groups) else ways
    if len(ways) > 2:
        raise InputError(
            f"Rows can be clustered one way or two, not {len(ways)}. Leave one out of the groups."
        )
    return dict(zip(("groups", "second_groups"), ways, strict=False))
