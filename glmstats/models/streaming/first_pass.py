"""The first read of a Dask frame. It counts the rows, and brings back a bounded sample of them.

Each row gets a random key. The sample holds the rows with the lowest keys overall, which are a uniform
sample; those with the lowest keys in each cell of a factor and the outcome; and each number's extremes.
So it has every level, whichever partition holds it.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmstats.core.arrays import Indices, Vector, floats
from glmstats.core.errors import InputError
from glmstats.design.columns import Categories
from glmstats.design.formula.evaluation import Evaluator
from glmstats.design.formula.expressions import Call
from glmstats.design.formula.levels import as_categories
from glmstats.design.formula.parsing import MOST_COEFFICIENTS, term_label
from glmstats.models.rows.outcome import OutcomeReader
from glmstats.models.rows.preparation import NoRowsError, usable_rows
from glmstats.models.rows.sample import RowAccount
from glmstats.models.streaming.partitions import Partitions, Source

#: The uniform sample has at most this many rows and numbers. Data no larger is simply fitted in memory.
SAMPLE_ROWS = 200_000
_SAMPLE_NUMBERS = 5_000_000
#: Each cell keeps so many rows. Those of the outcome alone keep more, so that rare events are well covered.
_ROWS_IN_CELL = 12
_MOST_CELLS = 4 * MOST_COEFFICIENTS


def joined(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Rows of several pieces. Categories keep their order if all agree on it, and are otherwise sorted."""
    whole = pd.concat(frames)
    for name in whole.columns:
        if all(isinstance(frame[name].dtype, pd.CategoricalDtype) for frame in frames):
            first, *others = (frame[name].cat.categories for frame in frames)
            if not all(map(first.equals, others)):
                whole[name] = pd.Categorical(
                    whole[name].astype(object), first.append(others).unique().sort_values()
                )
    return whole


class Sizes(NamedTuple):
    """The total frequency of some rows: alone, times cbind's trials, times var_weights, times both."""

    repeats: float
    trials: float
    weights: float
    weighted_trials: float

    @classmethod
    def of(cls, amounts: Mapping[str, Vector], rows: int) -> Sizes:
        repeats, trials, weights = (
            amounts.get(name, np.ones(rows)) for name in ("freq_weights", "trials", "var_weights")
        )
        return cls(
            float(repeats.sum()),
            float(repeats @ trials),
            float(repeats @ weights),
            float(repeats @ (trials * weights)),
        )


@dataclass(frozen=True)
class FirstPass:
    """What a scan of some pieces found."""

    account: RowAccount
    sizes: Sizes
    rows: pd.DataFrame
    keys: Vector
    #: Every row whose key is below this is among ``rows``.
    threshold: float
    #: For rows kept on behalf of a cell or an extreme: the row, the cell, its rank there, and the
    #: cell's quota.
    claims: pd.DataFrame

    @property
    def is_uniform(self) -> np.ndarray:
        return self.keys < self.threshold

    def multiples(self) -> Vector:
        """About how many rows each one stands for: the inverse of its chance of being kept."""
        cells = self.claims[self.claims["quota"] > 1]
        by_cell = cells.groupby("cell")["rank"]
        chances = np.full(len(self.keys), min(self.threshold, 1.0))
        np.maximum.at(
            chances,
            cells["row"].to_numpy(),
            np.where(by_cell.transform("size") < cells["quota"], 1.0, by_cell.transform("max")),
        )
        chances[self.claims.loc[self.claims["quota"] == 1, "row"].to_numpy()] = 1
        return floats(1 / chances)


