"""Finds the rows that are surely furthest off, as a rule of up to three conditions.

A beam search adds one condition at a time. The limits of a group's rate then allow for every rule that could
have been found, so a group is named only if it is surely beyond the tolerance.
"""

from collections.abc import Iterator, Mapping
from itertools import islice
from math import comb
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from glmstats.auditing import constants
from glmstats.auditing.rows import BinomialCounts
from glmstats.core import text
from glmstats.core.arrays import Indices, Matrix, Vector, evenly_spaced, floats, quantiles
from glmstats.core.intervals import clopper_pearson
from glmstats.design.columns import Categories, Column


class Worst(NamedTuple):
    """Some rows, with their mean stated probability, and their observed rate with its limits."""

    description: str
    rows: float
    stated: float
    observed: float
    low: float
    high: float


class _Bands(NamedTuple):
    """A predictor cut into bands. A condition keeps one level, or all the bands to one side of a cut."""

    #: None for the stated probability.
    name: str | None
    codes: Indices
    #: A factor's levels; or a number's cuts, each the least value of the band above it.
    labels: list[Any]
    is_factor: bool

    @classmethod
    def of(cls, name: str | None, column: Column, sizes: Vector) -> _Bands:
        if isinstance(column, Categories):
            return cls(name, column.codes, list(column.levels), True)
        some = evenly_spaced(len(column), constants.ROWS_FOR_CUTS)
        least, *cuts = np.unique(
            quantiles(column[some], sizes[some], (0, *constants.CUT_QUANTILES, 1))
        ).tolist()
        if len(cuts) == 1 and ((column == least) | (column == cuts[0])).all():
            return cls(name, (column != least).astype(np.intp), [least, *cuts], True)
        cuts = _rounded(floats([least, *cuts]))
        codes = np.zeros(len(column), dtype=np.uint8)
        for cut in cuts:  # for so few cuts this is several times as fast as a search
            codes += column >= cut
        return cls(name, codes.astype(np.intp), list(cuts), False)

    @property
    def conditions(self) -> int:
        return len(self.labels) * (1 if self.is_factor else 2)

    def sums(self, rows: Indices, values: list[Vector]) -> Matrix:
        """The sums of each of ``values`` under each condition: for a number, below and then from each cut."""
        codes = _taken(self.codes, rows)
        sums = floats([np.bincount(codes, each, len(self.labels) + (not self.is_factor)) for each in values])
        if self.is_factor:
            return sums
        below = sums.cumsum(axis=1)
        return np.hstack([below[:, :-1], below[:, -1:] - below[:, :-1]])

    def kept(self, rows: Indices, condition: int) -> Indices:
        is_above, label = divmod(condition, len(self.labels))
        codes = _taken(self.codes, rows)
        return np.compress(codes == label if self.is_factor else (codes > label) == is_above, rows)

    def words(self, condition: int, sampling_offset: float) -> str:
        is_above, place = divmod(condition, len(self.labels))
        label = self.labels[place]
        if self.is_factor:
            return f"{self.name} is missing" if label == "" else f"{self.name} = {text.plain(label)}"
        side = "is at least" if is_above else "is below"
        if self.name is None:
            return f"the stated probability {side} {text.chance(special.expit(label - sampling_offset))}"
        return f"{self.name} {side} {text.plain(label)}"


def _taken(values: np.ndarray, rows: Indices) -> np.ndarray:
    """values[rows], for rows in rising order. All of them need no copy."""
    return values if len(rows) == len(values) else values[rows]


def _rounded(values: Vector) -> list[float]:
    """All but the first of some rising values, each rounded to the leading digit of its gap from the last."""
    digits = -np.floor(np.log10(np.diff(values))).astype(int)
    return sorted(
        {round(value, each) for value, each in zip(values[1:].tolist(), digits.tolist(), strict=True)}
    )


type _Rule = tuple[tuple[_Bands, int], ...]


class _Group(NamedTuple):
    rule: _Rule
    rows: Indices


