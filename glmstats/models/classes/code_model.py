"""A classifier made of binary logistic fits and a code matrix."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glmstats import text
from glmstats.arrays import Matrix
from glmstats.design.matrix import Design
from glmstats.engine.threads import serial_blas
from glmstats.errors import listing
from glmstats.models import wording
from glmstats.models.classes.code_matrices import Decoder, separation
from glmstats.models.classes.model import Classifier
from glmstats.models.fit import Fit, Fitted
from glmstats.tables import Cells, Display

STRATEGIES = {"ovo": "One-vs-one", "ovr": "One-vs-rest", "ecoc": "Error-correcting output codes"}
_ROWS_AT_ONCE = 20_000


def question(column: np.ndarray, classes: list[Any]) -> str:
    """What one binary fit tells apart."""
    yes, no = (
        [str(each) for each, code in zip(classes, column, strict=True) if code == side] for side in (1, -1)
    )
    others = "the rest" if len(no) > 1 and len(yes) == 1 and column.all() else " or ".join(no)
    return f"{' or '.join(yes)} vs {others}"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CodeModel(Classifier):
    """It gives labels and distances. Neither is a probability: for those, use ``multinomial``."""

    strategy: str
    decoder: Decoder

    @property
    def questions(self) -> list[str]:
        return [question(column, self.classes) for column in self.decoder.codes.T]

    @property
    def codes(self) -> pd.DataFrame:
        """A row for each class and a column for each binary fit: 1, -1, or 0 for a class left out."""
        return pd.DataFrame(self.decoder.codes.astype(np.int64), self.classes, self.questions)

    @property
    def params(self) -> pd.DataFrame:
        """The coefficients, with a column for each binary fit."""
        names = self.encoder.structure.names
        return pd.DataFrame(self.beta.reshape(-1, len(names)).T.copy(), names.view(), self.questions)

    @property
    def description(self) -> str:
        return f"{STRATEGIES[self.strategy]} over {text.counted(self.decoder.codes.shape[1], 'logistic fit')}"

    @property
    def modelled(self) -> str:
        return f"the class of {self.outcome.label} ({listing(self.classes, 12)})"

    @property
    def rule(self) -> str:
        """How the class is chosen, in words."""
        decoder = self.decoder
        if self.strategy == "ovr":
            best = "the highest probability" if decoder.accuracy is None else "the most accurate fit"
            return f"the fit that says yes; among several, {best}"
        if self.strategy == "ovo":
            return "majority vote; a tie goes to the more confident fits"
        measure = "loss" if decoder.decoding == "loss" else f"{decoder.decoding.capitalize()} distance"
        return (
            f"least {measure}; any two classes differ in at least "
            f"{text.counted(separation(decoder.codes), 'fit')}"
        )

    def summary(self, level: float = 0.95) -> Display:
        modelled = f"It predicts {self.modelled} by {self.rule}."
        return Display(f"{self.description}: {self.formula}", modelled, *self.notes)

    def by_block(self, design: Design, work: Any) -> Matrix:
        """Join the results of ``work`` on the fits' log-odds, which for all rows at once could be huge."""
        coefficients = self.beta.reshape(-1, design.width)
        blocks = (
            design.rows(slice(first, first + _ROWS_AT_ONCE))
            for first in range(0, max(design.size, 1), _ROWS_AT_ONCE)
        )
        return np.hstack([work(block.times_each(coefficients)) for block in blocks])

    @serial_blas()
    def predict(self, data: Any = None) -> pd.Series:
        """The class of each row given. A row with a missing predictor has none."""
        if self.is_streamed(data):
            return self._predict_streamed(data)
        rows = self._rows_to_predict(data, {})
        codes = rows.scattered(self.by_block(rows.design, self.decoder.decode))
        return self.labelled(np.nan_to_num(codes, nan=-1).astype(np.intp), rows.labels)

    @serial_blas()
    def distances(self, data: Any = None) -> pd.DataFrame:
        """Each row's distance from each class's code. Under majority vote, the fewer votes the further."""
        rows = self._rows_to_predict(data, {})
        found = [rows.scattered(each) for each in self.by_block(rows.design, self.decoder.distances)]
        return pd.DataFrame(np.transpose(found), pd.Index(rows.labels), self.classes)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CodeFit(Fitted, CodeModel):
    """A code model with its rows. ``fits`` holds the binary fits, which have errors and can be audited."""

    fits: tuple[Fit, ...]
    held_design: Design

    @property
    def design(self) -> Design:
        return self.held_design

    def is_reproduced(self) -> bool:
        return all(fit.is_reproduced() for fit in self.fits)

    @property
    def fittedvalues(self) -> pd.Series:
        """The class predicted for each row used."""
        return self.predict()

    @property
    def accuracy(self) -> float:
        """The share of the rows used that get their own class. New rows usually do worse."""
        is_right = self.by_block(self.design, self.decoder.decode) == self.sample.y
        return float(np.average(is_right, weights=self.held_sample.weights))

    def facts(self) -> Cells:
        rows = [
            ["Formula", self.formula],
            ["Predicts", self.modelled],
            ["Rule", self.rule],
            ["Rows", wording.rows_used(self, self.held_sample)],
            ["Accuracy", f"{text.chance(self.accuracy)} on the rows used"],
        ]
        return Cells(["", ""], rows, [False, False])

    def summary(self, level: float = 0.95) -> Display:
        return Display(self.description, self.facts(), *self.notes, *self.input_notes)
