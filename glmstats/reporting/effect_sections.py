"""The sections of a report that say what the predictors do."""

from collections.abc import Collection, Iterator
from functools import partial

from glmstats import plot
from glmstats.core.documents.model import Block, Gallery, Paragraph
from glmstats.core.tables import Layout, Table
from glmstats.inference.interpretation.effects import effects_table
from glmstats.models.capabilities import LIKELIHOOD, ONE_MEAN, OUTPUTS, has
from glmstats.models.fit import Fit
from glmstats.models.model import Model
from glmstats.models.tabulation import with_limits
from glmstats.plot.curves import numeric_predictors
from glmstats.reporting.blocks import THIRD, picture, table_blocks
from glmstats.reporting.subject import Subject
from glmstats.reporting.tables.table import TableOptions, of_effects

# A report shows no more than these. Each has a call that gives the rest.
MOST_SENTENCES = 5
_MOST_CURVES = 6
_MOST_CODES = 20
#: Curves are left out when the directions of separation hold more numbers than this, as fifty predictors do.
_MOST_IN_RAYS = 5000
_TALL = (4.3, 4.2)


def journal_table(
    subject: Subject, names: list[str], *, crude: bool, trend: bool = False, names_others: bool = True
) -> tuple[Table, Table]:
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
    shown = of_effects({"": plan}, {"": effects}, {"": subject.labels}, options, names_others=names_others)
    return effects, shown


def all_effects(subject: Subject, listed: Collection[str]) -> Iterator[Block]:
    """Every effect in figures, unless the first page has ``listed`` them all."""
    if subject.for_effects is not None and not set(subject.strongest) <= set(listed):
        _, table = journal_table(subject, subject.strongest, crude=subject.crude)
        yield from table_blocks(table)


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


def is_mostly_open(fit: Fit) -> bool:
    """Whether separation leaves too little of any curve to draw."""
    if fit.coefs.non_estimable is None:
        return False
    is_complete = fit.optimum.totals.separated_rows == len(fit.optimum.sample.y)
    return (is_complete and len(fit.terms.predictors) > 2) or fit.coefs.non_estimable.rays.nnz > _MOST_IN_RAYS


def curves(subject: Subject, drawn: Collection[str]) -> Iterator[Block]:
    """Along the predictors that the first page has not ``drawn``."""
    if (fit := subject.for_risks) is None or not has(fit, OUTPUTS):
        return
    if is_mostly_open(fit):
        yield Paragraph("Separation in many predictors leaves most of each curve undetermined.", "note")
        return
    variables = subject.variables
    if not (
        names := [name for name in variables.names if name not in drawn and not variables.is_redundant(name)]
    ):
        return
    limits = with_limits(fit, subject.level) if has(fit, ONE_MEAN) else ""
    shown = names
    first = ""
    if len(names) > _MOST_CURVES:
        shown = [name for name in subject.strongest if name in names][:_MOST_CURVES]
        first = f" These are the {_MOST_CURVES} strongest of the predictors not drawn above."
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
    if subject.is_binomial and len(variables.names) == 2 and numeric_predictors(variables) == variables.names:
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
