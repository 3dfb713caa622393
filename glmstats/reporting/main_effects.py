"""The first page's effects: the strongest first, each with its mark in a forest, or as a small picture."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import AutoLocator

from glmstats import plot
from glmstats.core import text
from glmstats.core.documents.model import Block, Bullets, Cells, Paragraph, Picture
from glmstats.core.intervals import as_corrected
from glmstats.core.tables import Layout, Line, Table, in_round_units
from glmstats.design.formula.parsing import term_variables
from glmstats.inference.interpretation.interpret import NOT_CAUSAL, clearest_sentences
from glmstats.inference.interpretation.settings import Comparison, Predictor
from glmstats.models.capabilities import ONE_PREDICTOR, OUTPUTS, PROBABILITIES, has
from glmstats.plot.probabilities import percent
from glmstats.reporting import marks
from glmstats.reporting.blocks import picture
from glmstats.reporting.effect_sections import MOST_SENTENCES, is_mostly_open, journal_table
from glmstats.reporting.subject import Subject
from glmstats.reporting.tables.table import COUNTS, P_VALUE

#: The first page has room for so many rows, of which a picture takes several.
_ROOM = 40
_ROWS_IN_A_PICTURE = 5
_MOST_RANKED = 100
#: In inches.
_PICTURE = (4.4, 1.25)
_PICTURE_WITH_LEGEND = (4.4, 1.6)
_WRONG_FORM = "wrong form"


class Effect(NamedTuple):
    """A predictor's rows; or else the picture along it, and by any second predictor."""

    predictor: Predictor
    is_drawn: bool = False
    by: str | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.predictor.variables, *([] if self.by is None else [self.by]))


def chosen_effects(subject: Subject) -> list[Effect]:
    """The strongest, for as long as they fit."""
    if (fit := subject.for_effects) is None:
        return []
    strongest = subject.strongest
    planned = subject.plan(strongest[:_MOST_RANKED]).predictors
    scales = len(fit.words.effect_scales(fit.terms.outcome))
    can_draw = not is_mostly_open(fit)
    room = _ROOM
    chosen: list[Effect] = []
    for predictor, comparisons in sorted(
        planned, key=lambda each: min(map(strongest.index, each[0].variables))
    ):
        if any(effect.by == predictor.name for effect in chosen):
            continue
        effect = Effect(predictor)
        if can_draw and _is_curve_or_pair(subject, predictor, comparisons):
            effect = Effect(predictor, is_drawn=True, by=_partner(subject, predictor))
        rows = _ROWS_IN_A_PICTURE if effect.is_drawn else scales * len(comparisons)
        if rows > _ROOM / 2:  # a large factor must not push out all that is weaker
            continue
        if rows > room:
            break
        chosen.append(effect)
        room -= rows
    return chosen or [Effect(predictor) for predictor, _ in planned[:1]]


def _is_curve_or_pair(subject: Subject, predictor: Predictor, comparisons: list[Comparison]) -> bool:
    variables = subject.plan([]).variables
    name = predictor.name
    if (
        predictor.expression is not None
        or variables.is_redundant(name)
        or any(each.filled for each in comparisons)
    ):
        return False
    is_number = not (variables.levels(name) or variables.two_values(name))
    return any(each.at for each in comparisons) or (is_number and len(comparisons) > 1)


def _partner(subject: Subject, predictor: Predictor) -> str | None:
    """The strongest of the predictors that it shares a term with."""
    assert subject.for_effects is not None
    if not has(subject.for_effects, ONE_PREDICTOR):
        return None
    partners = {name for term in predictor.terms for name in term_variables(term)} - {predictor.name}
    return next((name for name in subject.strongest if name in partners), None)


def _drawn(subject: Subject, effect: Effect, number: int) -> Picture:
    """The average prediction; or where there is none, the effect against a typical value."""
    fit = subject.for_risks or subject.for_effects
    assert fit is not None
    variables = subject.plan([]).variables
    along, by = effect.predictor.name, effect.by
    if by is not None and variables.levels(along) and not variables.levels(by):
        along, by = by, along
    reference = None
    if subject.for_risks is None or not has(fit, OUTPUTS):
        reference = variables.representative(along)[0]

    def draw(ax: Axes) -> None:
        plot.effect(
            fit, along, ax, by=by, reference=reference, level=subject.level, labels=subject.labels.words
        )
        ax.set(xlabel=ax.get_xlabel() if by else "", ylabel="")
        if reference is None and has(fit, PROBABILITIES):
            ax.yaxis.set_major_formatter(percent)
        ax.set_title("", loc="left")
        ax.tick_params(labelsize="small")
        if isinstance(ax.xaxis.get_major_locator(), AutoLocator):
            ax.locator_params(axis="x", nbins=5)
        if reference is None:
            ax.locator_params(axis="y", nbins=4)
        if (legend := ax.get_legend()) is not None:
            legend.set_loc("center left")
            legend.set_bbox_to_anchor((1, 0.5))

    has_legend = by is not None or not has(fit, ONE_PREDICTOR)
    words = f"{'Predictions' if reference is None else 'The effect'} by {subject.labels.variable(along)}"
    return picture(f"curve-{number}", words, _PICTURE_WITH_LEGEND if has_legend else _PICTURE, draw)


