"""The sections of a report that judge the fit: its tests, its residuals, and the cross-check."""

import platform
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version

import numpy as np
import pandas as pd

from glmstats import __version__, plot
from glmstats.core.documents.model import Block, Cells, Gallery, Paragraph
from glmstats.core.tables import Layout, Table
from glmstats.inference.anova import anova, uses_likelihood_ratio
from glmstats.inference.diagnostics.goodness_of_fit import goodness_of, goodness_of_fit
from glmstats.inference.diagnostics.influence import influence
from glmstats.inference.diagnostics.vif import vif
from glmstats.models.capabilities import CLASSES, ONE_MEAN, applies, as_fit, has
from glmstats.models.fit import Fit
from glmstats.models.outputs import outputs
from glmstats.plot.checks import draw_influence
from glmstats.prediction.glm_cv import CrossValidation
from glmstats.prediction.scored import Scored
from glmstats.reporting.blocks import SMALL, THIRD, picture, small_print, table_blocks
from glmstats.reporting.subject import Subject, affords

_MOST_CONFUSED = 20
_MOST_TERMS = 1000


def _testable_terms(fit: Fit) -> int:
    return len([term for term in fit.terms.structure.terms if term]) if applies(anova, fit) else 0


def has_term_tests(fit: Fit) -> bool:
    """Whether there are terms to test, and time to test them."""
    terms = _testable_terms(fit)
    return 0 < terms <= _MOST_TERMS and (not uses_likelihood_ratio(fit) or affords(fit, terms))


def _terms(fit: Fit) -> Iterator[Block]:
    if has_term_tests(fit):
        yield from table_blocks(anova(fit))
    elif _testable_terms(fit):
        yield Paragraph(
            "Term tests need a refit for each term, which is slow at this size. Run them separately "
            "(gs.anova).",
            "note",
        )


def _confusion(fit: Fit) -> Table:
    sample = fit.sample
    classes = len(fit.classes)
    predicted = outputs(fit, sample.design, sample.offset, "class")[0]
    is_known = ~np.isnan(predicted)
    cells = (sample.y * classes + predicted)[is_known].astype(np.intp)
    counts = np.bincount(cells, sample.or_ones(sample.sizes)[is_known], classes**2).reshape(classes, classes)
    return Table.of(
        pd.DataFrame(counts, pd.Index(fit.classes, name="observed"), fit.classes),
        "Classes observed, by the class predicted, in the rows fitted",
        layout=Layout(spaced=False, counts=tuple(fit.classes)),
    )


def _goodness(fit: Fit, scored: Scored | None, shown_already: set[str]) -> Iterator[Block]:
    ranked = scored.ranked if scored and scored.is_maximum and scored.family.is_binomial else None
    goodness = goodness_of(fit, ranked=ranked)
    measures = goodness.measure_cells(with_all_pseudo=False)
    yield measures._replace(rows=[row for row in measures.rows if row[0] not in shown_already])
    if len(tests := goodness.tests.dropna(subset="p_value")):
        yield from table_blocks(Table.of(tests, goodness.tests.title))
        yield Paragraph(
            "A small p-value against the null means that the predictors matter. In any other test it "
            "means poor fit.",
            "note",
        )
    yield from small_print(goodness.footnotes)


def _penalty_search(result: CrossValidation) -> Iterator[Block]:
    yield Paragraph(f"The penalty, by {result.search.folds}-fold cross-validation", "caption")
    yield result.choice_cells()
    yield from small_print(result.notes)
    scores = picture(
        "scores", "The cross-validated score at each penalty", SMALL, partial(plot.cv_curve, result)
    )
    path = picture("path", "The coefficients at each penalty", SMALL, partial(plot.path, result))
    yield Gallery([scores, path])


def quality(subject: Subject) -> Iterator[Block]:
    if (fit := as_fit(subject.model)) is None:
        return
    facts = fit.facts()
    yield facts
    if applies(goodness_of_fit, fit):
        yield from _goodness(fit, subject.apparent, shown_already={row[0] for row in facts.rows})
    yield from _terms(fit)
    if fit.optimum.assumption_tests:
        yield from table_blocks(fit.proportional_odds)
    if has(fit, CLASSES) and len(fit.classes) <= _MOST_CONFUSED:
        yield from table_blocks(_confusion(fit))
    if has(fit, ONE_MEAN) and fit.optimum.solution.descent is not None:
        words = "The mean loss at each iteration of the descent"
        yield Gallery([picture("loss", words, SMALL, partial(plot.loss, fit))])
    if subject.search is not None:
        yield from _penalty_search(subject.search)


def diagnostics(subject: Subject) -> Iterator[Block]:
    if (
        (fit := subject.glm) is None
        or fit.df_resid <= 0
        or not fit.scale > 0
        or len(fit.coefs.basis.kept) == 0
    ):
        return
    estimated = fit.as_estimated
    drawn = subject.sampled or estimated
    plots: list[tuple[str, str, Callable[..., object]]] = [
        (
            "binned-residuals",
            "Average residuals in bins of the fitted value",
            partial(plot.binned_residuals, drawn),
        ),
        (
            "qq",
            "Quantiles of the residuals against the normal distribution",
            partial(plot.qq, drawn, seed=subject.seed),
        ),
    ]
    # Always of all rows, since a sample would miss the few that matter.
    by_row = influence(fit) if applies(influence, fit) else None
    if by_row is not None:
        words = "Residuals against leverage, with the most influential rows labelled"
        plots.append(("influence", words, partial(draw_influence, by_row)))
    yield Gallery([picture(name, words, THIRD, draw) for name, words, draw in plots])
    if by_row is None:
        return
    rows = by_row[np.isfinite(by_row["cooks_distance"])].nlargest(5, "cooks_distance").replace(np.inf, np.nan)
    yield from table_blocks(
        Table.of(rows.set_axis(rows.index.to_flat_index().rename("row")), "The most influential rows")
    )
    if fit.terms.structure.has_intercept and len(fit.terms.structure.terms) > 2:
        yield from table_blocks(vif(estimated))


def versions(seed: int) -> Cells:
    packages = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", "pandas", "statsmodels"))
    return Cells.of_facts(
        {
            "glmstats": __version__,
            "Python": platform.python_version(),
            "Libraries": packages,
            "Seed": str(seed),
        }
    )


def provenance(subject: Subject) -> Iterator[Block]:
    if (check := subject.check) is not None:
        yield Paragraph(check.verdict, {True: "good", False: "warning", None: "open"}[check.agrees])
        for table in (check.quantities, check.coefficients):
            if len(table):
                yield from table_blocks(table, 100)
        yield from small_print(check.footnotes)
    yield versions(subject.seed)
