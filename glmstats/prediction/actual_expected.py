"""Actual against expected, by band of the prediction or by any column."""

from collections.abc import Container, Iterator, Sequence, Sized
from dataclasses import replace
from itertools import pairwise
from typing import Any, Unpack

import numpy as np
import pandas as pd

from glmstats.core import text
from glmstats.core.arguments import ByRow, Labelled, Values
from glmstats.core.arrays import Indices, Vector
from glmstats.core.errors import InputError, check_positive, check_share
from glmstats.core.tables import Layout, Table
from glmstats.design.columns import ROW, Categories, Column, Columns
from glmstats.design.formula.expressions import Expression
from glmstats.design.formula.levels import MISSING
from glmstats.design.frames import Frame, is_frame, read_array
from glmstats.models.capabilities import ONE_MEAN, Selection, needs_if_model
from glmstats.models.model import Model
from glmstats.models.outputs import stated
from glmstats.models.rows.table_variables import values_of
from glmstats.prediction.scored import Scored
from glmstats.prediction.scoring import ScoringOptions, of_either
from glmstats.prediction.totals import totals

#: A number with no more values than this gets a row for each.
_MOST_VALUES = 20
_MOST_GROUPS = 5000
#: A longer list of texts is taken for the rows' values, and not for names of columns.
_MOST_COLUMNS = 10
#: What to group rows by: a column, an expression or a value for each row; or several of those.
type By = ByRow | Sequence[ByRow]


@needs_if_model(ONE_MEAN)
def actual_expected(
    fit: Model | Selection | Values,
    data: Labelled | Values | None = None,
    *,
    by: By | None = None,
    bands: int = 10,
    prevalence: float | None = None,
    level: float = 0.95,
    **options: Unpack[ScoringOptions],
) -> Table:
    """Observed totals beside the model's, with limits for their ratio. ``plot.actual_expected`` draws it.

    The limits are exact for counts and trials, and widen for overdispersion, clusters and sampling weights.
    They take the predictions as given. Those of a mixed model use each group's own effect, as in ``predict``.

    Parameters
    ----------
    fit, data, prevalence, options
        As in ``calibration``.
    by
        Any column of ``data``, an expression such as ``"cut(age, [0, 25, 65, inf])"``, or a value for each
        row; or a list of those, for their combinations. A Series is matched to the rows by its index. By
        default, the predicted rate.
    bands
        Into how many bands of equal exposure the rate, or a number with over 20 values, is cut.

    Examples
    --------
    >>> import glmstats as gs
    >>> fit = gs.glm("claims ~ 1", {"claims": [2, 4], "years": [10, 20]}, family="poisson", exposure="years")
    >>> later = {"claims": [1, 9], "years": [10, 15], "area": ["north", "south"]}
    >>> gs.actual_expected(fit, later, by="area")["ratio"].round(6).tolist()
    [0.5, 3.0]
    """
    scored = of_either(fit, data, prevalence, options, as_given=by is not None)
    given = fit if scored.model is None else data
    return experience_table(scored, given, by=by, bands=bands, level=level)


def experience_table(
    scored: Scored, data: Any, *, by: By | None, bands: int = 10, level: float = 0.95
) -> Table:
    """``data`` is what the rows were read from: a table, plain outcomes, or None for the model's own."""
    check_share("level", level)
    check_positive("bands", bands, whole=True)
    scored = scored.for_reweighting()
    with np.errstate(all="ignore"):
        exposure = scored.population_weights * scored.exposure
        columns: list[tuple[str, Column]]
        if by is None:
            columns = [("predicted", scored.family.link.mean(scored.rate_eta))]
        else:
            columns = _columns(scored, data[0] if isinstance(data, tuple) and scored.model else data, by)
        groupings = [_grouped(column, exposure, int(bands), is_rate=by is None) for _, column in columns]
        groups, names = _combined(groupings)
        frame = totals(_with_group_effects(scored), groups, level)
    frame.index = pd.Index(names, name=text.separated(name for name, _ in columns))
    plain = (frame["exposure"] == frame["n"]).all()
    return Table.of(
        frame,
        f"Actual against expected for {scored.outcome}, with {text.percent(level)} limits for the ratio",
        (*_on_group_effects(scored, by), *scored.cautions),
        scored.model_notes,
        layout=Layout(
            estimate="ratio",
            counts=("observed",) if scored.family.counts_events and not scored.sample.is_fractional else (),
            unprinted=("exposure",) if plain else (),
            measure="Share" if scored.family.is_binomial else "Mean" if plain else "Rate",
        ),
    )


def _with_group_effects(scored: Scored) -> Scored:
    """A mixed model's own rows come averaged over its groups, and those means do not add up to its totals."""
    if scored.model is None or not scored.averages_groups:
        return scored
    sample = scored.sample
    for_rows = scored.model.conditional_on(sample.columns)
    return replace(scored, eta=stated(for_rows, sample.design, sample.offset))


