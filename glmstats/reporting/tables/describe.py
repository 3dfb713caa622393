"""Table 1: who was studied."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import combinations

import numpy as np

from glmstats.core import tables, text
from glmstats.core.arguments import Labelled, listed, naming_wrong_kinds
from glmstats.core.arrays import Mask, Matrix, Vector, floats, quantiles
from glmstats.core.errors import InputError, check_digits, missing_column
from glmstats.core.tables import Line, Table, TextCells
from glmstats.design.columns import Categories, Column
from glmstats.design.formula.expressions import Expression
from glmstats.design.frames import Frame
from glmstats.inference.interpretation.labels import Labels
from glmstats.models.rows.options import Survey, by_role
from glmstats.models.rows.preparation import not_negative, with_options
from glmstats.models.rows.reading import is_streamed, named_columns
from glmstats.models.rows.table_variables import MOST_GROUPS, groups_of, values_of

_DIFFERENCE = tables.Column("Standardised difference")


@naming_wrong_kinds
def describe(
    data: Labelled,
    by: str | None = None,
    *,
    variables: str | Iterable[str] | None = None,
    median: bool | str | Iterable[str] = False,
    labels: Mapping[str, str] | None = None,
    survey: Survey | None = None,
    digits: int | None = None,
) -> Table:
    """Describe the rows, overall and by group: mean (SD) for numbers, and n (%) for levels and 0/1 columns.

    Percentages are of the rows that have a value. The standardised difference is the distance between two
    groups over their pooled deviation, and for levels its multivariate form (Yang and Dalton 2012). Of
    more groups it is the average over the pairs.

    Parameters
    ----------
    by, variables
        Columns, or expressions such as ``"C(race)"`` and ``"cut(age, [0, 65, inf])"``. By default every
        column is described.
    median
        Give the median and quartiles: for all numbers, or for those named.
    survey
        Its weights are used for everything but the counts.
    digits
        The decimals of means and quantiles. By default one, or what a deviation needs for two digits.

    Examples
    --------
    >>> import glmstats as gs
    >>> gs.describe({"age": [30, 40, 50, 60], "arm": list("aabb")}, by="arm").iloc[0].tolist()
    ['45.0 (12.9)', '35.0 (7.1)', '55.0 (7.1)', '2.83']
    """
    check_digits(digits)
    if is_streamed(data):
        raise InputError("describe needs a table in memory. Pass its columns after .compute().")
    frame = Frame(data)
    words = Labels.merged(frame.variable_labels, labels)
    design = by_role({"survey": survey})
    names = (
        [name for name in frame.names if name not in (by, *named_columns(design))]
        if variables is None
        else listed(variables)
    )
    expressions = {
        name: Expression.column(name) if name in frame else Expression.parse(name)
        for name in (*names, *listed(by))
    }
    needed = [name for each in expressions.values() for name in each.variables] + named_columns(design)
    columns, roles = with_options(frame.read(dict.fromkeys(needed)), {"var_weights": design["var_weights"]})
    columns.missing(np.zeros(0))  # which refuses an infinite value
    if len(columns) == 0 or not names:
        raise InputError("There is nothing to describe. Pass a table with rows, and at least one variable.")
    weights = (
        np.ones(len(columns)) if survey is None else not_negative(columns, roles["var_weights"], "The weight")
    )
    is_used = weights > 0
    groups = [("All", is_used)]
    footnotes = []
    if by is not None:
        grouping = groups_of(expressions[by], columns, {})
        for code, level in enumerate(grouping.levels):
            label = f"{words.expression(expressions[by])}: {words.level(by, level)}"
            groups.append((label, is_used & (grouping.codes == code)))
        if gaps := int((is_used & (grouping.codes < 0)).sum()):
            footnotes.append(
                f"{text.counted(gaps, 'row')} with no {words.expression(expressions[by])} count only under "
                "All."
            )
    medians = names if median is True else listed(median or None)
    if unknown := [name for name in medians if name not in names]:
        raise missing_column(unknown[0], names)
    summary = _Summary(
        {
            tables.Column(f"{label} (n = {rows.sum():,})", key=place): rows
            for place, (label, rows) in enumerate(groups)
        },
        weights,
        digits,
    )
    for name in names:
        values = values_of(expressions[name], columns, {}, as_groups=False)
        if isinstance(values, Categories) and len(values.levels) > MOST_GROUPS:
            footnotes.append(f"{name} has {len(values.levels):,} levels, and is left out.")
        else:
            summary.add(values, expressions[name], words, by_quartiles=name in medians)
    if survey is not None:
        footnotes.append("Counts are of the sample. All other figures are weighted to the population.")
        if not is_used.all():
            footnotes.append(f"{text.counted(int((~is_used).sum()), 'row')} with no weight are left out.")
    if len(groups) > 3:
        footnotes.append("The standardised difference is the average over all pairs of groups.")
    title = "Characteristics" + ("" if by is None else f" by {words.expression(expressions[by])}")
    return Table.of_text(summary.cells, [*summary.groups, _DIFFERENCE], title, footnotes)


class _Summary:
    """The table's lines so far. The first of the groups is all rows."""

    def __init__(self, groups: Mapping[tables.Column, Mask], weights: Vector, digits: int | None) -> None:
        self.groups = groups
        self.weights = weights
        self.digits = digits
        self.cells: TextCells = defaultdict(dict)

    def add(self, values: Column, expression: Expression, words: Labels, *, by_quartiles: bool) -> None:
        if not isinstance(values, Categories) and _is_indicator(values):
            values = Categories(np.nan_to_num(values, nan=-1).astype(np.intp), (0, 1))
        is_known = values.codes >= 0 if isinstance(values, Categories) else ~np.isnan(values)
        known = {group: rows & is_known for group, rows in self.groups.items() if (rows & is_known).any()}
        form = (
            "n (%)"
            if isinstance(values, Categories)
            else "median (quartiles)"
            if by_quartiles
            else "mean (SD)"
        )
        heading = Line((expression.label,), f"{words.expression(expression)}, {form}")
        if isinstance(values, Categories):
            name = expression.bare or expression.label
            lines = [heading.beneath(words.level(name, each), repr(each)) for each in values.levels]
            moments = self._levels(lines, values, known)
        else:
            moments = self._number(heading, values, known, by_quartiles=by_quartiles)
        pairs = [_difference(*first, *second) for first, second in combinations(moments[1:], 2)]
        self.cells[heading][_DIFFERENCE] = text.fixed(float(np.mean(pairs)), 2) if pairs else ""
        if (next(iter(self.groups.values())) & ~is_known).any():
            self.cells[heading.beneath("Missing, n", "missing")] = {
                group: f"{(rows & ~is_known).sum():,}" for group, rows in self.groups.items()
            }

    def _levels(
        self, lines: list[Line], values: Categories, known: Mapping[tables.Column, Mask]
    ) -> list[tuple[Vector, Matrix]]:
        """Adds the lines, and gives each group's mean and covariance."""
        moments = []
        for group, rows in known.items():
            counts = np.bincount(values.codes[rows], minlength=len(lines))
            shares = (
                np.bincount(values.codes[rows], self.weights[rows], len(lines)) / self.weights[rows].sum()
            )
            for line, count, share in zip(lines, counts, shares, strict=True):
                self.cells[line][group] = f"{count:,.0f} ({100 * share:.1f})"
            moments.append((shares[1:], np.diag(shares[1:]) - np.outer(shares[1:], shares[1:])))
        return moments

    def _number(
        self, heading: Line, values: Vector, known: Mapping[tables.Column, Mask], *, by_quartiles: bool
    ) -> list[tuple[Vector, Matrix]]:
        moments = []
        decimals = self.digits
        for group, rows in known.items():
            places = np.flatnonzero(rows)
            x = values[places]
            weights = self.weights[places]
            weights /= weights.mean()
            mean = float(np.average(x, weights=weights))
            variance = float(weights @ (x - mean) ** 2) / (len(x) - 1) if len(x) > 1 else np.nan
            if decimals is None:
                decimals = text.decimals_for(variance**0.5 if variance > 0 else 1, least=1)
            if by_quartiles:
                cell = text.interval(
                    *quantiles(x, None if np.ptp(weights) == 0 else weights, (0.5, 0.25, 0.75)),
                    digits=decimals,
                )
            else:
                cell = text.fixed(mean, decimals) + (
                    f" ({text.fixed(variance**0.5, decimals)})" if len(x) > 1 else ""
                )
            self.cells[heading][group] = cell
            moments.append((floats([mean]), floats([[variance]])))
        return moments


def _is_indicator(values: Vector) -> bool:
    zeros, ones = np.count_nonzero(values == 0), np.count_nonzero(values == 1)
    return bool(zeros and ones and zeros + ones + np.isnan(values).sum() == len(values))


def _difference(mean: Vector, covariance: Matrix, other_mean: Vector, other_covariance: Matrix) -> float:
    """Mahalanobis's distance. It is infinite between groups that do not overlap at all."""
    gap = mean - other_mean
    pooled = (covariance + other_covariance) / 2
    if not np.isfinite(pooled).all():
        return np.nan
    solved = np.linalg.pinv(pooled, hermitian=True) @ gap if len(gap) else gap
    return float(gap @ solved) ** 0.5 if np.allclose(pooled @ solved, gap, 1e-6, 1e-12) else np.inf
