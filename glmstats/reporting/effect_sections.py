"""The sections of a report that say what the predictors do."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from glmstats import plot, text
from glmstats.inference.margins import adjusted_risks, marginal_effects
from glmstats.inference.profiles import profile_intervals
from glmstats.interpretation.sentences import interpret
from glmstats.models.classes.code_model import CodeModel
from glmstats.models.classes.model import ClassModel
from glmstats.models.fit import Fit
from glmstats.models.model import Model
from glmstats.models.strength import strongest_first
from glmstats.plot.curves import numeric_predictors
from glmstats.plot.intervals import forest_size
from glmstats.reporting.document import Block, Bullets, Gallery, Paragraph, picture, with_limits
from glmstats.reporting.subject import THIRD, Subject
from glmstats.tables import Cells, Table

_MOST_IN_WORDS, _MOST_SENTENCES, _MOST_CURVES, _MOST_LEVELS = 25, 60, 6, 12
_MOST_CODES, _MOST_MARGINS = 20, 100


def effects(subject: Subject) -> Iterator[Block]:
    model, table = subject.model, subject.effects
    if table is not None and len(table):
        yield from subject.table(table)
        yield Gallery(
            [
                picture(
                    "forest",
                    f"Forest plot. {table.title}",
                    forest_size(len(table)),
                    partial(plot.forest, table),
                )
            ]
        )
    if isinstance(model, Model | ClassModel):
        yield from subject.table(model.coefficients(subject.level))
    if subject.glm is not None and subject.effect_options["interval"] == "profile":
        yield from subject.table(profile_intervals(subject.glm, subject.level))
    if isinstance(model, CodeModel):
        first = f", for the first {_MOST_CODES} fits" * (len(model.questions) > _MOST_CODES)
        codes = model.codes.T.iloc[:_MOST_CODES]
        yield from subject.table(
            Table.of(
                codes,
                f"The code: 1 and -1 mark the two sides of a fit, and 0 a class left out{first}",
                spaced=False,
            )
        )
        yield from subject.table(
            Table.of(
                model.params.iloc[:, :_MOST_CODES],
                f"The log-odds coefficients of each fit{first}",
                spaced=False,
            ),
            200,
        )


def meaning(subject: Subject) -> Iterator[Block]:
    if (fit := subject.fit) is None or not (names := subject.variables.names):
        return
    options = {name: subject.effect_options[name] for name in ("per", "at")}
    found = interpret(fit, level=subject.level, variables=names[:_MOST_IN_WORDS], **options)
    opening, *sentences, closing = (each for each in found if each not in fit.notes)
    yield from (Paragraph(opening), Bullets(sentences[:_MOST_SENTENCES]), Paragraph(closing))
    if len(names) > _MOST_IN_WORDS or len(sentences) > _MOST_SENTENCES:
        yield Paragraph("These are only the first of the effects. interpret describes them all.", "note")
    sizes = {name: len(subject.variables.levels(name) or ()) for name in names[:_MOST_MARGINS]}
    is_cheap = subject.glm is not None and subject.affords(4 * sum(sizes.values()))
    chosen = [name for name, size in sizes.items() if size <= _MOST_LEVELS or is_cheap]
    if chosen:
        margins = marginal_effects(fit, chosen, level=subject.level)
        margins.attrs["unprinted"] = ("statistic", "std_error", "corrected_std_error")
        yield from subject.table(margins)
    if len(chosen) < len(names):
        yield Paragraph(
            "Some predictors are left out here, for their number or their many levels. marginal_effects "
            "gives them.",
            "note",
        )
    if subject.glm is not None and subject.is_binomial:
        few = [
            name
            for name in chosen
            if 1 < sizes[name] <= _MOST_LEVELS or (not sizes[name] and subject.variables.two_values(name))
        ]
        if names := [name for name in few if not subject.variables.is_redundant(name)][:_MOST_CURVES]:
            yield from _absolute_risks(subject.glm, names, subject.level)


def _absolute_risks(fit: Fit, names: list[str], level: float) -> Iterator[Block]:
    forms: dict[str, Callable[[float], str]] = {
        "risk": text.chance,
        "risk difference": lambda value: (
            f"{100 * value:+.1f}" if abs(value) >= 0.005 else f"{100 * value:+.2g}"
        ),
        "risk ratio": text.ratio,
    }
    rows = []
    for name in names:
        table = adjusted_risks(fit, name, level=level)
        columns = [
            [with_limits(row, form) for _, row in table[table["measure"] == measure].iterrows()]
            for measure, form in forms.items()
        ]
        values = table.loc[table["measure"] == "risk", "value"]
        rows += [
            [f"{name} = {value}", *cells]
            for value, *cells in zip(
                values, columns[0], ["reference", *columns[1]], ["", *columns[2]], strict=True
            )
        ]
    yield Paragraph(f"Absolute risks of {fit.outcome.describe()}{fit.with_limits_of(level)}", "caption")
    yield Cells(
        ["", "risk", "difference, in percentage points", "risk ratio"], rows, [False, True, True, True]
    )
    yield Paragraph(
        "Each risk is the average prediction with every row given that value, and keeping its others.", "note"
    )


def curves(subject: Subject) -> Iterator[Block]:
    if (fit := subject.fit) is None:
        return
    variables = subject.variables
    if not (names := [name for name in variables.names if not variables.is_redundant(name)]):
        return
    limits = f", with {text.percent(subject.level)} limits" * (
        subject.glm is not None and fit.covariance is not None
    )
    first = f" These are the {_MOST_CURVES} strongest predictors." * (len(names) > _MOST_CURVES)
    shown = (
        names
        if not first
        else [name for name in strongest_first(fit, fit.design) if name in names][:_MOST_CURVES]
    )
    yield Paragraph(
        f"Each plot shows {fit.modelled} along one predictor{limits}. The other predictors stand at their "
        f"medians or commonest levels.{first}"
    )
    yield Gallery(
        [
            picture(
                f"effect-{number}",
                f"Predictions by {name}",
                THIRD,
                partial(plot.effect, fit, name, level=subject.level),
            )
            for number, name in enumerate(shown, 1)
        ]
    )
    if subject.glm and subject.is_binomial and len(names) == 2 and numeric_predictors(variables) == names:
        yield Gallery(
            [
                picture(
                    "boundary",
                    "The classes and their decision boundary",
                    (6.0, 4.6),
                    partial(plot.boundary, subject.glm),
                )
            ]
        )
