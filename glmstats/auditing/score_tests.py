"""Score tests of all the alternatives at once, allowing for the columns already fitted."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from glmstats.auditing import constants
from glmstats.auditing.alternatives import Alternative, AlternativeSet
from glmstats.auditing.combining import MisfitTest
from glmstats.auditing.features import Feature
from glmstats.auditing.grids import worst_grid
from glmstats.auditing.rows import AuditRows
from glmstats.core.arrays import Indices, Matrix, Vector, floats
from glmstats.design.matrix import Design
from glmstats.design.parts import Coded
from glmstats.engine import passes, score_tests
from glmstats.engine.cholesky import Cholesky, strong_columns
from glmstats.prediction.binomial_counts import BinomialCounts

#: Positions among the alternatives' columns.
_Places = list[int] | slice


def _line_search(
    counts: BinomialCounts, logits: Vector, move: Vector, log_likelihood: float
) -> tuple[float, float]:
    """The t that maximises the likelihood of ``logits + t * move``, and what it adds to ``log_likelihood``.

    Newton's steps from t = 1 are kept within a bracket. Both results are 0 if nothing is gained.
    ``minimise`` takes twice as long here, since it needs the likelihood at every step.
    """
    squares = counts.trials * move * move
    size = 1.0
    low = 0.0
    high = np.inf
    for _ in range(constants.MOST_LINE_SEARCH_STEPS):
        p = special.expit(logits + size * move)
        score = float(counts.residuals(p) @ move)
        information = float((p * (1 - p)) @ squares) + constants.TINY
        if score * score < constants.LINE_SEARCH_TOLERANCE * information:
            break
        if score > 0:
            low = size
        else:
            high = size
        size += score / information
        longest = min(high, constants.LINE_SEARCH_GROWTH * low) if low > 0 else high
        if not low < size < longest:
            size = (low + high) / 2 if high < np.inf else longest
    gain = counts.log_likelihood(logits + size * move) - log_likelihood
    return (size, gain) if gain > 0 else (0.0, 0.0)


class ExtendedFit(NamedTuple):
    """The model with some columns added: its log-odds, the deviance gained, and the df spent."""

    logits: Vector
    deviance: float
    df: int


class ScoreTester:
    """Tests and fits m more columns, at log-odds that are already fitted along a design.

    ``columns`` is Z', (m, n), in the notation of ``engine.score_tests``.
    """

    def __init__(self, rows: AuditRows, logits: Vector, design: Design, columns: Matrix) -> None:
        self.rows = rows
        self.logits = logits
        self.columns = columns
        self.information = rows.counts.information(logits)
        weights = self.information * rows.logit_slopes**2
        gram = passes.gram(design, weights)
        kept = np.flatnonzero(strong_columns(gram, constants.ALIASED_BELOW * gram.diagonal()))
        cholesky = Cholesky.damped(gram[np.ix_(kept, kept)])
        assert cholesky is not None
        self.cholesky = cholesky
        self.design = design.select(kept)
        # Half a success and half a failure for each unit of leverage remove the scores' bias (Firth 1993).
        self.leverage = weights * passes.quadratic_forms(self.design, cholesky.inverse())
        adjustment = self.leverage * (0.5 - special.expit(logits))
        self.adjusted_counts = BinomialCounts(
            rows.counts.events + adjustment, rows.counts.others - adjustment
        )
        self.log_likelihood = self.adjusted_counts.log_likelihood(logits)
        self.added = score_tests.added_columns(
            self.design,
            lambda some: columns[:, some],
            [slice(None)],
            scores=self._row_scores(logits),
            weights=weights,
            solve=cholesky.solve,
            extra=len(columns) // constants.COLUMNS_PER_BLOCK_NUMBER,
        )

    def _row_scores(self, logits: Vector) -> Vector:
        return self.rows.logit_slopes * self.adjusted_counts.residuals(special.expit(logits))

    def _whitener(self, places: _Places) -> Matrix:
        return score_tests.whitener(self.added.variances[0][places][:, places], self.added.squares[places])

    def _scores(self, logits: Vector) -> tuple[Vector, Vector]:
        """The scores of the new part of Z, which are Z'u - B'X'u; and the design's, X'u."""
        row_scores = self._row_scores(logits)
        design_scores = passes.transposed_times(self.design, row_scores)
        scores = self.added.scores if logits is self.logits else self.columns @ row_scores
        return scores - design_scores @ self.added.regression, design_scores

    def _logit_change(self, places: _Places, gamma: Vector, design_step: Vector | float = 0.0) -> Vector:
        """The change in the log-odds, (n,), when some columns get the coefficients ``gamma``.

        The design's coefficients move by ``design_step`` - B gamma, which keeps them fitted.
        """
        beta = design_step - self.added.regression[:, places] @ gamma
        return floats(
            self.rows.logit_slopes * (gamma @ self.columns[places] + passes.times(self.design, beta))
        )

    def extended(self, places: _Places, *, to_test_again: bool = False) -> ExtendedFit:
        """Fit some of the columns, by scoring steps that all use the information at the start.

        Log-odds that are to be tested again must be nearer their maximum than a deviance needs. The design is
        then refitted from the first step on, at least two steps are taken, and the stopping rule is absolute.
        """
        whitener = self._whitener(places)
        logits = self.logits
        log_likelihood = self.log_likelihood
        for step in range(constants.MOST_STEPS):
            scores, design_scores = self._scores(logits)
            gamma = whitener @ (scores[places] @ whitener)
            design_step = self.cholesky.solve(design_scores) if to_test_again or step > 0 else 0.0
            move = self._logit_change(places, gamma, design_step)
            size, gain = _line_search(self.adjusted_counts, logits, move, log_likelihood)
            logits = logits + size * move
            log_likelihood += gain
            if to_test_again:
                has_converged = step > 0 and gain < constants.STEP_TOLERANCE
            else:
                relative = constants.RELATIVE_STEP_TOLERANCE * (log_likelihood - self.log_likelihood)
                has_converged = gain < constants.STEP_TOLERANCE + relative
            if has_converged:
                break
        return ExtendedFit(logits, 2 * (log_likelihood - self.log_likelihood), df=whitener.shape[1])

    def design_effect(self, clusters: Indices) -> float:
        """How many times the clusters multiply the variance of the coefficients, on average. At least 1."""
        labels, cluster_of_row = np.unique(clusters, return_inverse=True)
        row_scores = self.rows.logit_slopes * self.rows.counts.residuals(special.expit(self.logits))
        sums = self.design.group_sums(row_scores, cluster_of_row, len(labels))
        trace = np.sum(sums.T * self.cholesky.solve(sums.T)) * len(labels) / max(len(labels) - 1, 1)
        return max(float(trace) / max(self.design.width, 1), 1.0)

    def _cluster_variance(self) -> _ClusterVariance:
        assert self.rows.clusters is not None
        cluster_of_row = np.unique(self.rows.clusters, return_inverse=True)[1]
        clusters = int(cluster_of_row.max()) + 1
        row_scores = self.rows.logit_slopes * self.rows.counts.residuals(special.expit(self.logits))
        by_cluster = Coded(cluster_of_row, clusters, row_scores).sparse().T.tocsr()
        sums = floats([by_cluster @ column for column in self.columns]).T
        sums -= self.design.group_sums(row_scores, cluster_of_row, clusters) @ self.added.regression
        sums -= sums.mean(axis=0)
        return _ClusterVariance(sums.T @ sums * clusters / max(clusters - 1, 1), clusters)

    def smooth_tests(self, candidates: AlternativeSet) -> list[MisfitTest]:
        """A test of each alternative that adds something to the model. The weights add up to at most 1."""
        scores, _ = self._scores(self.logits)
        testable = []
        whiteners = []
        for alternative in candidates.alternatives:
            places = list(alternative.columns)
            whitener = self._whitener(places)
            if whitener.size:
                testable.append(alternative)
                whiteners.append(whitener)
        if not testable:
            return []
        by_cluster = None if self.rows.clusters is None else self._cluster_variance()
        weights = _test_weights(testable, candidates)
        tests = []
        for alternative, whitener, weight in zip(testable, whiteners, weights, strict=True):
            places = list(alternative.columns)
            z = scores[places] @ whitener
            test = MisfitTest(
                kind=alternative.kind,
                terms=alternative.terms,
                weight=weight,
                statistic=float(z @ z),
                df=len(z),
                p_value=float(special.chdtrc(len(z), z @ z)),
                columns=alternative.columns,
            )
            if test.p_value < weight:  # only then can it sway the combined p-value
                test = self._by_deviance(test, self._logit_change(places, whitener @ z))
            tests.append(test if by_cluster is None else by_cluster.corrected(test, whitener))
        return tests

    def _by_deviance(self, test: MisfitTest, move: Vector) -> MisfitTest:
        """The test with its statistic replaced by the deviance gained along ``move``, a change in log-odds.

        A score can rest on a few rows, and its tail is then too heavy. The deviance is multiplied by 1 - h,
        where h is the mean leverage of one trial, weighted by information times move².
        """
        _, gain = _line_search(self.adjusted_counts, self.logits, move, self.log_likelihood)
        squares = self.information * move * move
        trials = np.maximum(self.adjusted_counts.trials, 1)
        if self.rows.frequencies is not None:  # each repeat is at least one trial, however light its weight
            trials = np.maximum(trials, self.rows.frequencies)
        mean_leverage = float(squares @ (self.leverage / trials)) / float(squares.sum())
        statistic = 2 * gain * (1 - mean_leverage)
        if test.kind == "grid":
            statistic = min(statistic, test.statistic)
        return replace(test, statistic=statistic, p_value=_bonferroni(statistic, test.df, test.tried))

    def grid_tests(self, features: Sequence[Feature]) -> list[MisfitTest]:
        """The test of the worst grid, if there is one. Grids need independent rows."""
        if self.rows.clusters is not None:
            return []
        grid = worst_grid(features, self.information, self.rows.counts.residuals(special.expit(self.logits)))
        if grid is None:
            return []
        test = MisfitTest(
            kind="grid",
            terms=tuple(name for name in grid.terms if name),  # the stated log-odds have no name
            weight=constants.GRID_WEIGHT,
            statistic=grid.statistic,
            df=grid.df,
            p_value=_bonferroni(grid.statistic, grid.df, grid.tried),
            tried=grid.tried,
        )
        return [self._by_deviance(test, grid.errors) if test.p_value < constants.GRID_RECHECK_P else test]


