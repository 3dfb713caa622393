"""The sections of a report, in order."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from glmstats import __version__, plot, text
from glmstats.diagnostics.agreement import CrossCheck
from glmstats.diagnostics.collinearity import vif
from glmstats.diagnostics.crosschecking import crosscheck
from glmstats.diagnostics.goodness import goodness_of_fit
from glmstats.diagnostics.row_measures import influence
from glmstats.families.registry import effect_measure
from glmstats.inference.margins import adjusted_risks, marginal_effects
from glmstats.inference.profiles import profile_intervals
from glmstats.inference.settings import Variables
from glmstats.interpretation.effect_tables import effects
from glmstats.interpretation.ranking import importance
from glmstats.interpretation.sentences import interpret
from glmstats.models.fit import Fit
from glmstats.plot.curves import numeric_predictors
from glmstats.plot.intervals import forest_size
from glmstats.reporting.document import Block, Bullets, Document, Gallery, Paragraph, Section, picture
from glmstats.tables import Cells, Table

#: A part that needs a pass or a refit for each level or term is left out when it would touch more
#: numbers than this, which takes a few seconds. The report then names the call that gives it.
_MOST_WORK = 2e9
#: A refit costs about this many passes over the rows.
_PASSES_IN_A_FIT = 12
_MOST_TABLE_ROWS, _MOST_IN_WORDS, _MOST_CURVES, _MOST_LEVELS = 2000, 25, 6, 12
_SMALL = (4.3, 3.0)


@dataclass(frozen=True)
class Contents:
    """Builds a report's sections for one fit."""

    fit: Fit
    level: float
    interval: str
    crude: bool
    per: Any
    at: Mapping[str, Any] | None

    def document(self, title: str | None) -> Document:
        builders: dict[str, Callable[[], Iterator[Block]]] = {
            "Summary": self._summary,
            "Rows used and dropped": self._rows,
            "Coefficients": self._coefficients,
            effect_measure(self.fit.family).plural.capitalize(): self._effects,
            "In plain words": self._words,
            "Predictions": self._curves,
            "Absolute effects": self._margins,
            "Term tests and importance": self._terms,
            "Goodness of fit": self._goodness,
            "Diagnostics": self._diagnostics,
            "Cross-check against statsmodels": self._crosscheck,
        }
        sections = [Section(name, blocks) for name, build in builders.items() if (blocks := list(build()))]
        title = title or f"{self.fit.description} for {self.fit.outcome.label}"
        return Document(title, self.fit.formula, sections, __version__)

    @cached_property
    def variables(self) -> Variables:
        return Variables(self.fit)

    @cached_property
    def check(self) -> CrossCheck:
        return crosscheck(self.fit)

    def _affordable(self, passes: float) -> bool:
        design = self.fit.problem.design
        return passes * (design.size * (design.row_size + 10) + design.width**3 / 500) <= _MOST_WORK

    def _table(self, table: Table) -> Iterator[Block]:
        """A table under its title, with its own notes. The fit's are in the summary."""
        yield Paragraph(f"{table.title}.")
        yield table.cells(_MOST_TABLE_ROWS)
        if len(table) > _MOST_TABLE_ROWS:
            yield Paragraph(f"The first {_MOST_TABLE_ROWS:,} of {len(table):,} rows are shown.", "note")
        yield from (Paragraph(note, "note") for note in table.notes if note not in self.fit.notes)
        if any(str(name).startswith("corrected_") for name in table):
            yield Paragraph("The corrected columns allow for the overdispersion. Use those.", "note")

    def _verdict(self) -> Paragraph:
        return Paragraph(
            self.check.verdict, {True: "good", False: "warning", None: "plain"}[self.check.agrees]
        )

    def _summary(self) -> Iterator[Block]:
        yield from (Paragraph(note, "warning") for note in self.fit.notes)
        yield self.fit.facts()
        yield self._verdict()

    def _rows(self) -> Iterator[Block]:
        account = self.fit.rows
        counts = {"Given": account.given, "Dropped for a missing value": account.missing}
        counts |= (
            {"Left out for no weight, trials or exposure": account.weightless} if account.weightless else {}
        )
        rows = [[label, f"{count:,}"] for label, count in (counts | {"Used": account.used}).items()]
        yield Cells(["", ""], rows, [False, True])
        if notes := self.fit.input_notes:
            yield Bullets(notes)

    def _coefficients(self) -> Iterator[Block]:
        yield from self._table(self.fit.coefficients(self.level))
        if self.interval == "profile":
            yield from self._table(profile_intervals(self.fit, self.level))

    def _effects(self) -> Iterator[Block]:
        options: dict[str, Any] = {
            "per": self.per,
            "at": self.at,
            "crude": self.crude,
            "interval": self.interval,
        }
        table = effects(self.fit, level=self.level, **options)
        if len(table):
            yield from self._table(table)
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

    def _words(self) -> Iterator[Block]:
        if names := self.variables.names:
            found = interpret(
                self.fit, per=self.per, at=self.at, level=self.level, variables=names[:_MOST_IN_WORDS]
            )
            opening, *sentences, closing = (each for each in found if each not in self.fit.notes)
            yield from (Paragraph(opening), Bullets(sentences), Paragraph(closing))
            if len(names) > _MOST_IN_WORDS:
                yield Paragraph(f"These are the first {_MOST_IN_WORDS} of {len(names):,} predictors.", "note")

    def _curves(self) -> Iterator[Block]:
        fit, names = (
            self.fit,
            [name for name in self.variables.names if not self.variables.is_redundant(name)],
        )
        if not names:
            return
        first = f" These are the first {_MOST_CURVES} predictors." * (len(names) > _MOST_CURVES)
        yield Paragraph(
            f"Each plot shows {fit.modelled} along one predictor, with {text.percent(self.level)} "
            f"limits. The other "
            f"predictors stand at their medians or commonest levels.{first}"
        )
        draws = [partial(plot.effect, fit, name, level=self.level) for name in names[:_MOST_CURVES]]
        yield Gallery(
            [
                picture(f"effect-{i + 1}", f"Predictions by {names[i]}", _SMALL, draw)
                for i, draw in enumerate(draws)
            ]
        )
        if fit.family.is_binomial and len(names) == 2 and numeric_predictors(self.variables) == names:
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

    def _margins(self) -> Iterator[Block]:
        sizes = {name: len(self.variables.levels(name) or ()) for name in self.variables.names}
        chosen = [
            name
            for name, size in sizes.items()
            if size <= _MOST_LEVELS or self._affordable(4 * sum(sizes.values()))
        ]
        if chosen:
            yield from self._table(marginal_effects(self.fit, chosen, level=self.level))
        if len(chosen) < len(sizes):
            yield Paragraph(
                "Factors with many levels are left out here; marginal_effects gives them.", "note"
            )
        if self.fit.family.is_binomial:
            few = [
                name
                for name in chosen
                if 1 < sizes[name] <= _MOST_LEVELS or (not sizes[name] and self.variables.two_values(name))
            ]
            for name in [name for name in few if not self.variables.is_redundant(name)][:_MOST_CURVES]:
                yield from self._table(adjusted_risks(self.fit, name, level=self.level))

    def _terms(self) -> Iterator[Block]:
        terms = len([term for term in self.variables.structure.terms if term])
        if terms and (self.fit.is_robust or self._affordable(_PASSES_IN_A_FIT * terms)):
            yield from self._table(importance(self.fit, level=self.level))
            kind = "Wald" if self.fit.is_robust else "likelihood-ratio"
            yield Paragraph(
                f"The statistic is the type II {kind} chi-square, and the share is its part of their sum.",
                "note",
            )
        elif terms:
            yield Paragraph(
                "These need a refit for each term, which is slow at this size. anova and "
                "importance give them.",
                "note",
            )

    def _goodness(self) -> Iterator[Block]:
        quality = goodness_of_fit(self.fit)
        yield from (quality.measure_cells(), quality.tests.cells())
        guide = (
            "A small p-value against the null means that the predictors matter. In the other tests it "
            "means poor fit."
        )
        yield from (Paragraph(note, "note") for note in (guide, *quality.notes) if note not in self.fit.notes)

    def _diagnostics(self) -> Iterator[Block]:
        fit = self.fit
        if fit.df_resid <= 0 or not fit.scale > 0 or len(fit.basis.kept) == 0:
            return
        plots: dict[str, Callable[..., object]] = {
            "binned-residuals": plot.binned_residuals,
            "qq": plot.qq,
            "influence": plot.influence,
        }
        names = ("Binned residuals", "QQ plot of the residuals", "Leverage and influence")
        yield Gallery(
            [
                picture(key, name, _SMALL, partial(draw, fit))
                for (key, draw), name in zip(plots.items(), names, strict=True)
            ]
        )
        rows = (
            influence(fit)
            .replace(np.inf, np.nan)
            .dropna(subset="cooks_distance")
            .nlargest(5, "cooks_distance")
        )
        yield from self._table(
            Table.of(rows.set_axis(rows.index.to_flat_index().rename("row")), "The most influential rows")
        )
        if self.variables.structure.has_intercept and len(self.variables.structure.terms) > 2:
            yield from self._table(vif(fit))

    def _crosscheck(self) -> Iterator[Block]:
        yield self._verdict()
        for table in (self.check.quantities, self.check.coefficients):
            if len(table):
                yield from self._table(table)
        yield from (Paragraph(note, "note") for note in self.check.notes if note not in self.fit.notes)
