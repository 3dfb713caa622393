"""Effects in plain sentences."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any

import numpy as np

from glmstats.core import text
from glmstats.core.intervals import as_corrected, is_corrected
from glmstats.core.tables import Display
from glmstats.inference.averages import Averages
from glmstats.inference.interpretation.effects import EffectPlan
from glmstats.inference.interpretation.labels import Labels
from glmstats.inference.interpretation.settings import Comparison, Units, is_fractional, predictors
from glmstats.models.capabilities import LIKELIHOOD, ONE_MEAN, ROWS, has, needs
from glmstats.models.fit import Fit

#: A variable with more comparisons than this is described by those with the most rows.
_MOST_SENTENCES = 8
NOT_CAUSAL = (
    "These are associations in these data. They do not show that changing a predictor would change the "
    "outcome."
)


class Sentences(list[str]):
    """A list of sentences that prints as paragraphs."""

    def __repr__(self) -> str:
        return "\n\n".join(map(text.printable, self))

    def _repr_html_(self) -> str:
        return Display(*self)._repr_html_()


@needs(ROWS, LIKELIHOOD)
def interpret(
    fit: Fit,
    *,
    per: Units | None = None,
    at: Mapping[str, object] | None = None,
    level: float = 0.95,
    variables: Iterable[str] | None = None,
    labels: Mapping[str, str] | None = None,
) -> Sentences:
    """Describe each effect in words: its direction, size, interval, and the change in absolute risk.

    The absolute change is standardised over the rows fitted, because an odds ratio is not a risk
    ratio. The sentences claim association, not cause. The options are those of ``effects``.

    Examples
    --------
    >>> import glmstats as gs
    >>> fit = gs.logit("vote ~ log(age)", gs.datasets.election())
    >>> gs.interpret(fit)[1].split(" with ")[0]
    'Each doubling of age is associated'
    """
    fit = fit.unshrunk
    plan = EffectPlan.of(fit, per, at, variables, rounded_units=True)
    words = Labels.of(fit.terms, labels)
    opening = [f"The model describes {words.modelled(fit)}."]
    if len(predictors(plan.variables)) > 1:
        opening.append("Each association holds the other predictors fixed.")
    sentences = [each for writer, rows in _by_scale(plan, words, level) for each in writer.sentences(rows)]
    return Sentences([" ".join([*opening, *plan.footnotes(words)]), *sentences, NOT_CAUSAL, *fit.notes])


def _by_scale(
    plan: EffectPlan, words: Labels, level: float
) -> Iterator[tuple[_Writer, list[tuple[Comparison, Any]]]]:
    fit = plan.variables.fit
    for scale in fit.words.effect_scales(words.renamed(fit.terms.outcome)):
        rows = zip(plan.comparisons, as_corrected(plan.table(scale, level)).to_dict("records"), strict=True)
        yield _Writer(fit, level, scale.outcome, words), list(rows)


def clearest_sentences(
    plan: EffectPlan, words: Labels, level: float, most: int, *, each_variable: int = 1
) -> list[str]:
    """Those of the comparisons that stand furthest from no effect, in standard errors where there are any."""
    rows = [
        (writer, *row)
        for writer, own in _by_scale(plan, words, level)
        for row in own
        if not row[0].is_reference
    ]
    clarity = [
        abs(np.nan_to_num(row["estimate"] if np.isinf(row["estimate"]) else row["statistic"]))
        for _, _, row in rows
    ]
    said: Counter[str] = Counter()
    chosen = []
    for place in np.argsort(np.negative(clarity), kind="stable"):
        said[rows[place][1].variable] += 1
        if said[rows[place][1].variable] <= each_variable:
            chosen.append(place)
    return [rows[place][0].sentence(*rows[place][1:]) for place in sorted(chosen[:most])]


class _Writer:
    def __init__(self, fit: Fit, level: float, outcome: str, words: Labels) -> None:
        self.words = words
        self.fit = fit
        self.level = level
        self.outcome = outcome
        self.measure = fit.measure
        has_averages = has(fit, ONE_MEAN) and not fit.family.is_least_squares
        self.averages = list(map(Averages, fit.completions)) if has_averages else []
        self._means: dict[tuple[Any, ...], float] = {}

    def sentences(self, rows: Iterable[tuple[Comparison, Mapping[str, float]]]) -> Iterator[str]:
        for variable, group in groupby(rows, key=lambda row: row[0].variable):
            compared = [row for row in group if not row[0].is_reference]
            largest = sorted(range(len(compared)), key=lambda index: -np.nan_to_num(compared[index][0].n))[
                :_MOST_SENTENCES
            ]
            yield from (self.sentence(*compared[index]) for index in sorted(largest))
            if len(compared) > len(largest):
                yield (
                    f"{self.words.variable(variable)} has {len(compared) - len(largest):,} more comparisons "
                    "in the table of effects."
                )

    def sentence(self, comparison: Comparison, row: Mapping[str, float]) -> str:
        subject = self._subject(comparison)
        estimate = row["estimate"]
        subject = (
            f"At {self.words.setting(comparison.at)}, {subject}"
            if comparison.at
            else subject[0].upper() + subject[1:]
        )
        if math.isnan(estimate):
            return f"{subject} has an association that these data cannot determine."
        if estimate == 0 and self.fit.penalty is not None:
            return f"{subject} makes no difference in this model: the penalty set its effect to zero."
        direction = "higher" if estimate > 0 else "lower"
        if math.isinf(estimate):
            return (
                f"{subject} is associated with {direction} {self.measure.quantity} of {self.outcome}, by an "
                "amount with no finite estimate, because of separation."
            )
        low, high = row["low"], row["high"]
        doubt = (
            " The interval includes no association at all, so even the direction is uncertain."
            if low < 0 < high
            else ""
        )
        size = self._size(estimate, direction)
        detail = self._detail(estimate, low, high, is_corrected(row))
        return f"{subject} is associated with {size} ({detail}).{self._absolute(comparison, estimate)}{doubt}"

    def _subject(self, comparison: Comparison) -> str:
        name = self.words.variable(comparison.variable)
        if comparison.per_doubling:
            return f"each doubling of {name}"
        if comparison.high is None:
            unit = comparison.unit
            return f"each increase of {f'one {unit}' if unit[0].isalpha() else unit} in {name}"
        if comparison.filled:
            (gappy,) = comparison.filled
            return f"having {self.words.variable(gappy)} missing rather than {comparison.sides[1]}"
        high, low = (self.words.level(comparison.variable, side) for side in comparison.sides)
        return f"having {name} {'' if high[:2] in ('< ', '> ', '≤ ', '≥ ') else '= '}{high} rather than {low}"

    def _size(self, estimate: float, direction: str) -> str:
        quantity = self.measure.quantity
        if not self.measure.is_ratio:
            amount = (
                f"{text.number(100 * abs(estimate))} percentage points"
                if quantity == "risk"
                else text.number(abs(estimate))
            )
            return (
                f"{'an' if quantity[0] == 'i' else 'a'} {quantity} of {self.outcome} that is {amount} "
                f"{direction}"
            )
        ratio = math.exp(min(estimate, 700))
        article = "" if quantity == "odds" else "a "
        if ratio >= 2 or ratio < 0.01:
            return (
                f"{article}{direction} {quantity} of {self.outcome}, by a factor of {text.figures(ratio)[0]}"
            )
        return f"{article}{text.number(100 * abs(ratio - 1), 2)}% {direction} {quantity} of {self.outcome}"

    def _detail(self, estimate: float, low: float, high: float, is_corrected: bool) -> str:
        with np.errstate(over="ignore"):
            shown = text.figures(
                *(float(np.exp(x)) if self.measure.is_ratio else x for x in (estimate, low, high))
            )
        limits = f", {text.percent(self.level)} interval {shown[1]} to {shown[2]}"
        if is_corrected:
            limits += " after correcting for overdispersion"
        return f"{self.measure.name} {shown[0]}{'' if math.isnan(low) else limits}"

    def _mean(self, setting: Mapping[str, Any], shift: float = 0.0) -> float:
        if (key := (*setting.items(), shift)) not in self._means:
            self._means[key] = float(np.mean([each.mean_value(setting, shift) for each in self.averages]))
        return self._means[key]

    def _absolute(self, comparison: Comparison, estimate: float) -> str:
        if not self.averages:
            return ""
        if comparison.high is None:
            before = self._mean(comparison.at)
            after = self._mean(comparison.at, estimate)
        else:
            held = {**comparison.at, **comparison.filled}
            before, after = (self._mean({**held, **side}) for side in (comparison.low, comparison.high))
        if not math.isfinite(after - before):
            return ""
        fit = self.fit
        is_reweighted = fit.terms.has_sampling_weights or fit.population is not fit.sample
        over = "the population that these rows stand for" if is_reweighted else "these rows"
        is_risk = fit.family.is_binomial or (self.measure.quantity == "risk" and max(before, after) <= 1)
        if not is_risk or is_fractional(fit):
            return (
                f" On average over {over}, the mean goes from {text.number(before, 4)} to "
                f"{text.number(after, 4)}."
            )
        risks = f"{text.chance(before)} to {text.chance(after)}"
        change = (
            f"{'up' if after > before else 'down'} {text.figures(100 * abs(after - before), least=1)[0]} "
            f"percentage points"
        )
        return f" On average over {over}, the absolute risk goes from {risks}, {change}."
