"""The sections of a report that say what the predictors do."""

from collections.abc import Iterator
from functools import partial

from glmstats import plot
from glmstats.core.documents.model import Block, Bullets, Cells, Gallery, Illustrated, Paragraph
from glmstats.core.tables import Layout, Table
from glmstats.inference.interpretation.effects import effects_table
from glmstats.inference.interpretation.interpret import NOT_CAUSAL, clearest_sentences
from glmstats.models.capabilities import LIKELIHOOD, ONE_MEAN, OUTPUTS, has
from glmstats.models.fit import Fit
from glmstats.models.model import Model
from glmstats.models.tabulation import with_limits
from glmstats.plot.curves import numeric_predictors
from glmstats.plot.forests import forest_size
from glmstats.reporting.blocks import THIRD, picture, table_blocks
from glmstats.reporting.subject import Subject
from glmstats.reporting.tables.table import TableOptions, of_effects

# A report shows no more than these. Each has a call that gives the rest.
MOST_SENTENCES = 5
_MOST_MAIN_ROWS = 24
#: A table of more columns leaves no room for the plot beside it.
_MOST_BESIDE = 5
_MOST_RANKED = 100
_MOST_ROWS = 1000
_MOST_CURVES = 6
_MOST_CODES = 20
#: Curves are left out when the directions of separation hold more numbers than this, as fifty predictors do.
_MOST_IN_RAYS = 5000
_TALL = (4.3, 4.2)


def journal_table(
    subject: Subject, names: list[str], *, crude: bool, trend: bool = False
) -> tuple[Table, Iterator[Block]]:
    """Some predictors' effects: as numbers, and as a journal prints them."""
    plan = subject.plan(names)
    effects = effects_table(plan, subject.labels, crude=crude, interval=subject.interval, level=subject.level)
    options = TableOptions(
        shown=None if len(names) == len(subject.strongest) else names,
        per=subject.per,
        at=subject.at,
        crude=crude,
        trend=names[:1] if trend else None,
        digits=None,
        interval=subject.interval,
        level=subject.level,
    )
    shown = of_effects({"": plan}, {"": effects}, {"": subject.labels}, options)
    return effects, shown.blocks(_MOST_ROWS, with_model_notes=False)


def main_predictors(subject: Subject) -> list[str]:
    """The strongest, for as long as their effects fill no more than a screen."""
    if (fit := subject.for_effects) is None:
        return []
    room = _MOST_MAIN_ROWS
    scales = len(fit.words.effect_scales(fit.terms.outcome))
    rows = {}
    for predictor, comparisons in subject.plan(subject.strongest[:_MOST_RANKED]).predictors:
        names = predictor.variables
        rows[names] = (min(map(subject.strongest.index, names)), scales * len(comparisons))
    chosen: list[str] = []
    for names, (_, count) in sorted(rows.items(), key=lambda item: item[1]):
        if count <= room:
            chosen += names
            room -= count
    return chosen or subject.strongest[:1]


def main_effects(subject: Subject, names: list[str]) -> Iterator[Block]:
    if not names:
        return
    effects, printed = journal_table(subject, names, crude=subject.crude)
    draw = partial(plot.forest, effects, figures=False)
    forest = picture("forest", f"Forest plot. {effects.title}", forest_size(effects, figures=False), draw)
    blocks = list(printed)
    is_wide = any(isinstance(block, Cells) and len(block.header) > _MOST_BESIDE for block in blocks)
    yield from [*blocks, Gallery([forest])] if is_wide else [Illustrated(blocks, forest)]


def meaning(subject: Subject, names: list[str]) -> Iterator[Block]:
    if subject.for_risks is not None and names:
        yield Bullets(clearest_sentences(subject.plan(names), subject.labels, subject.level, MOST_SENTENCES))
        held = "Each holds the other predictors fixed. " if len(subject.strongest) > 1 else ""
        yield Paragraph(held + NOT_CAUSAL, "note")


def other_effects(subject: Subject, main: list[str]) -> Iterator[Block]:
    if main and (names := [name for name in subject.strongest if name not in main]):
        yield from journal_table(subject, names, crude=subject.crude)[1]


def coefficients(subject: Subject) -> Iterator[Block]:
    if not has(subject.model, LIKELIHOOD):
        yield from _binary_fits(subject.model)
        return
    yield from table_blocks(subject.model.coefficients(subject.level))
    for shrunk in subject.model.shrinkage_tables(subject.level):
        yield from table_blocks(shrunk)
    yield from _groups(subject.model, subject.level)


def _groups(model: Model, level: float) -> Iterator[Block]:
    labels = [intercept.groups.label for intercept in model.random_intercepts if intercept.sd]
    pictures = [
        picture(
            f"groups-{number}",
            f"The effects of the groups of {label}",
            _TALL,
            partial(plot.random_effects, model, factor=label, level=level),
        )
        for number, label in enumerate(labels, 1)
    ]
    if pictures:
        yield Gallery(pictures)


def _binary_fits(model: Model) -> Iterator[Block]:
    codes = model.codes.T
    first = f", for the first {_MOST_CODES} fits" if len(codes) > _MOST_CODES else ""
    title = f"The code: 1 and -1 mark the two sides of a fit, and 0 a class left out{first}"
    yield from table_blocks(Table.of(codes.iloc[:_MOST_CODES], title, layout=Layout(spaced=False)))
    title = f"The log-odds coefficients of each fit{first}"
    yield from table_blocks(
        Table.of(model.params.iloc[:, :_MOST_CODES], title, layout=Layout(spaced=False)), 200
    )


def _is_mostly_open(fit: Fit) -> bool:
    if fit.coefs.non_estimable is None:
        return False
    is_complete = fit.optimum.totals.separated_rows == len(fit.optimum.sample.y)
    return (is_complete and len(fit.terms.predictors) > 2) or fit.coefs.non_estimable.rays.nnz > _MOST_IN_RAYS


def curves(subject: Subject) -> Iterator[Block]:
    if (fit := subject.for_risks) is None or not has(fit, OUTPUTS):
        return
    if _is_mostly_open(fit):
        yield Paragraph("Separation in many predictors leaves most of each curve undetermined.", "note")
        return
    variables = subject.variables
    if not (names := [name for name in variables.names if not variables.is_redundant(name)]):
        return
    limits = with_limits(fit, subject.level) if has(fit, ONE_MEAN) else ""
    shown = names
    first = ""
    if len(names) > _MOST_CURVES:
        shown = [name for name in subject.strongest if name in names][:_MOST_CURVES]
        first = f" These are the {_MOST_CURVES} strongest predictors."
    yield Paragraph(
        f"Each plot shows {subject.labels.modelled(fit)} along one predictor{limits}. It is the average "
        f"over the rows, with each given that value and keeping its others.{first}"
    )
    yield Gallery(
        [
            picture(
                f"effect-{number}",
                f"Predictions by {subject.labels.variable(name)}",
                THIRD,
                partial(plot.effect, fit, name, level=subject.level, labels=subject.labels.words),
            )
            for number, name in enumerate(shown, 1)
        ]
    )
    if subject.is_binomial and len(names) == 2 and numeric_predictors(variables) == names:
        yield Gallery(
            [
                picture(
                    "boundary",
                    "The classes and their decision boundary",
                    (6.0, 4.6),
                    partial(plot.boundary, fit),
                )
            ]
        )
