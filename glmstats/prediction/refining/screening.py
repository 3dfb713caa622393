"""How much marginal likelihood a term would add to a fit, and how much one adds that is in it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched, chain, combinations, pairwise, starmap
from math import prod

import numpy as np

from glmstats.core.arrays import Indices, Matrix, Vector, floats
from glmstats.design.encoder import Encoder
from glmstats.design.formula.evaluation import Evaluator
from glmstats.design.formula.expressions import Expression
from glmstats.design.formula.parsing import Term
from glmstats.engine import passes
from glmstats.engine.score_tests import added_columns, product_sums
from glmstats.engine.shrinkage import Shrunk
from glmstats.models.fit import Fit
from glmstats.prediction.refining import constants


def _log_bayes_factor(scores: Vector, information: Vector, variances: Vector) -> float:
    """For independent scores, of a normal prior that has each of these variances with equal chance."""
    ratios = variances[:, None] * information
    gains = (scores**2 * variances[:, None] / (1 + ratios) - np.log1p(ratios)).sum(axis=1) / 2
    return float(np.logaddexp.reduce(gains) - np.log(len(gains)))


def _unnamed(factor: Expression) -> Expression:
    """The same whichever term it stands in."""
    return replace(factor, label=factor.source, term=None)


class Screen:
    """Score tests of terms at a shrunk fit. ``unit`` is a large effect on its linear predictor."""

    def __init__(self, fit: Fit, evaluator: Evaluator, unit: float) -> None:
        solution = fit.optimum.solution
        assert solution.shrunk is not None
        self.shrunk: Shrunk = solution.shrunk
        self.evaluator = evaluator
        step = fit.optimum.last_step()
        self.design = step.design
        self.scores, self.weights = (
            step.repeated(each, slice(None)) / self.shrunk.dispersion for each in step.single_terms()
        )
        self.variances = (unit * floats(constants.TRIED_SIZES)) ** 2

    def gains(self, terms: Sequence[Term]) -> list[float]:
        """Each term's gain, allowing for all that the fit has already."""
        batches = batched(terms, constants.TERMS_AT_ONCE, strict=False)
        return [gain for batch in batches for gain in self._gains(batch)]

    def _gains(self, terms: Sequence[Term]) -> Iterator[float]:
        # Only the factors are built whole. Their products are formed a block of rows at a time.
        unnamed = [list(map(_unnamed, term)) for term in terms]
        encoder, design = Encoder.learn(
            tuple((each,) for each in dict.fromkeys(chain(*unnamed))), self.evaluator, np.inf
        )
        factors = [[encoder.structure.columns[each,] for each in term] for term in unnamed]
        ends = np.cumsum([0, *(prod(map(len, each)) for each in factors)])
        places = list(starmap(slice, pairwise(ends)))

        def products(rows: slice) -> Matrix:
            of_factors = design.rows(rows).transposed()
            columns = np.empty((ends[-1], of_factors.shape[1]))
            for place, (first, *others) in zip(places, factors, strict=True):
                product = of_factors[first]
                for other in others:
                    product = (product[:, None] * of_factors[other]).reshape(-1, product.shape[1])
                columns[place] = product
            return columns

        added = added_columns(
            self.design,
            products,
            places,
            scores=self.scores,
            weights=self.weights,
            solve=(self.shrunk.inverse * self.shrunk.dispersion).dot,
            extra=max(ends[-1] - self.design.row_size, 0),
        )
        for place, variance in zip(places, added.variances, strict=True):
            yield self._gain(added.scores[place], variance, added.squares[place])

    def _gain(self, scores: Vector, variance: Matrix, squares: Vector) -> float:
        """From the sums of ``AddedColumns`` for one term."""
        information, axes = np.linalg.eigh(variance)
        size = squares.sum() / self.weights.sum() or 1.0
        return _log_bayes_factor(scores @ axes, np.maximum(information, 0), self.variances / size)

    def promising_curves(self, curves: Sequence[Term]) -> list[Term]:
        """Those worth an exact test."""
        gains = {term: self._rough_gain(term[0]) for term in curves}
        best = sorted(curves, key=lambda term: -gains[term])[: constants.CURVES_TESTED]
        return [
            term
            for term in curves
            if gains[term] > (constants.HOPELESS if term in best else constants.CURVE_GAIN)
        ]

    def _rough_gain(self, curve: Expression) -> float:
        """The better of the gains beside only the intercept, and beside that and the curve's own line.

        The first is for a strong slope among many weak ones. It is shrunk with them, and a curve frees it.
        """
        lookup = self.evaluator.basis(curve.node, curve.label)
        lookup = lookup._replace(table=np.column_stack([np.ones(len(lookup.table)), lookup.table]))
        gram = lookup.gram(self.weights)
        scores = lookup.by_bin(self.scores) @ lookup.table
        gains = []
        for known in (slice(1), slice(2)):
            regression = np.linalg.lstsq(gram[known, known], gram[known])[0]
            variance = gram - gram[:, known] @ regression
            gains.append(self._gain(scores - scores[known] @ regression, variance, gram.diagonal()[1:]))
        return max(gains)

    def promising_pairs(self, margins: Sequence[Term], most: int) -> list[tuple[int, int]]:
        """The pairs of margins with the best rough gains, which take the products' columns as independent."""
        encoder, design = Encoder.learn(tuple(margins), self.evaluator, np.inf)
        scores, information = passes.add_up(
            design,
            lambda block, rows: product_sums(block.transposed(), self.scores[rows], self.weights[rows]),
        )
        starts = [encoder.structure.columns[term][0] for term in encoder.structure.terms]

        def by_pair(values: Matrix) -> Matrix:
            return floats(np.add.reduceat(np.add.reduceat(values, starts, axis=0), starts, axis=1))

        widths = np.diff(starts, append=design.width)
        sizes = (by_pair(information) / self.weights.sum()).repeat(widths, axis=0).repeat(widths, axis=1)
        gains = np.full((len(starts),) * 2, -np.inf)
        for variance in self.variances:
            prior = variance / np.where(sizes > 0, sizes, 1)
            ratios = prior * information
            gains = np.maximum(gains, by_pair(scores**2 * prior / (1 + ratios) - np.log1p(ratios)))
        return sorted(combinations(range(len(starts)), 2), key=lambda pair: -gains[pair])[:most]


def gain_in_fit(shrunk: Shrunk, places: Indices) -> float:
    """What some penalised coefficients add to the log marginal likelihood, by the Savage-Dickey ratio."""
    roots = np.sqrt(shrunk.ridge[places])
    shares, axes = np.linalg.eigh(shrunk.inverse[np.ix_(places, places)] * np.outer(roots, roots))
    sizes = (shrunk.beta[places] * roots) @ axes
    return float((sizes**2 / shares).sum() / shrunk.dispersion + np.log(shares).sum()) / 2