@dataclass(frozen=True)
class _Scanner:
    source: Source
    reader: OutcomeReader
    has_classes: bool
    most: int
    partitions: int
    in_class: int

    def _outcome_cells(self, evaluator: Evaluator) -> Categories:
        outcome = self.source.formula.outcome
        if isinstance(outcome.node, Call) and outcome.calls("cbind"):
            successes, failures = (
                evaluator.numbers(node, outcome.label) > 0 for node in outcome.node.arguments
            )
            return Categories(successes + 2 * failures.astype(np.intp), (0, 1, 2, 3))
        values = evaluator.values(outcome.node, outcome.label)
        if isinstance(values, Categories) or self.has_classes:
            return as_categories(values, "float", outcome.label)
        return Categories(
            np.sign(values).astype(np.intp) + 1 + (values >= 1) + (values >= 2), tuple(range(5))
        )

    def _groupings(self, evaluator: Evaluator) -> Iterator[tuple[str, list[Categories]]]:
        """The outcome's cells; and for each term that has factors, those crossed with the outcome's."""
        outcome = self._outcome_cells(evaluator)
        coded = {}
        yield "", [outcome]
        for factor in self.source.formula.factors:
            if factor.coding is not None or (
                factor.bare and isinstance(evaluator.columns[factor.bare], Categories)
            ):
                coded[factor] = as_categories(
                    evaluator.values(factor.node, factor.label), "float", factor.label
                )
        for factors in dict.fromkeys(
            tuple(each for each in term if each in coded) for term in self.source.formula.terms
        ):
            if factors:
                yield term_label(factors), [outcome, *(coded[each] for each in factors)]

    def _cell_claims(self, evaluator: Evaluator, keys: Vector) -> Iterator[pd.DataFrame]:
        for name, members in self._groupings(evaluator):
            quota = _ROWS_IN_CELL if name or len(members[0].levels) > 5 else self.in_class
            index = np.zeros(len(keys), dtype=np.intp)
            for member in members:
                index = pd.factorize(index * len(member.levels) + member.codes)[0]
            if index.max() >= _MOST_CELLS:
                raise _too_many_cells(name)
            rows = np.flatnonzero(
                keys * np.bincount(index)[index] < 1.5 * quota + 30
            )  # surely the lowest keys
            examples, cell = np.unique(index[rows], return_index=True, return_inverse=True)[1:]
            labels = [
                repr((name, *each))
                for each in zip(*(member[rows[examples]].labels() for member in members), strict=True)
            ]
            yield pd.DataFrame(
                {
                    "row": rows,
                    "cell": np.array(labels, dtype=object)[cell],
                    "rank": keys[rows],
                    "quota": quota,
                }
            )

    def scan(self, piece: pd.DataFrame, number: tuple[int, int]) -> FirstPass:
        columns, amounts, account, _ = usable_rows(self.source.read(piece), self.reader)
        keys = np.random.default_rng(number).random(len(columns))
        claims = [
            pd.DataFrame(
                {"row": np.zeros(0, np.intp), "cell": np.zeros(0, object), "rank": np.zeros(0), "quota": 0}
            )
        ]
        if len(columns):
            evaluator = Evaluator(columns, {}, True, is_partial=True)
            claims = list(self._cell_claims(evaluator, keys))
            numbers = {
                name: values
                for name in self.source.needed
                if not isinstance(values := columns[name], Categories)
            }
            ends = [
                (int(pick(values)), f"{name} {sign}", sign * values[pick(values)], 1)
                for name, values in numbers.items()
                for pick, sign in ((np.argmin, 1), (np.argmax, -1))
            ]
            claims += [pd.DataFrame(ends, columns=claims[0].columns)] if ends else []
        places: Indices = columns.row_numbers
        # A piece sends a few times its fair share. A small one sends more, since all may fit in memory.
        shares = 2 if len(keys) > self.most else 16
        most = int(self.most * np.clip(shares / self.partitions, 0.01, 1))
        return _trimmed(
            account=account,
            sizes=Sizes.of(amounts, len(keys)),
            rows=piece,
            places=places,
            keys=keys,
            threshold=np.inf,
            claims=pd.concat(claims, ignore_index=True),
            most=most,
        )

    def merge(self, scans: Sequence[FirstPass]) -> FirstPass:
        starts = np.cumsum([0, *(len(each.keys) for each in scans)])
        claims = pd.concat(
            [
                each.claims.assign(row=each.claims["row"] + start)
                for each, start in zip(scans, starts, strict=False)
            ],
            ignore_index=True,
        )
        missing = sum((Counter(each.account.missing_by_column) for each in scans), Counter[str]())
        counts: dict[str, Any] = {
            name: sum(getattr(each.account, name) for each in scans)
            for name in ("given", "used", "missing", "weightless")
        }
        rows = joined([each.rows for each in scans if len(each.keys)] or [scans[0].rows])
        return _trimmed(
            account=RowAccount(**counts, missing_by_column=dict(missing)),
            sizes=Sizes(*np.sum([each.sizes for each in scans], axis=0).tolist()),
            rows=rows,
            places=np.arange(len(rows)),
            keys=np.concatenate([each.keys for each in scans]),
            threshold=min(each.threshold for each in scans),
            claims=claims,
            most=self.most,
        )


def _too_many_cells(name: str) -> InputError:
    return InputError(
        f"{name or 'The outcome'} has more than {_MOST_CELLS:,} combinations of levels and outcomes, so it "
        "looks like an identifier. Take it out of the formula, or group its levels."
    )


def _trimmed(
    account: RowAccount,
    sizes: Sizes,
    rows: pd.DataFrame,
    places: Indices,
    keys: Vector,
    threshold: float,
    claims: pd.DataFrame,
    most: int,
) -> FirstPass:
    """Keep the lowest keys, and each cell's quota. ``places`` finds each key's row in ``rows``."""
    if len(keys) > most:
        threshold = min(threshold, float(np.partition(keys, most)[most]))
    claims = claims.sort_values("rank", kind="stable")
    places_in_cell = claims.groupby("cell").cumcount()
    if (places_in_cell == 0).sum() > 3 * _MOST_CELLS:
        raise _too_many_cells("A factor")
    claims = claims[places_in_cell < claims["quota"]]
    is_kept = keys < threshold
    is_kept[claims["row"].to_numpy()] = True
    renumbered = claims.assign(row=(np.cumsum(is_kept) - 1)[claims["row"].to_numpy()])
    return FirstPass(
        account=account,
        sizes=sizes,
        rows=rows.take(places[is_kept]),
        keys=floats(keys[is_kept]),
        threshold=threshold,
        claims=renumbered,
    )


def first_pass(partitions: Partitions, reader: OutcomeReader, has_classes: bool) -> FirstPass:
    most = min(SAMPLE_ROWS, max(_SAMPLE_NUMBERS // len(partitions.source.needed), 20_000))
    scanner = _Scanner(
        source=partitions.source,
        reader=reader,
        has_classes=has_classes,
        most=most,
        partitions=len(partitions.parts),
        in_class=most // 60,
    )
    result: FirstPass | None = partitions.reduce(scanner.scan, scanner.merge)
    if result is None or result.account.used == 0:
        raise NoRowsError(RowAccount(0, 0) if result is None else result.account)
    return result
