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

from glmstats.core import text
from glmstats.core.arrays import Indices, Matrix, Vector, evenly_spaced, floats, quantiles
from glmstats.core.intervals import clopper_pearson
from glmstats.design.columns import Categories, Column
from glmstats.design.formula.rules import Condition, in_words
from glmstats.prediction.binomial_counts import BinomialCounts

#: The factor by which the odds may be off, by default. A stated 50% may then be 44% to 56%.
TOLERANCE = 1.25
#: The level of the limits, over all the rules that could have been found.
_ALPHA = 0.05
#: Only the first so many predictors are searched, and so many each start a group whatever they show alone.
MOST_SEARCHED = 30
_MOST_SEEDS = 10
#: A group has at most so many conditions, and so many groups are carried on for each way of being off.
_MOST_CONDITIONS = 3
_BEAM_WIDTH = 2
#: In the search, a gap is sure to within so many standard errors. The limits that are reported are exact.
_SEARCH_Z = 4
#: The tails of the stated probability are nested, so this many count as one independent test.
_OVERLAP_OF_TAILS = 4
#: A number is cut at these quantiles, which are taken from about so many rows.
_LOWER_CUTS = (0.003, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4)
_CUT_QUANTILES = (*_LOWER_CUTS, 0.5, *(1 - share for share in _LOWER_CUTS))
_ROWS_FOR_CUTS = 50_000
#: Scores and log-odds are compared at so many decimals, so that the order of the rows breaks no tie.
_DECIMALS = 6


class Worst(NamedTuple):
    """Some rows, with their mean stated probability, and their observed rate with its limits."""

    description: str
    rows: float
    stated: float
    observed: float
    low: float
    high: float


class Misfit(NamedTuple):
    """A group that is surely off, with what defines it."""

    worst: Worst
    #: Empty for a tail of the stated probability.
    conditions: tuple[Condition, ...]
    #: How many rules like it could have been found.
    tried: float
    #: By predictor that is a number, all the values at which it could have been cut.
    cuts: Mapping[str, list[float]]

    @property
    def predictors(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(condition.name for condition in self.conditions))


class _Bands(NamedTuple):
    """A predictor cut into bands. A condition keeps one level, or all the bands to one side of a cut."""

    name: str
    codes: Indices
    #: A factor's levels; or a number's cuts, each the least value of the band above it.
    labels: list[Any]
    is_factor: bool

    @classmethod
    def of(cls, name: str, column: Column, sizes: Vector) -> _Bands:
        if isinstance(column, Categories):
            return cls(name, column.codes, list(column.levels), True)
        some = evenly_spaced(len(column), _ROWS_FOR_CUTS)
        least, *cuts = np.unique(quantiles(column[some], sizes[some], (0, *_CUT_QUANTILES, 1))).tolist()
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

    def condition(self, number: int) -> Condition:
        is_above, place = divmod(number, len(self.labels))
        relation = "equal" if self.is_factor else "greater_equal" if is_above else "less"
        return Condition(self.name, relation, self.labels[place])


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
        scores = np.vstack([gaps / error, beyond / error, (gaps - _SEARCH_Z * error) / trials])
        is_narrower = (trials > 0) & (trials < values[2].sum() * (1 - 1e-9))
        return np.where(is_narrower, scores, -np.inf).round(_DECIMALS)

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
        """Those of ``rates_of``, if they are surely beyond the tolerance."""
        trials = self.trials[group.rows]
        if not (count := trials.sum()) > 0:
            return None
        least, most = (
            trials @ special.expit(self.logits[group.rows] + sign * self.log_tolerance) / count
            for sign in (-1, 1)
        )
        rates = stated, _, low, high = rates_of(self.counts, self.logits, self.clusters, group.rows, alpha)
        is_beyond = (low > most or high < least) and max(low - stated, stated - high) > self.least_gap
        return rates if is_beyond else None


def rates_of(
    counts: BinomialCounts, logits: Vector, clusters: Indices | None, rows: Indices, alpha: float
) -> Vector:
    """Some rows' stated and observed rates, with Clopper and Pearson's limits, each missing by ``alpha``."""
    counts = counts.taken(rows)
    p = special.expit(logits[rows])
    size = counts.trials.sum()
    stated = counts.trials @ p / size
    observed = counts.events.sum() / size
    if clusters is not None:
        sums = np.bincount(clusters[rows], counts.residuals(p))
        size /= max(sums @ sums / max(size * stated * (1 - stated), np.finfo(float).tiny), 1.0)
    return floats([stated, observed, *map(float, clopper_pearson(size * observed, size, alpha))])


def _candidates(search: _Search, stated: _Bands, bands: list[_Bands]) -> Iterator[tuple[_Group, float]]:
    """Groups, each with the number of rules like it that could have been tried."""
    everyone = [search.group(())]
    for group in search.narrowed(everyone, [stated] if stated.conditions else [], 1):
        yield group, max(stated.conditions / _OVERLAP_OF_TAILS, 1)
    conditions = sum(each.conditions for each in bands)
    beam = search.narrowed(everyone, bands, 1) + [search.seed(each) for each in bands[:_MOST_SEEDS]]
    yield from ((group, conditions) for group in beam)
    for depth in range(2, _MOST_CONDITIONS + 1):
        beam = search.narrowed(beam, bands, _BEAM_WIDTH)
        if depth == _MOST_CONDITIONS:  # the first condition was chosen with the least to go on
            beam += search.narrowed([search.group(group.rule[1:]) for group in beam], bands, 1)
        yield from ((group, comb(conditions, depth)) for group in beam)


def groups_off(
    counts: BinomialCounts,
    logits: Vector,
    features: Mapping[str, Column],
    *,
    sizes: Vector,
    clusters: Indices | None,
    sampling_offset: float,
    log_tolerance: float,
) -> list[Misfit]:
    """The groups whose rates are surely beyond the tolerance of what was stated, the furthest first.

    The odds in these rows, and so the ``logits``, are exp(``sampling_offset``) times the population's.
    """
    search = _Search(counts, logits, clusters, log_tolerance)
    searched = islice(features.items(), MOST_SEARCHED)
    bands = [each for name, column in searched if (each := _Bands.of(name, column, sizes)).conditions > 1]
    stated = _Bands.of("", np.round(logits, _DECIMALS), sizes)
    stated = stated._replace(is_factor=False, labels=stated.labels[stated.is_factor :])
    cuts = {each.name: each.labels for each in bands if not each.is_factor}
    found = []
    for group, tried in _candidates(search, stated, bands):
        if (rates := search.rates(group, _ALPHA / tried)) is not None:
            mean, observed, low, high = special.expit(special.logit(rates) - sampling_offset).tolist()
            conditions = tuple(each.condition(number) for each, number in search.shortest(group))
            if group.rule[0][0] is stated:
                words, conditions = _tail_in_words(conditions[0], sampling_offset), ()
            else:
                words = in_words(conditions)
            worst = Worst(words, float(sizes[group.rows].sum()), mean, observed, low, high)
            found.append(Misfit(worst, conditions, tried, cuts))
    return sorted(found, key=lambda each: -_least_gap(each.worst))


def _tail_in_words(tail: Condition, sampling_offset: float) -> str:
    side = "below" if tail.relation == "less" else "at least"
    return (
        f"the stated probability is {side} {text.chance(special.expit(float(tail.value) - sampling_offset))}"
    )


def _least_gap(worst: Worst) -> float:
    return max(worst.low - worst.stated, worst.stated - worst.high)
