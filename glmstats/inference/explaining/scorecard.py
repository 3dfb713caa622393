"""The call that lists a model's parts as a table: a scorecard, or a rating table."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmstats.core import text
from glmstats.core.arguments import Level, one_or_several
from glmstats.core.arrays import Vector, floats
from glmstats.core.errors import InputError, check_positive
from glmstats.core.spelling import option
from glmstats.core.tables import Layout, Line, Table
from glmstats.design.formula.bands import Band
from glmstats.design.formula.evaluation import UndefinedError
from glmstats.design.formula.rules import conditions_of, in_words
from glmstats.engine.families.links import LOG, LOGIT
from glmstats.inference.explaining.decomposition import Decomposition, Part
from glmstats.inference.explaining.predictors import check_predictors
from glmstats.inference.interpretation.labels import Labels
from glmstats.models.capabilities import ONE_MEAN, needs
from glmstats.models.model import Model

#: A pair of predictors is listed at no more combinations than this.
MOST_CELLS = 100_000
#: So many combinations of the values listed show whether the parts add up.
_TRIAL_ROWS = 200
#: A smaller part is what rounding leaves of 0.
_ROUNDING = 1e-13


class PartTable(NamedTuple):
    """A part at each of some values, or combinations of values, of its predictors. A rule has no values."""

    part: Part
    cells: list[tuple[Level, ...]]
    values: Vector


def part_tables(
    decomposition: Decomposition, values: Mapping[str, Sequence[Level]], subject: str
) -> list[PartTable]:
    """Each part at these values of its predictors, leaving out any at which the formula is undefined."""
    tables = []
    for part in decomposition.parts:
        if part.rule:
            tables.append(PartTable(part, [()], floats([decomposition.of_rule(part)])))
            continue
        if len(part.predictors) > 2:
            raise InputError(
                f"{subject} shows parts of one or two predictors, but {part.name} has "
                f"{len(part.predictors)}. Use explain, or fit without that term."
            )
        tables.append(_where_defined(decomposition, part, _cells(decomposition.model, part, values)))
    return tables


def _cells(model: Model, part: Part, values: Mapping[str, Sequence[Level]]) -> list[tuple[Level, ...]]:
    """Every combination of the values; or for nested groups, those that were seen."""
    for groups in (each.groups for each in model.random_intercepts):
        if len(groups.variables) > 1 and groups.variables == part.predictors:
            return [
                tuple(levels[code] for levels, code in zip(groups.levels, cell, strict=True))
                for cell in groups.cells
            ]
    lists = [values[name] for name in part.predictors]
    if len(lists) > 1 and len(lists[0]) * len(lists[1]) > MOST_CELLS:
        raise InputError(f"{part.name} has over {MOST_CELLS:,} combinations. List fewer in {option('at')}.")
    return list(product(*lists))


def _where_defined(decomposition: Decomposition, part: Part, cells: list[tuple[Level, ...]]) -> PartTable:
    try:
        rows = decomposition.rows_at(dict(zip(part.predictors, zip(*cells, strict=True), strict=True)))
        *_, (_, values) = decomposition.split(rows, decomposition.within(part))
    except UndefinedError:
        if len(cells) == 1:
            return PartTable(part, [], np.zeros(0))
        middle = len(cells) // 2
        first, second = (
            _where_defined(decomposition, part, half) for half in (cells[:middle], cells[middle:])
        )
        return PartTable(part, first.cells + second.cells, np.append(first.values, second.values))
    return PartTable(part, cells, rows.scattered(np.where(np.abs(values) < _ROUNDING, 0.0, values)))


def listed_values(
    decomposition: Decomposition, at: Mapping[str, Level | Iterable[Level]] | None
) -> dict[str, list[Level]]:
    at = at or {}
    predictors = decomposition.predictors
    check_predictors("at", at, list(predictors))
    values = {
        name: list(dict.fromkeys(one_or_several(at[name]))) if name in at else each.listed
        for name, each in predictors.items()
    }
    for name, predictor in predictors.items():
        if not (values[name] and (name in at or predictor.levels or predictor.ends)):
            raise InputError(f"There are no values of {name!r} to list. Give some in {option('at')}.")
    return values


def largest_remainder(decomposition: Decomposition, tables: Sequence[PartTable]) -> float:
    """What the parts leave of the link, at most, in some mixtures of the values listed."""
    generator = np.random.default_rng(0)
    mixed = {
        part.predictors[0]: [cells[place][0] for place in generator.integers(len(cells), size=_TRIAL_ROWS)]
        for part, cells, _ in tables
        if len(part.predictors) == 1 and not part.rule and cells
    }
    try:
        rows = decomposition.rows_at(mixed)
        parts = [np.full(rows.design.size, decomposition.base), *dict(decomposition.split(rows)).values()]
    except UndefinedError:
        return 0.0
    left = decomposition.remainder(rows, decomposition.total(rows), floats(parts))
    return 0.0 if left is None else float(np.abs(left[np.isfinite(left)]).max(initial=0))


@needs(ONE_MEAN)
def scorecard(
    model: Model,
    *,
    at: Mapping[str, Level | Iterable[Level]] | None = None,
    against: Mapping[str, Level] | None = None,
    double: float = 20,
    labels: Mapping[str, str] | None = None,
) -> Table:
    """The parts of ``explain`` as a table, from which a prediction can be added up by hand.

    There is a row for the ``base``, and for each level, band or listed value. ``ratio`` is the exponential of
    the ``part``. With the log link the table is a rating table: the base rate, for one unit of exposure,
    times a ratio for each predictor.

    Parameters
    ----------
    at
        By predictor, the values to list. Numbers are otherwise listed at round values over their range.
    against
        Other values for the reference row, by predictor.
    double
        The ``points`` that double the odds or the rate.
    labels
        Words for predictors and levels, as in ``effects``.

    Examples
    --------
    >>> import glmstats as gs
    >>> fit = gs.logit("vote ~ age + party", gs.datasets.election())
    >>> gs.scorecard(fit, at={"age": [30, 60]})["points"].round().tolist()
    [-96.0, -5.0, 6.0, 0.0, 79.0, 157.0]
    """
    check_positive("double", double)
    decomposition = Decomposition.of(model, against)
    words = Labels.of(model.terms, labels)
    tables = part_tables(decomposition, listed_values(decomposition, at), "A scorecard")
    rows: dict[str, tuple[object, ...]] = {"base": ("base", None, None, decomposition.base)}
    lines = {"base": Line(("base",), "Base")}
    for part, cells, values in tables:
        for cell, value in zip(cells, values.tolist(), strict=True):
            key = f"{part.name}[{', '.join(map(text.plain, cell))}]" if cell else part.name
            first, second, *_ = *(str(each) if isinstance(each, Band) else each for each in cell), None, None
            rows[key] = (part.name, first, second, value)
            lines[key] = _line(part, cell, words)
    frame = pd.DataFrame(rows.values(), list(rows), ["term", "value", "other_value", "part"], dtype=object)
    frame = frame.astype({"term": "str", "part": float})
    with np.errstate(over="ignore"):
        frame = frame.assign(ratio=np.exp(frame["part"]), points=frame["part"] * double / np.log(2))
    link = model.family.link
    unprinted = {LOGIT: (), LOG: ("part", "points")}.get(link, ("ratio", "points"))
    layout = Layout(
        unprinted=("term", "value", "other_value", *unprinted), merged=True, digits=4, lines=lines
    )
    title = f"{'Rating table' if link == LOG else 'Scorecard'} for {words.outcome(model.terms.outcome)}"
    footnotes = _footnotes(decomposition, tables, double)
    return Table.of(frame, title, footnotes, list(map(str, model.warnings)), layout)


def heading(part: Part, words: Labels) -> str:
    if part.rule:
        return f"If {in_words(conditions_of(part.rule), words.words)}"
    return " with ".join(map(words.variable, part.predictors))


def _line(part: Part, cell: tuple[Level, ...], words: Labels) -> Line:
    line = Line((part.name, *part.predictors), heading(part, words))
    shown = map(words.level, part.predictors, cell, strict=False)
    return line.beneath(" with ".join(shown), *map(text.plain, cell))


def _footnotes(decomposition: Decomposition, tables: Sequence[PartTable], double: float) -> Iterator[str]:
    model = decomposition.model
    link = model.family.link
    if link == LOG:
        unit = ", for one unit of exposure" if model.terms.has_offset else ""
        yield f"Multiply the base by one ratio for each heading to get {model.modelled}{unit}."
    else:
        scale = {"logit": "log-odds", "identity": "prediction"}.get(
            link.name, f"{link.name} of the prediction"
        )
        offset = ", and the offset," if model.terms.has_offset else ""
        yield f"Add the base{offset} and one part for each heading to get the {scale}."
    if link == LOGIT:
        yield f"Points add up likewise: 0 is even odds, and each {text.plain(double)} more double the odds."
    if left := largest_remainder(decomposition, tables):
        yield (
            f"This model is not exactly a sum of parts. In trials they missed its {link.name} by up to "
            f"{text.number(left, 2)}, so use predict for exact figures."
        )
