"""A classifier made of binary logistic fits and a code matrix. It gives labels, not probabilities.

Code matrices, with a row for each class and a column for each binary fit; and how to decode them.
In a column, +1 marks the classes that count as the event, -1 the others, and 0 those left out.
"""

from dataclasses import dataclass
from itertools import combinations, product
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import special

from glmstats.core.arrays import Indices, Matrix, Vector, floats
from glmstats.core.errors import InputError, check_choice, check_positive, check_seed, listing
from glmstats.design.matrix import Design
from glmstats.engine.stacks import Stack
from glmstats.models.coefficients import Coefficients
from glmstats.models.kinds.base import not_built
from glmstats.models.kinds.classes import ManyClasses, Questions, likeliest
from glmstats.models.rows.outcome import Outcome
from glmstats.models.rows.terms import Terms

STRATEGIES = {"ovo": "One-vs-one", "ovr": "One-vs-rest", "ecoc": "Error-correcting output codes"}
#: The log-odds of every fit for all rows at once could be huge.
_ROWS_AT_ONCE = 20_000
#: The most binary fits in one model: one-vs-one of 100 classes.
MOST_FITS = 5000
#: Up to this many columns, the exhaustive code is the default.
_EXHAUSTIVE_UP_TO = 63
_RANDOM_TRIES = 200
_POWERS = {"euclidean": 2.0, "manhattan": 1.0}
DECODINGS = ("hamming", *_POWERS, "minkowski", "loss")


@dataclass(frozen=True)
class OutputCodes(ManyClasses):
    strategy: str
    decoder: Decoder

    kind: ClassVar[str] = "multiclass"
    predictions: ClassVar[tuple[str, ...]] = ("class", "distance")
    averaged_output: ClassVar[str] = "distance"
    is_maximised: ClassVar[bool] = False

    response = row_losses = not_built
    maximise = null_solution = locate = objective = evaluate = last_step = not_built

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


def _check_length(columns: int) -> None:
    if columns > MOST_FITS:
        raise InputError(
            f"This code needs {columns:,} binary fits, but the limit is {MOST_FITS:,}. Use strategy='ovr', "
            "or codes='random' with a length."
        )