class _Search:
    """Sums the events, and those expected, over groups of rows."""

    def __init__(
        self, counts: BinomialCounts, logits: Vector, clusters: Indices | None, log_tolerance: float
    ) -> None:
        self.counts = counts
        self.trials = counts.trials
        self.logits = logits
        self.clusters = clusters
        self.log_tolerance = log_tolerance
        self.residuals = counts.residuals(special.expit(logits))
        self.information = counts.information(logits)
        #: What the tolerance allows the average row. In a far tail, odds can be well off by less than this.
        self.least_gap = log_tolerance * self.information.sum() / self.trials.sum()

    def group(self, rule: _Rule) -> _Group:
        rows = np.arange(len(self.logits))
        for bands, condition in rule:
            rows = bands.kept(rows, condition)
        return _Group(rule, rows)

    def shortest(self, group: _Group) -> _Rule:
        """The group's rule without the conditions that the others imply."""
        for place in range(len(group.rule)):
            rest = self.group(group.rule[:place] + group.rule[place + 1 :])
            if rest.rule and len(rest.rows) == len(group.rows):
                return self.shortest(rest)
        return group.rule

    def _scores(self, group: _Group, bands: list[_Bands]) -> Matrix:
        """For each further condition, how surely its outputs are too low and too high, in three ways.

        They are a z score, a z score beyond the tolerance, and a lower limit of the gap in probability.
        """
        values = [_taken(each, group.rows) for each in (self.residuals, self.information, self.trials)]
        residual, information, trials = np.hstack([each.sums(group.rows, values) for each in bands])
        gaps = floats([residual, -residual])
        error = np.sqrt(information + 1)
        beyond = gaps - self.log_tolerance * information
        scores = np.vstack([gaps / error, beyond / error, (gaps - constants.SEARCH_Z * error) / trials])
        is_narrower = (trials > 0) & (trials < values[2].sum() * (1 - constants.QUANTILE_SLACK))
        return np.where(is_narrower, scores, -np.inf).round(constants.SCORE_DECIMALS)

    def narrowed(self, beam: list[_Group], bands: list[_Bands], width: int) -> list[_Group]:
        """The groups with one more condition that score best in each way."""
        if not (beam and bands):
            return []
        conditions = [(each, condition) for each in bands for condition in range(each.conditions)]
        scores = np.stack([self._scores(group, bands) for group in beam], axis=1)
        best: dict[tuple[int, int], _Group] = {}
        for way in scores:
            tops = way.max(axis=1)
            for place in np.argsort(-tops, kind="stable")[:width]:
                if tops[place] > 0:
                    each, condition = conditions[way[place].argmax()]
                    rows = each.kept(beam[place].rows, condition)
                    best.setdefault(
                        (len(rows), rows.sum()), _Group((*beam[place].rule, (each, condition)), rows)
                    )
        return list(best.values())

    def seed(self, bands: _Bands) -> _Group:
        """The minority of rows, by one predictor, that is most clearly off. A fitted effect hides much."""
        everyone = self.group(())
        (shares,) = bands.sums(everyone.rows, [self.information / self.information.sum()])
        scores = np.where(shares <= 0.5, self._scores(everyone, [bands])[:2].max(axis=0), -np.inf)
        return self.group(((bands, int(scores.argmax())),))

    def rates(self, group: _Group, alpha: float) -> Vector | None:
        """The stated and observed rates and Clopper and Pearson's limits, if beyond the tolerance."""
        trials = self.trials[group.rows]
        if not (count := trials.sum()) > 0:
            return None
        least, stated, most = (
            trials @ special.expit(self.logits[group.rows] + sign * self.log_tolerance) / count
            for sign in (-1, 0, 1)
        )
        observed = self.counts.events[group.rows].sum() / count
        size = count / self._design_effect(group.rows, count * stated * (1 - stated))
        low, high = map(float, clopper_pearson(size * observed, size, alpha))
        is_beyond = (low > most or high < least) and max(low - stated, stated - high) > self.least_gap
        return floats([stated, observed, low, high]) if is_beyond else None

    def _design_effect(self, rows: Indices, variance: float) -> float:
        if self.clusters is None:
            return 1.0
        sums = np.bincount(self.clusters[rows], self.residuals[rows])
        return max(float(sums @ sums) / max(variance, constants.TINY), 1.0)


def _candidates(search: _Search, stated: _Bands, bands: list[_Bands]) -> Iterator[tuple[_Group, float]]:
    """Groups, each with the number of rules like it that could have been tried."""
    everyone = [search.group(())]
    for group in search.narrowed(everyone, [stated] if stated.conditions else [], 1):
        yield group, max(stated.conditions / constants.OVERLAP_OF_TAILS, 1)
    conditions = sum(each.conditions for each in bands)
    beam = search.narrowed(everyone, bands, 1) + [search.seed(each) for each in bands[: constants.MOST_SEEDS]]
    yield from ((group, conditions) for group in beam)
    for depth in range(2, constants.MOST_CONDITIONS + 1):
        beam = search.narrowed(beam, bands, constants.BEAM_WIDTH)
        if depth == constants.MOST_CONDITIONS:  # the first condition was chosen with the least to go on
            beam += search.narrowed([search.group(group.rule[1:]) for group in beam], bands, 1)
        yield from ((group, comb(conditions, depth)) for group in beam)


def worst_group(
    counts: BinomialCounts,
    logits: Vector,
    features: Mapping[str, Column],
    *,
    sizes: Vector,
    clusters: Indices | None,
    sampling_offset: float,
    log_tolerance: float,
) -> tuple[Worst, tuple[str, ...]] | None:
    """The group whose rate is surely furthest from what was stated, and the predictors that define it.

    The odds in these rows, and so the ``logits``, are exp(``sampling_offset``) times the population's.
    """
    search = _Search(counts, logits, clusters, log_tolerance)
    searched = islice(features.items(), constants.MOST_SEARCHED)
    bands = [each for name, column in searched if (each := _Bands.of(name, column, sizes)).conditions > 1]
    stated = _Bands.of(None, np.round(logits, constants.RESIDUAL_DECIMALS), sizes)
    stated = stated._replace(is_factor=False, labels=stated.labels[stated.is_factor :])
    found = []
    for group, tried in _candidates(search, stated, bands):
        if (rates := search.rates(group, constants.ALPHA / tried)) is not None:
            mean, observed, low, high = special.expit(special.logit(rates) - sampling_offset).tolist()
            rule = search.shortest(group)
            words = " and ".join(each.words(condition, sampling_offset) for each, condition in rule)
            worst = Worst(words, float(sizes[group.rows].sum()), mean, observed, low, high)
            names = tuple(dict.fromkeys(each.name for each, _ in rule if each.name is not None))
            found.append((worst, names))
    return max(found, key=lambda each: _least_gap(each[0]), default=None)


def _least_gap(worst: Worst) -> float:
    return max(worst.low - worst.stated, worst.stated - worst.high)
