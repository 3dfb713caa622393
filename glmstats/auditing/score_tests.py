"""Score tests of all the alternatives at once, allowing for the columns already fitted."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import special

from glmstats.auditing.alternatives import Alternative, Alternatives
from glmstats.auditing.combining import MisfitTest
from glmstats.auditing.constants import TINY
from glmstats.auditing.features import Feature
from glmstats.auditing.grids import worst_grid
from glmstats.auditing.rows import AuditRows
from glmstats.core.arrays import Matrix, Vector, floats
from glmstats.design.parts import Coded
from glmstats.engine import passes, score_tests
from glmstats.engine.cholesky import Cholesky, strong_columns

#: The weight of each kind of smooth alternative in the combined p-value. These are choices, which decide the
#: defects that the audit has most power against. They are rescaled over the kinds that apply.
_WEIGHTS = {
    "link": 0.27,
    "line": 0.15,
    "curve": 0.37,
    "product": 0.30,
    "higher": 0.03,
    "several lines": 0.015,
    "several curves": 0.015,
    "several products": 0.015,
}
#: The worst grid's weight, beside smooth alternatives that add up to 1.
_GRID_WEIGHT = 0.03
#: A design column is aliased if less than this share of its square is new. It is above rounding error.
_ALIASED_BELOW = 1e-11
#: The most steps in a fit, and in each of its line searches. Stopping early understates the deviance gained.
_MOST_STEPS = 14


class ScoreTester:
    """Tests and fits m more columns, at log-odds that are already fitted along the rows' design.

    ``columns`` is Z', (m, n), in the notation of ``engine.score_tests``. By default there are none.
    """

    def __init__(self, rows: AuditRows, columns: Matrix | None = None) -> None:
        self.rows = rows
        self.columns = np.zeros((0, len(rows.logits))) if columns is None else columns
        self.information = rows.counts.information(rows.logits)
        self.log_likelihood = rows.counts.log_likelihood(rows.logits)
        self.row_scores = self._row_scores(rows.logits)
        weights = self.information * rows.logit_slopes**2
        gram = passes.gram(rows.design, weights)
        kept = np.flatnonzero(strong_columns(gram, _ALIASED_BELOW * gram.diagonal()))
        cholesky = Cholesky.damped(gram[np.ix_(kept, kept)])
        assert cholesky is not None
        self.cholesky = cholesky
        self.design = rows.design.select(kept)
        self.added = score_tests.added_columns(
            self.design,
            lambda some: self.columns[:, some],
            [slice(None)],
            scores=self.row_scores,
            weights=weights,
            solve=cholesky.solve,
            extra=len(self.columns) // 4,
        )

    def _row_scores(self, logits: Vector) -> Vector:
        return self.rows.logit_slopes * self.rows.counts.residuals(special.expit(logits))

    def _whitener(self, places: list[int] | slice) -> Matrix:
        return score_tests.whitener(self.added.variances[0][places][:, places], self.added.squares[places])

    def _logit_change(self, places: list[int] | slice, gamma: Vector, step: Vector | float = 0.0) -> Vector:
        """The change in the log-odds, (n,), when some columns get the coefficients ``gamma``.

        The design's coefficients move by ``step`` - B gamma, which keeps them fitted.
        """
        beta = step - self.added.regression[:, places] @ gamma
        change = gamma @ self.columns[places] + passes.times(self.design, beta)
        return floats(self.rows.logit_slopes * change)

    def _line_search(self, logits: Vector, move: Vector) -> Vector:
        """The likeliest log-odds along ``move``, by Newton's steps within a bracket.

        ``minimise`` takes twice as long here, since it needs the likelihood at every step.
        """
        squares = self.rows.counts.trials * move * move
        size = 1.0
        low = 0.0
        high = np.inf
        for _ in range(_MOST_STEPS):
            p = special.expit(logits + size * move)
            score = float(self.rows.counts.residuals(p) @ move)
            information = float((p * (1 - p)) @ squares) + TINY
            if score * score < 0.01 * information:
                break
            low, high = (size, high) if score > 0 else (low, size)
            size = min(size + score / information, 4 * size)
            if not low < size < high:
                size = (low + high) / 2
        return logits + size * move

    def fitted(self, places: list[int] | slice) -> tuple[Vector, int]:
        """The log-odds with some of the columns in the model, and the degrees of freedom that they add.

        Every scoring step uses the information at the start.
        """
        whitener = self._whitener(places)
        logits = self.rows.logits
        gained = 0.0
        for _ in range(_MOST_STEPS):
            row_scores = self._row_scores(logits)
            design_scores = passes.transposed_times(self.design, row_scores)
            scores = self.columns[places] @ row_scores - design_scores @ self.added.regression[:, places]
            gamma = whitener @ (scores @ whitener)
            moved = self._line_search(
                logits, self._logit_change(places, gamma, self.cholesky.solve(design_scores))
            )
            gain = self.rows.counts.log_likelihood(moved) - self.log_likelihood - gained
            if gain > 0:
                logits = moved
                gained += gain
            if not gain > 0.25 + 0.005 * gained:
                break
        return logits, whitener.shape[1]

    @cached_property
    def _cluster_scores(self) -> tuple[Matrix, Matrix]:
        """The scores of the design, (G, p), and of the new part of Z, (G, m), summed over G clusters.

        They are centred, and scaled by √(G / (G - 1)), so that their cross products estimate the variance.
        """
        assert self.rows.clusters is not None
        labels, cluster_of_row = np.unique(self.rows.clusters, return_inverse=True)
        count = len(labels)
        design = self.design.group_sums(self.row_scores, cluster_of_row, count)
        by_cluster = Coded(cluster_of_row, count, self.row_scores).sparse().T.tocsr()
        added = floats([by_cluster @ column for column in self.columns]).reshape(-1, count).T
        added -= design @ self.added.regression
        factor = np.sqrt(count / max(count - 1, 1))
        return factor * (design - design.mean(axis=0)), factor * (added - added.mean(axis=0))

    def design_effect(self) -> float:
        """How many times the clusters multiply the variance of the coefficients, on average. At least 1."""
        scores = self._cluster_scores[0].T
        return max(float(np.sum(scores * self.cholesky.solve(scores))) / max(len(scores), 1), 1.0)

    def _for_clusters(self, test: MisfitTest, whitener: Matrix) -> MisfitTest:
        """Rao and Scott's (1984) correction, with an F tail for the noise in the variance from G clusters.

        The denominator's degrees of freedom are a choice, between G - 1 and (G - 1) df.
        """
        z = self._cluster_scores[1][:, test.places] @ whitener
        effects = np.maximum(np.linalg.eigvalsh(z.T @ z), 1)
        df = float(effects.sum() ** 2 / (effects**2).sum())
        p_value = float(special.fdtrc(df, max(len(z) - 1, 1) * df**0.5, test.statistic / effects.sum()))
        return replace(test, p_value=p_value, design_effect=float(effects.mean()))

    @cached_property
    def _trial_leverages(self) -> Vector:
        """The leverage of one trial in each row. Each repeat is a trial, however light its weight."""
        rows = self.rows
        weights = self.information * rows.logit_slopes**2
        trials = np.maximum(rows.counts.trials, 1 if rows.frequencies is None else rows.frequencies)
        return floats(weights * passes.quadratic_forms(self.design, self.cholesky.inverse()) / trials)

    def _deviance_along(self, move: Vector) -> float:
        """The deviance gained along a change in log-odds, times 1 - h for the mean leverage h of that change.

        It replaces a large score statistic, whose tail is too heavy where it rests on a few rows.
        """
        moved = self._line_search(self.rows.logits, move)
        gain = max(0.0, self.rows.counts.log_likelihood(moved) - self.log_likelihood)
        squares = self.information * move * move
        return 2 * gain * (1 - float(squares @ self._trial_leverages / squares.sum()))

    def smooth_tests(self, alternatives: Alternatives) -> list[MisfitTest]:
        """A test of each alternative that adds something to the model. The weights add up to at most 1."""
        design_scores = passes.transposed_times(self.design, self.row_scores)
        scores = self.added.scores - design_scores @ self.added.regression
        whiteners = {each: self._whitener(list(each.places)) for each in alternatives.members}
        testable = [each for each, whitener in whiteners.items() if whitener.size]
        tests = []
        for alternative, weight in zip(testable, _weights(testable, alternatives), strict=True):
            places = list(alternative.places)
            whitener = whiteners[alternative]
            z = scores[places] @ whitener
            statistic = float(z @ z)
            if special.chdtrc(len(z), statistic) < weight:  # only then can it sway the combined p-value
                statistic = self._deviance_along(self._logit_change(places, whitener @ z))
            test = MisfitTest.of(alternative.kind, statistic, df=len(z), weight=weight)
            test = replace(test, terms=alternative.terms, places=alternative.places)
            tests.append(test if self.rows.clusters is None else self._for_clusters(test, whitener))
        return tests

    def grid_tests(self, features: Sequence[Feature]) -> list[MisfitTest]:
        """The test of the worst grid, if there is one. Grids need independent rows."""
        residuals = self.rows.counts.residuals(special.expit(self.rows.logits))
        if self.rows.clusters is not None or not (grid := worst_grid(features, self.information, residuals)):
            return []
        statistic = min(grid.statistic, self._deviance_along(grid.errors))
        test = MisfitTest.of("grid", statistic, df=grid.df, weight=_GRID_WEIGHT, tried=grid.tried)
        return [replace(test, terms=tuple(name for name in grid.terms if name))]  # the log-odds have no name


def _weights(testable: Sequence[Alternative], alternatives: Alternatives) -> list[float]:
    """Divide 1 among the kinds, then equally among a kind's sets of terms, and among their alternatives."""
    siblings = Counter((each.kind, each.terms) for each in testable)
    term_sets = Counter(kind for kind, _ in siblings)
    total = sum(_WEIGHTS[kind] for kind in term_sets)
    if alternatives.is_screened:  # the pairs that were screened out were tried too
        term_sets["product"] = len(alternatives.pairs)
    return [_WEIGHTS[kind] / total / term_sets[kind] / siblings[kind, terms] for kind, terms, _ in testable]