def one_vs_one(classes: int) -> Matrix:
    _check_length(classes * (classes - 1) // 2)
    axes = np.eye(classes)
    return floats([axes[second] - axes[first] for first, second in combinations(range(classes), 2)]).T


def one_vs_rest(classes: int) -> Matrix:
    return 2 * np.eye(classes) - 1


def _possible(classes: int, ternary: bool) -> int:
    return int((3**classes + 1) // 2 - 2**classes if ternary else 2 ** (classes - 1) - 1)


def _distinct(columns: Matrix) -> Matrix:
    """The columns that have both signs, each once: a column and its negative are the same fit."""
    columns = columns[:, (columns.max(axis=0) > 0) & (columns.min(axis=0) < 0)]
    signed = columns * columns[(columns != 0).argmax(axis=0), np.arange(columns.shape[1])] + 0.0
    return floats(signed[:, np.sort(np.unique(signed, axis=1, return_index=True)[1])])


def exhaustive(classes: int, ternary: bool) -> Matrix:
    """Every way to set classes against each other (Dietterich and Bakiri 1995)."""
    _check_length(_possible(classes, ternary))
    return _distinct(floats(list(product((1, -1, 0) if ternary else (1, -1), repeat=classes))).T)


def separation(codes: Matrix) -> int:
    """The fewest fits that tell any two classes apart."""
    opposed = (np.abs(codes) @ np.abs(codes).T - codes @ codes.T) / 2
    return int(opposed[np.triu_indices(len(codes), 1)].min())


def random(classes: int, ternary: bool, length: int | None, seed: int) -> Matrix:
    """Of many random codes, the one whose closest classes are furthest apart (Allwein et al. 2000)."""
    length = length or int(np.ceil((15 if ternary else 10) * np.log2(classes)))
    _check_length(length)
    if length >= _possible(classes, ternary):
        return exhaustive(classes, ternary)
    generator = np.random.default_rng(seed)
    symbols = (1.0, -1.0, 0.0, 0.0) if ternary else (1.0, -1.0)
    tries = max(5, min(_RANDOM_TRIES, 2_000_000 // (classes * length * 8)))
    drawn = (
        _distinct(generator.choice(symbols, (classes, 8 * length + 20)))[:, :length] for _ in range(tries)
    )
    best = max(drawn, key=separation)
    if separation(best) == 0:
        raise InputError(
            f"No random code of length {length} told all {classes} classes apart. Use a longer one."
        )
    return best


def check_code_matrix(codes: Any, classes: list[Any]) -> Matrix:
    """A caller's matrix, checked. A frame's rows are matched by class, and a 0/1 matrix is binary."""
    if hasattr(codes, "reindex") and set(codes.index) == set(classes):
        codes = codes.reindex(classes)
    try:
        matrix = np.array(codes, dtype=np.float64)
    except TypeError, ValueError:
        matrix = np.zeros(0)
    if (
        matrix.ndim != 2
        or len(matrix) != len(classes)
        or not matrix.size
        or not np.isin(matrix, (-1, 0, 1)).all()
    ):
        raise InputError(
            f"codes must be 'exhaustive', 'random', or a matrix of 1, -1 and 0 with a row for each of the "
            f"{len(classes)} classes ({listing(map(repr, classes))}) and a column for each binary fit."
        )
    _check_length(matrix.shape[1])
    matrix = matrix if (matrix < 0).any() else 2 * matrix - 1
    if (lame := np.flatnonzero((matrix.max(axis=0) < 1) | (matrix.min(axis=0) > -1))).size:
        raise InputError(
            f"Column {lame[0] + 1} of codes does not set any class against another. Give it both signs."
        )
    if separation(matrix) == 0:
        raise InputError(
            "No column of codes tells two of the classes apart. Give each class a row of its own."
        )
    return floats(matrix)


def output_codes(classes: list[Any], codes: Any, ternary: bool, length: int | None, seed: int) -> Matrix:
    check_seed(seed)
    if length is not None:
        check_positive("length", length, whole=True)
    if codes is None:
        is_short = length is None and _possible(len(classes), ternary) <= _EXHAUSTIVE_UP_TO
        codes = "exhaustive" if is_short else "random"
    if length is not None and not (isinstance(codes, str) and codes == "random"):
        raise InputError("length is for codes='random'. Leave it out for any other code.")
    if not isinstance(codes, str):
        return check_code_matrix(codes, classes)
    check_choice("codes", codes, ("exhaustive", "random"))
    return (
        exhaustive(len(classes), ternary)
        if codes == "exhaustive"
        else random(len(classes), ternary, length and int(length), seed)
    )


@dataclass(frozen=True)
class Decoder:
    """Chooses the class whose code is nearest to what the binary fits say."""

    codes: Matrix
    decoding: str
    power: float = 2.0
    #: For one-vs-rest, each fit's accuracy, if that is to settle a tie among those that say yes.
    accuracy: Vector | None = None

    def distances(self, logits: Matrix, decoding: str | None = None) -> Matrix:
        """From a row of log-odds for each fit, a row of distances for each class."""
        decoding = decoding or self.decoding
        if decoding == "hamming":
            return floats((len(logits) - self.codes @ np.where(logits > 0, 1.0, -1.0)) / 2)
        power = _POWERS.get(decoding, self.power)
        costs = (
            -special.log_expit(symbol * logits)
            if decoding == "loss"
            else np.abs(np.tanh(logits / 2) - symbol) ** power
            for symbol in (-1, 0, 1)
        )
        total = sum((self.codes == symbol) @ cost for symbol, cost in zip((-1, 0, 1), costs, strict=True))
        return floats(total if decoding == "loss" else total ** (1 / power))

    def decode(self, logits: Matrix) -> Indices:
        """The nearest class. A tie goes to the one under which the fits' outputs are likeliest."""
        distances = self.distances(logits)
        is_tied = distances <= distances.min(axis=0) * (1 + 1e-12)
        if self.accuracy is not None:
            merit = np.where(logits > 0, self.accuracy[:, None], -1.0)
            is_tied &= merit == merit.max(axis=0)
        chosen: Indices = is_tied.argmax(axis=0)
        ties = np.flatnonzero(is_tied.sum(axis=0) > 1)
        chosen[ties] = np.where(is_tied[:, ties], self.distances(logits[:, ties], "loss"), np.inf).argmin(
            axis=0
        )
        return chosen
