"""The smooth ways in which a model can be wrong, each as some columns to add to it."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product
from math import prod
from typing import NamedTuple

import numpy as np
from scipy import special

from glmstats.auditing.constants import TINY
from glmstats.auditing.features import LEAST_COLUMN_INFORMATION, Feature
from glmstats.core.arrays import Vector, floats
from glmstats.engine.score_tests import product_sums

#: The most columns in all. On 80,000 rows they take about 300 MB.
MOST_COLUMNS = 480
#: The predictors' linear terms share this many of them.
_MOST_LINEAR_COLUMNS = 150
#: Where not every product fits, this many pairs are tested.
_MOST_SCREENED_PAIRS = 40
#: Curved and three-way products join once every column can have this much information.
INFORMATION_FOR_HIGHER = 10

#: A list of columns for each member of a product. Every way of taking one from each list gives a column.
type _Factors = Sequence[list[Vector]]


class Alternative(NamedTuple):
    """Some columns that are tested together."""

    #: "link", "line", "curve", "product" or "higher" (a curved or three-way product); or for a joint test,
    #: "several lines" and the like.
    kind: str
    #: The predictors involved.
    terms: tuple[str, ...]
    #: Positions in ``Alternatives.columns``.
    places: tuple[int, ...]


class Alternatives:
    """The alternatives for some predictors and stated log-odds, and the m columns that they draw on."""

    def __init__(
        self, features: Sequence[Feature], logits: Vector, information: Vector, residuals: Vector
    ) -> None:
        self._features = features
        self._information = information
        self._room = np.empty((MOST_COLUMNS, len(logits)))  # pages that are never written take no memory
        #: With shape (m, n).
        self.columns = self._room[:0]
        self.members: list[Alternative] = []
        # With one number, a wrong link is the same thing as a curve.
        if np.ptp(logits) > 1e-8 and (len(features) != 1 or features[0].is_discrete):
            self._add_link(logits)
        self._add_lines_and_curves()
        self._add_joint("line")
        self._add_joint("curve")
        self.pairs = list(combinations(features, 2))
        before_products = len(self.columns)
        products = sum(len(a.contrasts) * len(b.contrasts) for a, b in self.pairs)
        #: Whether only the most promising pairs' products were built. They would bias a joint test.
        self.is_screened = before_products + products > MOST_COLUMNS
        for a, b in self._screened_pairs(residuals) if self.is_screened else self.pairs:
            self._add_product("product", (a, b), [(a.contrasts, b.contrasts)])
        if not self.is_screened:
            self._add_joint("product")
            if len(features) <= 12:
                self._add_higher_products()
        #: The columns that were not chosen for their scores.
        self.unscreened = slice(before_products if self.is_screened else None)

    def _store(self, columns: Sequence[Vector]) -> tuple[int, ...]:
        """Copy in as many of the columns as there is room for, and return their positions."""
        first = len(self.columns)
        self.columns = self._room[: first + len(columns)]
        for target, column in zip(self.columns[first:], columns, strict=False):
            target[:] = column
        return tuple(range(first, len(self.columns)))

    def _add(self, kind: str, terms: tuple[str, ...], *choices: tuple[int, ...]) -> None:
        self.members += [Alternative(kind, terms, places) for places in dict.fromkeys(choices) if places]

    def _add_link(self, logits: Vector) -> None:
        """Functions of the stated log-odds: a bend, and 1 - 2p, which moves the two tails oppositely."""
        bend = self._store(Feature("", logits, self._information).spline_columns(1))
        tails = self._store([1 - 2 * special.expit(logits)])
        self._add("link", (), bend, tails, bend + tails)

    def _add_lines_and_curves(self) -> None:
        """Each predictor as it stands, which is nothing new to a model that was fitted with it.

        A number also gets splines of one, three and seven knots, its logarithm or ranks, and indicators of
        its heap and tails. Many numbers get fewer of these, to leave room, and few events get fewer knots.
        """
        numbers = sum(not feature.is_discrete for feature in self._features)
        is_crowded = numbers > 45
        knots = 7 if numbers <= 22 and self._information.sum() >= 100 else 3
        for feature in self._features:
            terms = (feature.name,)
            if feature.is_discrete:
                room = max(1, _MOST_LINEAR_COLUMNS // len(self._features))
                self._add("line", terms, self._store(feature.contrasts[:room]))
                continue
            line = self._store([feature.linear])
            spline = self._store(feature.spline_columns(1 if is_crowded else knots))
            self._add("line", terms, line)
            self._add("curve", terms, line + spline[:1], line + spline[:3], line + spline)
            if not is_crowded:
                self._add("curve", terms, line + self._store([feature.log_or_ranks()]))
                for place in self._store(feature.indicators()):
                    self._add("curve", terms, (place,))

    def _add_product(self, kind: str, members: Sequence[Feature], products: Sequence[_Factors]) -> None:
        """One alternative with all these products' columns, less those that mark a nearly empty cell."""
        columns = [floats(prod(chosen)) for factors in products for chosen in product(*factors)]
        if any(member.is_discrete for member in members):
            columns = [z for z in columns if self._information @ (z != 0) >= LEAST_COLUMN_INFORMATION]
        self._add(kind, tuple(member.name for member in members), self._store(columns))

    def _add_higher_products(self) -> None:
        """a²b, ab² and a²b² for each pair, and abc for each triple, if there is information for them all."""
        squares = {each: [] if each.is_discrete else [each.contrasts[0] ** 2] for each in self._features}
        wanted: dict[tuple[Feature, ...], list[_Factors]] = {}
        for a, b in self.pairs:
            wanted[a, b] = [(squares[a], b.contrasts), (a.contrasts, squares[b]), (squares[a], squares[b])]
        for a, b, c in combinations(self._features, 3):
            wanted[a, b, c] = [(a.contrasts, b.contrasts, c.contrasts)]
        more = sum(prod(map(len, factors)) for products in wanted.values() for factors in products)
        if len(self.columns) + more <= min(self._information.sum() / INFORMATION_FOR_HIGHER, MOST_COLUMNS):
            for members, products in wanted.items():
                self._add_product("higher", members, products)

    def _screened_pairs(self, residuals: Vector) -> Iterator[tuple[Feature, Feature]]:
        """The pairs most likely to interact, the likeliest first.

        For centred contrasts a and b, residuals r and information w, z² = (Σ r a b)² / Σ w a² b². Two matrix
        products give that for all contrasts at once. A pair with k products is ranked by Σ (z² - 1) / √k.
        """
        features = self._features
        widths = [len(feature.contrasts) for feature in features]
        columns = floats([column for feature in features for column in feature.contrasts])
        columns -= (columns @ self._information / self._information.sum())[:, None]
        scores, variances = product_sums(columns, residuals, self._information)
        excess = scores**2 / np.maximum(variances, TINY) - 1
        membership = np.repeat(np.eye(len(features)), widths, axis=0)
        by_pair = membership.T @ excess @ membership / np.sqrt(np.maximum(np.outer(widths, widths), 1))
        order = np.argsort(-by_pair[np.triu_indices(len(features), 1)], kind="stable")
        return (self.pairs[index] for index in order[:_MOST_SCREENED_PAIRS])

    def _add_joint(self, kind: str) -> None:
        """A test for many small defects of one kind: each set of terms' first alternative, together.

        It needs four sets of terms, and an information of 4 for each column but the linear ones.
        """
        simplest = {each.terms: each.places for each in reversed(self.members) if each.kind == kind}
        places = tuple(sorted(place for each in simplest.values() for place in each))
        linear = 0 if kind == "product" else len(simplest)
        if len(simplest) >= 4 and self._information.sum() >= 4 * (len(places) - linear):
            self._add(f"several {kind}s", (), places)