def _on_group_effects(scored: Scored, by: By | None) -> Iterator[str]:
    if scored.averages_groups:
        yield "The expected totals use each group's own effect, as predict does."
        if by is None:  # a low prediction would otherwise pick out the groups whose outcomes were low
            yield "The bands are of predictions without it, because it was estimated from these outcomes."


def _columns(scored: Scored, data: Any, by: By) -> list[tuple[str, Column]]:
    """The name of each thing to group by, and its value in each row scored."""
    own = scored.sample.columns
    labels: Sequence[Any]
    if data is None or ROW not in own:
        labels, rows = own.labels, np.arange(len(own))
    elif is_frame(data):
        labels, rows = Frame(data).labels, own.row_numbers
    else:
        labels = data.index if isinstance(data, pd.Series) else range(scored.sample.account.given)
        rows = own.row_numbers
    known = Frame(data) if is_frame(data) else own
    columns = []
    for each in _several(by, known, len(labels)):
        if isinstance(each, str):
            columns.append((each, _named_column(scored, data, each)))
            continue
        if not isinstance(each, Sized):
            raise InputError(
                f"by takes a column's name, a value for each row, or a list of those, not {each!r}."
            )
        name = str(getattr(each, "name", None) or "by")
        values, kind = read_array(each, "by", labels)
        given = Columns(labels, {name: values}, {name: kind})
        columns.append((name, values_of(Expression.column(name), given, {}, as_groups=False)[rows]))
    return columns


def _several(by: Any, names: Container[str], rows: int) -> list[Any]:
    """A list holds several things to group by, unless it holds one value for each of the ``rows``."""
    if not isinstance(by, list | tuple) or not by:
        return [by]
    if len(by) == rows:
        are_several = all(each in names if isinstance(each, str) else np.ndim(each) for each in by)
    else:
        are_several = len(by) <= _MOST_COLUMNS and all(isinstance(each, Sized) for each in by)
    return list(by) if are_several else [by]


def _named_column(scored: Scored, data: Any, by: str) -> Column:
    """From the data if it has names, and otherwise from the model's own columns."""
    own = scored.sample.columns
    frame = Frame(data) if is_frame(data) and ROW in own else None
    expression = Expression.column(by) if by in (own if frame is None else frame) else Expression.parse(by)
    if frame is not None:
        return values_of(expression, frame.read(expression.variables), {}, as_groups=False)[own.row_numbers]
    if absent := [name for name in expression.variables if name not in own]:
        raise InputError(f"{absent[0]!r} is not in the model. Pass the model and a table that has it.")
    return values_of(expression, own, {}, as_groups=False)


def _grouped(column: Column, exposure: Vector, bands: int, *, is_rate: bool) -> tuple[Indices, list[Any]]:
    """Each row's group, and the groups' names. The last is for rows with no value."""
    if isinstance(column, Categories):
        return np.where(column.codes < 0, len(column.levels), column.codes), [*column.levels, MISSING]
    is_known = ~np.isnan(column)
    distinct, places = np.unique(
        np.float32(column[is_known]) if is_rate else column[is_known], return_inverse=True
    )
    if not is_rate and len(distinct) <= _MOST_VALUES:
        band = np.arange(len(distinct))
        names: list[Any] = [int(each) if each % 1 == 0 else each for each in distinct.tolist()]
    else:
        sizes = np.bincount(places, exposure[is_known])
        middles = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
        _, firsts, band = np.unique((middles * bands).astype(np.intp), return_index=True, return_inverse=True)
        names = _ranges(
            [
                (float(distinct[first]), float(distinct[after - 1]))
                for first, after in pairwise([*firsts, len(distinct)])
            ]
        )
    codes = np.full(len(column), len(names), dtype=np.intp)
    codes[is_known] = band[places]
    return codes, [*names, MISSING]


def _combined(groupings: Sequence[tuple[Indices, list[Any]]]) -> tuple[Indices, list[Any]]:
    """Each row's place among the combinations of groups that have rows, and the names of those."""
    groups = np.zeros(len(groupings[0][0]), dtype=np.intp)
    for codes, names in groupings:
        _, examples, groups = np.unique(groups * len(names) + codes, return_index=True, return_inverse=True)
    if len(examples) > _MOST_GROUPS:
        raise InputError(
            f"That makes {len(examples):,} groups, and the limit is {_MOST_GROUPS:,}. Use fewer."
        )
    parts = [[names[code] for code in codes[examples]] for codes, names in groupings]
    if len(parts) == 1:
        return groups, parts[0]
    return groups, [text.separated(map(text.plain, each)) for each in zip(*parts, strict=True)]


def _ranges(ends: list[tuple[float, float]]) -> list[str]:
    """To three digits, or to as many as tell them apart."""
    is_whole = all(end % 1 == 0 for pair in ends for end in pair)
    for digits in range(3, 18):
        shown = [[text.plain(end) if is_whole else text.number(end, digits) for end in pair] for pair in ends]
        names = [" to ".join(dict.fromkeys(pair)) for pair in shown]
        if len(set(names)) == len(names):
            break
    return names
