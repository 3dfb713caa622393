"""The smooth ways in which a model can be wrong, each as some columns to add to it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from math import prod
from typing import NamedTuple

import numpy as np
from scipy import special

from glmstats.auditing import constants
from glmstats.auditing.features import Feature
from glmstats.core.arrays import Matrix, Vector, floats
from glmstats.engine.score_tests import product_sums

#: A list of columns for each member of a product. Every way of taking one from each list gives a column.
_Factors = Sequence[list[Vector]]


class Alternative(NamedTuple):
    """Some columns that are tested together."""

    #: "link", "line", "curve", "product", "higher" (a curved or three-way product) or "pooled".
    kind: str
    #: The predictors involved. A pooled alternative has instead the kind that it pools.
    terms: tuple[str, ...]
    #: Positions in ``AlternativeSet.values``.
    columns: tuple[int, ...]
    #: Its weight among the alternatives of the same kind and terms.
    weight: float = 1.0


@dataclass(frozen=True, kw_only=True)
class AlternativeSet:
    #: The m columns that the alternatives draw on, in n rows, with shape (m, n).
    values: Matrix
    alternatives: Sequence[Alternative]
    #: How many pairs of predictors there are.
    pairs: int
    #: Where only the most promising pairs' products were built, the position of the first such column.
    first_screened: int | None


class _AlternativeBuilder:
    def __init__(self, features: Sequence[Feature], information: Vector) -> None:
        self.features = features
        self.numbers = [feature for feature in features if not feature.is_discrete]
        self.information = information
        self.total_information = float(information.sum())
        self.alternatives: list[Alternative] = []
        # Pages that are never written take no memory.
        self.values = np.empty((constants.MOST_COLUMNS, len(information)))
        self.width = 0

    def _store(self, columns: Sequence[Vector]) -> tuple[int, ...]:
        """Copy in as many of the columns as there is room for, and return their positions."""
        first = self.width
        self.width = min(first + len(columns), constants.MOST_COLUMNS)
        for target, column in zip(self.values[first : self.width], columns, strict=False):
            target[:] = column
        return tuple(range(first, self.width))

    @property
    def _knots(self) -> int:
        """The most inner knots for which there is both room and information."""
        for knots, most_numbers in constants.MOST_NUMBERS_FOR_KNOTS.items():
            is_informative = self.total_information >= constants.LEAST_INFORMATION_FOR_KNOTS[knots]
            if is_informative and len(self.numbers) <= most_numbers:
                return knots
        return 1

    def add_link(self, logits: Vector) -> None:
        """Functions of the stated log-odds: a spline, and 1 - 2p, which moves the two tails oppositely."""
        if np.ptp(logits) < constants.CONSTANT_LOGITS_RANGE:
            return
        if len(self.features) == 1 and self.numbers:
            return  # with one number, a wrong link is the same thing as a curve
        knots = min(self._knots, constants.MOST_LINK_KNOTS)
        spline = self._store(Feature("", logits, self.information).spline_columns(knots))
        tails = self._store([1 - 2 * special.expit(logits)])
        self.alternatives += [
            Alternative("link", (), spline[:1], constants.LINK_ONE_KNOT_WEIGHT),
            Alternative("link", (), tails, constants.LINK_TAILS_WEIGHT),
            Alternative("link", (), spline[:1] + tails, constants.LINK_ONE_KNOT_AND_TAILS_WEIGHT),
            Alternative("link", (), spline, constants.LINK_SPLINE_WEIGHT),
        ]

    def add_lines(self) -> dict[str, tuple[int, ...]]:
        """Each predictor as it stands, which is nothing new to a model that was fitted with it.

        Returns the positions of each one's columns, by name.
        """
        room = max(1, constants.MOST_LINEAR_COLUMNS // max(len(self.features), 1))
        lines = {
            feature.name: self._store(feature.contrasts[:room] if feature.is_discrete else [feature.linear])
            for feature in self.features
        }
        self.alternatives += [Alternative("line", (name,), columns) for name, columns in lines.items()]
        return lines

    def add_curves(self, lines: dict[str, tuple[int, ...]]) -> None:
        """For each number: nested splines, its logarithm or ranks, and indicators of its heap and tails."""
        for feature in self.numbers:
            terms = (feature.name,)
            line = lines[feature.name]
            spline = self._store(feature.spline_columns(self._knots))
            for knots, weight in constants.SPLINE_WEIGHTS.items():
                self.alternatives.append(Alternative("curve", terms, line + spline[:knots], weight))
            if len(self.numbers) <= constants.MOST_NUMBERS_FOR_SHAPES:
                columns = line + self._store([feature.log_or_ranks()])
                self.alternatives.append(Alternative("curve", terms, columns, constants.LOG_OR_RANKS_WEIGHT))
                for column in self._store(feature.indicators()):
                    self.alternatives.append(
                        Alternative("curve", terms, (column,), constants.INDICATOR_WEIGHT)
                    )

    def _add_product(self, kind: str, members: Sequence[Feature], products: Sequence[_Factors]) -> None:
        """One alternative with all these products' columns, less those that mark a nearly empty cell."""
        columns = [floats(prod(chosen)) for factors in products for chosen in product(*factors)]
        if any(member.is_discrete for member in members):
            least = constants.LEAST_COLUMN_INFORMATION
            columns = [column for column in columns if self.information @ (column != 0) >= least]
        terms = tuple(member.name for member in members)
        self.alternatives.append(Alternative(kind, terms, self._store(columns)))

    def add_products(self, pairs: Iterable[tuple[Feature, Feature]]) -> None:
        for first, second in pairs:
            if self.width == constants.MOST_COLUMNS:
                break
            self._add_product("product", (first, second), [(first.contrasts, second.contrasts)])

    def screened_pairs(self, residuals: Vector) -> Iterator[tuple[Feature, Feature]]:
        """The pairs most likely to interact, the likeliest first.

        For centred contrasts a and b, residuals r and information w, z² = (Σ r a b)² / Σ w a² b². Two matrix
        products give that for all contrasts at once. A pair with k products is ranked by Σ (z² - 1) / √k.
        """
        owners = np.repeat(np.arange(len(self.features)), [len(each.contrasts) for each in self.features])
        columns = floats([column for feature in self.features for column in feature.contrasts])
        columns -= (columns @ self.information / self.total_information)[:, None]
        scores, variances = product_sums(columns, residuals, self.information)
        excess = scores**2 / np.maximum(variances, constants.TINY) - 1
        membership = floats(owners[:, None] == np.arange(len(self.features)))
        widths = membership.sum(axis=0)
        by_pair = membership.T @ excess @ membership / np.sqrt(np.maximum(np.outer(widths, widths), 1))
        firsts, seconds = np.triu_indices(len(self.features), 1)
        for index in np.argsort(-by_pair[firsts, seconds], kind="stable")[: constants.MOST_SCREENED_PAIRS]:
            yield self.features[firsts[index]], self.features[seconds[index]]

    def add_higher_products(self) -> None:
        """a²b, ab² and a²b² for each pair, and abc for each triple, if there is information for them all."""
        per_column = constants.INFORMATION_PER_COLUMN_FOR_HIGHER
        if len(self.features) > constants.MOST_FEATURES_FOR_HIGHER:
            return
        if self.total_information < per_column * self.width:
            return
        squares = {each: [] if each.is_discrete else [each.contrasts[0] ** 2] for each in self.features}
        wanted: dict[tuple[Feature, ...], list[_Factors]] = {}
        for a, b in combinations(self.features, 2):
            wanted[a, b] = [(squares[a], b.contrasts), (a.contrasts, squares[b]), (squares[a], squares[b])]
        for a, b, c in combinations(self.features, 3):
            wanted[a, b, c] = [(a.contrasts, b.contrasts, c.contrasts)]
        more = sum(prod(map(len, factors)) for products in wanted.values() for factors in products)
        if self.width + more <= min(self.total_information / per_column, constants.MOST_COLUMNS):
            for members, products in wanted.items():
                self._add_product("higher", members, products)

    def add_pooled(self, kind: str) -> None:
        """A joint test for many small defects of one kind: each set of terms' first alternative, together."""
        simplest: dict[tuple[str, ...], tuple[int, ...]] = {}
        for alternative in self.alternatives:
            if alternative.kind == kind:
                simplest.setdefault(alternative.terms, alternative.columns)
        columns = tuple(sorted({column for each in simplest.values() for column in each}))
        most_columns = self.total_information / constants.INFORMATION_PER_POOLED_COLUMN
        if kind != "product":  # each predictor's linear column is not counted
            most_columns += len(simplest)
        if len(simplest) >= constants.LEAST_POOLED and len(columns) <= most_columns:
            self.alternatives.append(Alternative("pooled", (kind,), columns))


def smooth_alternatives(
    features: Sequence[Feature], logits: Vector, information: Vector, residuals: Vector
) -> AlternativeSet:
    """The alternatives for these predictors and stated log-odds, in at most ``MOST_COLUMNS`` columns."""
    builder = _AlternativeBuilder(features, information)
    builder.add_link(logits)
    lines = builder.add_lines()
    builder.add_curves(lines)
    pairs = list(combinations(features, 2))
    product_columns = sum(len(a.contrasts) * len(b.contrasts) for a, b in pairs)
    if builder.width + product_columns <= constants.MOST_COLUMNS:
        first_screened = None
        builder.add_products(pairs)
        builder.add_higher_products()
    else:
        first_screened = builder.width
        builder.add_products(builder.screened_pairs(residuals))
    builder.add_pooled("line")
    builder.add_pooled("curve")
    if first_screened is None:  # products that were chosen for their scores would bias a joint test
        builder.add_pooled("product")
    return AlternativeSet(
        values=builder.values[: builder.width],
        alternatives=[alternative for alternative in builder.alternatives if alternative.columns],
        pairs=len(pairs),
        first_screened=first_screened,
    )
