"""What weights mean. That is declared by the options, and never read from their values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from glmstats.arrays import Vector, mean, product
from glmstats.errors import InputError, in_rows
from glmstats.spelling import either, option

#: Arithmetic can leave a count this far from a whole number, as a share of its size.
_ROUNDING = 1e-12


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