def effects_section(subject: Subject, effects: list[Effect]) -> Iterator[Block]:
    if not effects:
        return
    listed = [name for effect in effects if not effect.is_drawn for name in effect.names]
    numbers, table = (
        journal_table(subject, listed, crude=subject.crude, names_others=False) if listed else (None, None)
    )
    if table is not None:
        yield Paragraph(table.title, "caption")
    yield _cells(subject, effects, numbers, table)
    yield from _footnotes(subject, effects, table)
    trusted = [name for name in listed if name not in subject.refuted]
    sentences = list(_refutations(subject, listed))
    if subject.for_risks is not None and trusted:
        most = MOST_SENTENCES - len(sentences)
        sentences += clearest_sentences(subject.plan(trusted), subject.labels, subject.level, most)
    if sentences:
        yield Bullets(sentences)
    held = "Each effect holds the other predictors fixed. " if len(subject.strongest) > 1 else ""
    yield Paragraph(held + NOT_CAUSAL, "note")


def _refutations(subject: Subject, listed: list[str]) -> Iterator[str]:
    assert subject.for_effects is not None
    measure = subject.for_effects.measure
    for cause, what in (("nonlinearity", "the shape of the effect of"), ("interaction", "an interaction of")):
        if names := [subject.labels.variable(name) for name in listed if subject.refuted.get(name) == cause]:
            whose = f"its {measure.name}" if len(names) == 1 else f"their {measure.plural}"
            yield (
                f"The audit finds that the model misses {what} {text.joined(names)}, so draw no conclusion "
                f"from {whose}, large or small."
            )


def _cells(subject: Subject, effects: list[Effect], numbers: Table | None, table: Table | None) -> Cells:
    """The journal's table in order of strength, with a column of pictures."""
    cells = Cells([""], [], [False]) if table is None else table.cells()
    lines = () if table is None else Layout.of(table).text_rows
    pictures, scale = ({}, None) if numbers is None else _marks(numbers, subject)
    blank = [""] * (len(cells.header) - 1)
    rows: list[list[str]] = []
    indented = set()
    by_row = {} if scale is None else {-1: scale}

    def add(row: list[str], line: Line, drawn: Picture | None) -> None:
        indented.update([len(rows)] if line.level else [])
        by_row.update({} if drawn is None else {len(rows): drawn})
        rows.append(row)

    owners = {} if numbers is None else _owners(numbers)
    for number, effect in enumerate(effects, 1):
        is_refuted = not subject.refuted.keys().isdisjoint(effect.names)
        remark = f" ({_WRONG_FORM})" if is_refuted else ""
        if effect.is_drawn:
            names = [effect.predictor.name, *([] if effect.by is None else [effect.by])]
            heading = " with ".join(map(subject.labels.variable, names))
            add([heading + remark, *blank], Line((), heading), _drawn(subject, effect, number))
            continue
        for line, (label, *others) in zip(lines, cells.rows, strict=True):
            if not line.is_total and owners[line.term] == effect.predictor.name:
                if is_refuted and cells.header[-1] == P_VALUE.heading:
                    others[-1] = ""
                add([label + ("" if line.level else remark), *others], line, pictures.get(line))
    first_total = len(rows)
    # The strip of figures has the counts.
    rows += [row for line, row in zip(lines, cells.rows, strict=True) if line.is_total and line not in COUNTS]
    return Cells(cells.header, rows, cells.numeric, indented, first_total, pictures=by_row)


def _owners(numbers: Table) -> dict[tuple[str, ...], str]:
    """By the term of each line, its predictor."""
    lines = Layout.of(numbers).lines
    return {lines[label].term: variable for label, variable in numbers["variable"].items()}


def _marks(numbers: Table, subject: Subject) -> tuple[dict[Line, Picture], Picture]:
    """Each line's mark, and their scale."""
    layout = Layout.of(numbers)
    frame = as_corrected(in_round_units(numbers))
    values = frame[["estimate", "low", "high"]].to_numpy(float)
    axis = marks.Axis.of(values, is_ratio="estimate" in layout.ratios)
    pictures = {
        layout.lines[label]: axis.mark(
            f"mark-{row}", values[row], is_faint=label in layout.references or name in subject.refuted
        )
        for row, (label, name) in enumerate(frame["variable"].items())
        if not np.isnan(values[row, 0])
    }
    return pictures, axis.ticks()


def _footnotes(subject: Subject, effects: list[Effect], table: Table | None) -> Iterator[Block]:
    shown = {name for effect in effects for name in effect.names}
    notes = []
    if any(effect.is_drawn for effect in effects):
        fit = subject.for_risks
        drawn = "the effect against a typical value"
        if fit is not None and has(fit, OUTPUTS):
            drawn = f"{subject.labels.modelled(fit)}, averaged over the other predictors"
        notes.append(f"A picture shows {drawn}, with {text.percent(subject.level)} limits.")
    if left := len([name for name in subject.strongest if name not in shown]):
        notes.append(f"The strongest come first, and the table of all effects has {left:,} more.")
    if table is not None:
        notes += table.footnotes
    yield from (Paragraph(note, "note") for note in notes)