def _bonferroni(statistic: float, df: int, tried: int) -> float:
    return min(1.0, tried * float(special.chdtrc(df, statistic)))


def _test_weights(testable: Sequence[Alternative], candidates: AlternativeSet) -> list[float]:
    """Divide 1 among the kinds, then equally among a kind's sets of terms, then among their alternatives."""
    weight_by_terms: dict[tuple[str, tuple[str, ...]], float] = defaultdict(float)
    for alternative in testable:
        weight_by_terms[alternative.kind, alternative.terms] += alternative.weight
    term_sets = Counter(kind for kind, _ in weight_by_terms)
    total = sum(constants.KIND_WEIGHTS[kind] for kind in term_sets)
    if candidates.first_screened is not None:  # the pairs that were screened out were tried too
        term_sets["product"] = candidates.pairs
    weights = []
    for alternative in testable:
        per_set = constants.KIND_WEIGHTS[alternative.kind] / total / term_sets[alternative.kind]
        weights.append(per_set * alternative.weight / weight_by_terms[alternative.kind, alternative.terms])
    return weights


class _ClusterVariance(NamedTuple):
    """The (m, m) variance of the alternatives' scores, estimated from their sums over clusters."""

    matrix: Matrix
    clusters: int

    def corrected(self, test: MisfitTest, whitener: Matrix) -> MisfitTest:
        """Rao and Scott's (1984) correction, with an F tail for the noise in this variance."""
        places = list(test.columns)
        effects = np.maximum(np.linalg.eigvalsh(whitener.T @ self.matrix[places][:, places] @ whitener), 1)
        df = float(effects.sum() ** 2 / (effects**2).sum())
        denominator_df = max(self.clusters - 1, 1) * df**constants.CLUSTER_DF_POWER
        p_value = float(special.fdtrc(df, denominator_df, test.statistic / effects.sum()))
        return replace(test, p_value=p_value, design_effect=float(effects.mean()))
