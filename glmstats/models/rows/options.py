"""The options of a fitting call that describe its rows, and what they declare weights to mean."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np

from glmstats.core.arguments import ByRow
from glmstats.core.arrays import Vector, mean, product
from glmstats.core.errors import InputError, in_rows
from glmstats.core.spelling import either, option

#: The roles that a column, or an array with a value for each row, can have.
ROW_OPTIONS = (
    *("var_weights", "freq_weights", "offset", "exposure", "groups"),
    *("second_groups", "strata", "fpc", "subset"),
)
OFFSET_OPTIONS = ("offset", "exposure")
#: Clusters one way, or a pair of them for both ways.
type Clusters = ByRow | Sequence[ByRow]
#: Arithmetic can leave a count this far from a whole number, as a share of its size.
_ROUNDING = 1e-12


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


def by_role(options: Mapping[str, Any]) -> dict[str, Any]:
    """All the ``ROW_OPTIONS``. A survey's weights and units become ``var_weights`` and ``groups``."""
    by_row = {name: options.get(name) for name in ROW_OPTIONS}
    survey = options.get("survey")
    groups = options.get("groups")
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


def kinds_of_weight() -> str:
    """The three kinds, for any message that refuses weights."""
    return (
        f"There are three kinds of weight. {option('freq_weights')} are whole repeats of a row. "
        f"{option('var_weights')} are precisions, or whole numbers of trials. With robust errors, such as "
        f"{option('cov_type', 'HC0')} or {option('groups')}, {option('var_weights')} are sampling weights, "
        f"and so are those of {either(python='survey=gs.Survey(weights)', shell='--survey-weights')}."
    )


class FractionalRepeats:
    """Marks frequencies that may be fractions, as scikit-learn requires of ``sample_weight``."""

    def __init__(self, values: Vector) -> None:
        self.values = values

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Vector:
        return self.values


class Weights(NamedTuple):
    """The weights of some rows, by what they mean. None stands for all ones."""

    frequencies: Vector | None
    variance_weights: Vector | None
    sampling_weights: Vector | None


@dataclass(frozen=True, kw_only=True)
class Weighting:
    """What was declared about the weights of some rows."""

    #: Whether robust errors were asked for, which makes ``var_weights`` sampling weights.
    is_robust: bool = False
    #: Whether the rows are a survey's, whose weights are sampling weights even beside proportions.
    is_survey: bool = False
    #: Whether errors or tests will take trials at their word, so that they must be whole.
    needs_whole_trials: bool = True
    #: Whether the frequencies came as ``FractionalRepeats``.
    allows_fractional_repeats: bool = False
    #: For a piece of streamed data, the mean sampling weight of all rows.
    mean_weight: float | None = None

    def frequencies(self, values: Vector, name: str, labels: Sequence[Any]) -> Vector:
        if self.allows_fractional_repeats:
            return values
        return _whole(values, f"{name!r} counts repeats of a row, but is a fraction", labels)

    def weights(
        self,
        *,
        frequencies: Vector | None,
        var_weights: Vector | None,
        trials: Vector | None,
        is_proportion: bool,
    ) -> Weights:
        """Sort the weights by kind. ``trials`` are ``cbind``'s; beside proportions, weights are trials."""
        if var_weights is None or not self.is_robust or (is_proportion and not self.is_survey):
            return Weights(frequencies, product(trials, var_weights), None)
        return Weights(
            frequencies, trials, var_weights / (self.mean_weight or mean(var_weights, frequencies))
        )

    def check_trials(self, values: Vector, name: str, labels: Sequence[Any]) -> None:
        """For ``var_weights`` on rows that each have a single outcome."""
        if self.needs_whole_trials and not self.is_robust:
            _whole(values, f"{name!r} counts the trials that had a row's outcome, but is a fraction", labels)


def _whole(values: Vector, problem: str, labels: Sequence[Any]) -> Vector:
    rounded = np.round(values)
    is_fraction = np.abs(values - rounded) > _ROUNDING * values
    if is_fraction.any():
        raise InputError(f"{problem} {in_rows(is_fraction, labels, values)}. {kinds_of_weight()}")
    return rounded
