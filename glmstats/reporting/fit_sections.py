"""The sections of a report that judge the fit: its tests, its residuals, and the cross-check."""

from __future__ import annotations

import platform
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version

import numpy as np
import pandas as pd

from glmstats import __version__, plot
from glmstats.diagnostics.collinearity import vif
from glmstats.diagnostics.goodness import goodness_of_fit
from glmstats.diagnostics.row_measures import influence
from glmstats.inference.term_tests import anova
from glmstats.interpretation.ranking import ranked
from glmstats.models.classes.code_model import CodeFit
from glmstats.models.classes.fit import ClassFit
from glmstats.models.fit import Fitted
from glmstats.reporting.document import Block, Gallery, Paragraph, picture
from glmstats.reporting.subject import PASSES_IN_A_FIT, SMALL, THIRD, Subject
from glmstats.tables import Cells, Table

_MOST_CONFUSED = 20


def _terms(subject: Subject) -> Iterator[Block]:
    fit, terms = subject.fit, len([term for term in subject.model.encoder.structure.terms if term])
    if fit is None or not terms or (fit.obstacle is not None and subject.glm is None):
        return
    needs_refits = fit.covariance is not None and not fit.is_robust and fit.holds_all_rows
    if (needs_refits and not subject.affords(PASSES_IN_A_FIT * terms)) or terms > 1000:
        yield Paragraph(
            "Term tests need a refit for each term, which is slow at this size. anova gives them.", "note"
        )
        return
    tests = None if fit.covariance is None else anova(fit)
    if tests is not None:
        yield from subject.table(tests)
    if subject.glm is not None and terms > 1:
        table = ranked(subject.glm, tests, None, subject.level)
        table.attrs["unprinted"] = ("statistic", "df", "p_value", "corrected_p_value")
        yield from subject.table(table)


def _confusion(fit: ClassFit | CodeFit) -> Table:
    count = len(fit.classes)
    if isinstance(fit, CodeFit):
        predicted = fit.by_block(fit.design, fit.decoder.decode)
    else:
        predicted = fit.probabilities(fit.design, fit.sample.offset).argmax(axis=0)
    cells = np.bincount(fit.sample.y.astype(np.intp) * count + predicted, fit.repeats, count**2).reshape(
        count, count
    )
    frame = pd.DataFrame(cells, pd.Index(fit.classes, name="observed"), fit.classes)
    return Table.of(
        frame,
        "Classes observed, by the class predicted, in the rows fitted",
        spaced=False,
        counts=tuple(fit.classes),
    )


def quality(subject: Subject) -> Iterator[Block]:
    model = subject.model
    if isinstance(model, Fitted):
        yield model.facts()
    if (fit := subject.fit) is not None:
        found = goodness_of_fit(fit)
        shown = {row[0] for row in fit.facts().rows}
        measures = found.measure_cells()
        yield Cells(measures.header, [row for row in measures.rows if row[0] not in shown], measures.numeric)
        if len(tests := found.tests.dropna(subset="p_value")):
            yield from subject.table(Table.of(tests, found.tests.title))
            yield Paragraph(
                "A small p-value against the null means that the predictors matter. In the other tests it "
                "means poor fit.",
                "note",
            )
        yield from (Paragraph(note, "note") for note in found.notes if note not in fit.notes)
    yield from _terms(subject)
    if isinstance(model, ClassFit) and model.is_ordinal:
        yield from subject.table(model.proportional_odds)
    if isinstance(model, ClassFit | CodeFit) and len(model.classes) <= _MOST_CONFUSED:
        yield from subject.table(_confusion(model))
    if subject.glm is not None and subject.glm.solution.distance is not None:
        yield Gallery(
            [
                picture(
                    "loss",
                    "The mean loss at each iteration of the descent",
                    SMALL,
                    partial(plot.loss, subject.glm),
                )
            ]
        )
    if (search := subject.search) is not None:
        yield from (
            Paragraph(f"The penalty, by {search.search.folds}-fold cross-validation", "caption"),
            search.choice_cells(),
        )
        yield from (Paragraph(note, "note") for note in search.notes)
        plots = (
            ("scores", "The cross-validated score at each penalty", plot.cv_curve),
            ("path", "The coefficients at each penalty", plot.path),
        )
        yield Gallery([picture(name, words, SMALL, partial(draw, search)) for name, words, draw in plots])


def diagnostics(subject: Subject) -> Iterator[Block]:
    if (fit := subject.glm) is None or fit.df_resid <= 0 or not fit.scale > 0 or len(fit.basis.kept) == 0:
        return
    plots: list[tuple[str, str, Callable[..., object]]] = [
        ("binned-residuals", "Average residuals in bins of the fitted value", plot.binned_residuals),
        (
            "qq",
            "Quantiles of the residuals against the normal distribution",
            partial(plot.qq, seed=subject.seed),
        ),
        ("influence", "Residuals against leverage, with the most influential rows labelled", plot.influence),
    ]
    estimated = fit.as_estimated
    yield Gallery(
        [
            picture(name, words, THIRD, partial(draw, estimated))
            for name, words, draw in plots[: 2 + (fit.obstacle is None)]
        ]
    )
    if fit.obstacle is not None:
        return
    rows = (
        influence(fit).replace(np.inf, np.nan).dropna(subset="cooks_distance").nlargest(5, "cooks_distance")
    )
    yield from subject.table(
        Table.of(rows.set_axis(rows.index.to_flat_index().rename("row")), "The most influential rows")
    )
    if fit.encoder.structure.has_intercept and len(fit.encoder.structure.terms) > 2:
        yield from subject.table(vif(estimated))


def versions(seed: int) -> Cells:
    packages = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", "pandas", "statsmodels"))
    rows = [
        ["glmstats", __version__],
        ["Python", platform.python_version()],
        ["Libraries", packages],
        ["Seed", str(seed)],
    ]
    return Cells(["", ""], rows, [False, False])


def provenance(subject: Subject) -> Iterator[Block]:
    if (check := subject.check) is not None:
        yield Paragraph(check.verdict, {True: "good", False: "warning", None: "open"}[check.agrees])
        for table in (check.quantities, check.coefficients):
            if len(table):
                yield from subject.table(table, 100)
        yield from (Paragraph(note, "note") for note in check.notes if note not in subject.model.notes)
    yield versions(subject.seed)
