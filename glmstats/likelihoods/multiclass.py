"""A classifier made of binary logistic fits and a code matrix. It gives labels, not probabilities."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from glmstats import text
from glmstats.arrays import Matrix, Vector, floats
from glmstats.coefficients import Coefficients
from glmstats.design.matrix import Design
from glmstats.engine.stacks import Stack
from glmstats.errors import check_choice, listing
from glmstats.likelihoods.base import Likelihood, Questions
from glmstats.likelihoods.classes import by_class, likeliest
from glmstats.likelihoods.code_matrices import DECODINGS, Decoder, check_code_matrix, separation
from glmstats.rows.outcome import Outcome
from glmstats.rows.terms import Terms

STRATEGIES = {"ovo": "One-vs-one", "ovr": "One-vs-rest", "ecoc": "Error-correcting output codes"}
#: The log-odds of every fit for all rows at once could be huge.
_ROWS_AT_ONCE = 20_000


@dataclass(frozen=True)
class OutputCodes(Likelihood):
    strategy: str
    decoder: Decoder

    kind: ClassVar[str] = "multiclass"
    predictions: ClassVar[tuple[str, ...]] = ("class", "distance")
    averaged_output: ClassVar[str] = "distance"
    is_maximised: ClassVar[bool] = False

    def stack(self, width: int) -> Stack:
        return Stack(self.decoder.codes.shape[1], width)

    def names(self, terms: Terms) -> pd.Index:
        questions = self.questions(terms.outcome).names
        return pd.Index(
            [f"{question}: {column}" for question in questions for column in terms.structure.names]
        )

    def shaped(self, values: Vector, terms: Terms) -> pd.DataFrame:
        columns = terms.structure.names
        table = np.array(values).reshape(-1, len(columns))
        return pd.DataFrame(table.T, columns.view(), self.questions(terms.outcome).names)

    def predict(self, coefs: Coefficients, design: Design, offset: Vector | None, which: str) -> Matrix:
        decode = self.decoder.decode if which == "class" else self.decoder.distances
        starts = range(0, max(design.size, 1), _ROWS_AT_ONCE)
        blocks = (design.rows(slice(first, first + _ROWS_AT_ONCE)) for first in starts)
        return np.atleast_2d(
            floats(np.hstack([decode(self.predictors(coefs, block, None)) for block in blocks]))
        )

    def from_averaged(self, averaged: Matrix, which: str) -> Matrix:
        return likeliest(-averaged) if which == "class" else averaged

    def labelled(
        self, values: Matrix, which: str, index: pd.Index, outcome: Outcome
    ) -> pd.Series | pd.DataFrame:
        return by_class(values, which, index, outcome)

    def questions(self, outcome: Outcome) -> Questions:
        names = []
        classes = np.array(list(map(str, outcome.classes)))
        for sides in self.decoder.codes.T:
            yes = classes[sides > 0]
            no = classes[sides < 0]
            others = "the rest" if len(no) > 1 and len(yes) == 1 and sides.all() else " or ".join(no)
            names.append(f"{' or '.join(yes)} vs {others}")
        return Questions(names, self.decoder.codes.T)

    def question_logits(
        self, coefs: Coefficients, design: Design, offset: Vector | None, most: int
    ) -> Matrix:
        return design.times_each(self.stack(design.width).coefficients(coefs.finite)[:most])

    @property
    def description(self) -> str:
        return f"{STRATEGIES[self.strategy]} over {text.counted(self.decoder.codes.shape[1], 'logistic fit')}"

    def modelled(self, outcome: Outcome) -> str:
        return f"the class of {outcome.label} ({listing(outcome.classes, 12)})"

    @property
    def rule(self) -> str:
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

    def to_json(self) -> dict[str, Any]:
        decoder = self.decoder
        return {
            "strategy": self.strategy,
            "codes": decoder.codes.astype(int).tolist(),
            "decoding": decoder.decoding,
            "power": decoder.power,
            "accuracy": None if decoder.accuracy is None else decoder.accuracy.tolist(),
        }

    @classmethod
    def from_json(cls, entry: Mapping[str, Any], outcome: Outcome) -> OutputCodes:
        check_choice("decoding", entry["decoding"], DECODINGS)
        check_choice("strategy", entry["strategy"], STRATEGIES)
        codes = check_code_matrix(entry["codes"], list(outcome.classes))
        accuracy = entry["accuracy"] and floats(entry["accuracy"]).reshape(len(codes))
        return cls(entry["strategy"], Decoder(codes, entry["decoding"], float(entry["power"]), accuracy))
