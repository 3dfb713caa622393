"""What a fit found, as data; and the sentence that says each finding to a reader.

Saved models hold codes and values, so a code keeps its values' names for good. Its sentence may change.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from glmstats.core import text
from glmstats.core.errors import listing
from glmstats.core.spelling import option


class Severity(StrEnum):
    """A warning calls for action. Information does not."""

    INFORMATION = "information"
    WARNING = "warning"


@dataclass(frozen=True)
class Note:
    """One finding. Its values are plain enough for JSON, and ``str`` gives its sentence."""

    code: str
    severity: Severity
    values: Mapping[str, Any]

    def __str__(self) -> str:
        return _KINDS[self.code].sentence(**self.values)

    @property
    def qualifies_estimates(self) -> bool:
        """Whether even a table for a paper, which leaves out other information, must carry it."""
        return self.severity == Severity.WARNING or _KINDS[self.code].is_caveat

    def about(self, shown: Collection[str]) -> Note | None:
        """The note for a table of only these terms and coefficients. None if it is all about others."""
        subject = _KINDS[self.code].subject
        if subject is None or not (named := self.values[subject]):
            return self
        kept: Collection[str] = [name for name in named if name in shown]
        if isinstance(named, Mapping):
            kept = {name: named[name] for name in kept}
        return replace(self, values={**self.values, subject: kept}) if kept else None


_KINDS: dict[str, NoteKind[...]] = {}


class NoteKind[**Values]:
    """Makes the notes of one code, which is the name of the function that words them."""

    def __init__(
        self,
        severity: Severity,
        sentence: Callable[Values, str],
        *,
        is_caveat: bool = False,
        subject: str | None = None,
    ) -> None:
        self.code = sentence.__name__
        self.severity = severity
        self.sentence = sentence
        self.is_caveat = is_caveat
        self.subject = subject
        _KINDS[self.code] = self

    def __call__(self, *_: Values.args, **values: Values.kwargs) -> Note:
        return Note(self.code, self.severity, values)


def information[**Values](sentence: Callable[Values, str]) -> NoteKind[Values]:
    return NoteKind(Severity.INFORMATION, sentence)


def warning[**Values](sentence: Callable[Values, str]) -> NoteKind[Values]:
    return NoteKind(Severity.WARNING, sentence)


def caveat[**Values](sentence: Callable[Values, str]) -> NoteKind[Values]:
    """Information without which the estimates would be misread."""
    return NoteKind(Severity.INFORMATION, sentence, is_caveat=True)


def warning_about[**Values](subject: str) -> Callable[[Callable[Values, str]], NoteKind[Values]]:
    """A warning that bears only on the terms or coefficients in its value ``subject``."""
    return lambda sentence: NoteKind(Severity.WARNING, sentence, subject=subject)


@information
def remark(*, words: str) -> str:
    """A sentence that was worded elsewhere, such as by the reader of a file."""
    return words


@information
def resampling_remark(*, words: str) -> str:
    """The note on resampled rows, as format version 1 worded it."""
    return words


# The estimates


@caveat
def penalised() -> str:
    return (
        "Penalised: the coefficients are shrunk towards zero on purpose, so they have no standard errors, "
        "limits or p-values."
    )


@warning
def stopped(*, distance: float | None) -> str:
    if distance is None:
        where = "early, and there is no maximum to reach, because the predictors separate the outcome"
    else:
        where = f"{text.number(distance)} standard errors short of the maximum"
    return (
        f"Stopped: gradient descent ended {where}. The coefficients depend on where it stopped, so they "
        "have no errors or p-values. Let it run longer, or refit with the default solver "
        f"({option('solver', 'auto')})."
    )


def _diverging(signs: Mapping[str, int], has_others: bool) -> str:
    """``signs`` has each coefficient with no finite estimate: 1 or -1, or 0 where either would do."""
    words = {1: "+inf", -1: "-inf", 0: "sign open"}
    named = listing(f"{name} ({words[sign]})" for name, sign in signs.items())
    others = " The other estimates are their exact limits." if has_others else ""
    return f"There is no finite estimate for {named}.{others}"


@warning_about("signs")
def separation(
    *,
    terms: Sequence[str],
    levels: Sequence[str],
    rows: int,
    used: int,
    signs: Mapping[str, int],
    has_others: bool,
    allows_firth: bool,
) -> str:
    where = f", including all with {listing(levels)}" if levels else ""
    if allows_firth:
        remedy = f"refit with Firth's method ({option('method', 'firth')})"
    else:
        remedy = "merge or drop the levels or terms concerned"
    return (
        f"Separation: {listing(terms) or 'the intercept'} can predict the outcome perfectly in {rows:,} of "
        f"{used:,} rows{where}. {_diverging(signs, has_others)} For finite estimates, {remedy}."
    )


@warning_about("terms")
def separating_curve(*, terms: Sequence[str], rows: int, used: int) -> str:
    return (
        f"Separation: with {listing(terms)} the outcome is predicted almost perfectly in {rows:,} of "
        f"{used:,} rows. Only the penalty keeps the curve finite there, so its size means little, and its "
        "limits and test can hide a real effect. Put bands in its place (with cut())."
    )


@warning_about("signs")
def class_separation(
    *, rows: int, used: int, signs: Mapping[str, int], has_others: bool, allows_penalty: bool
) -> str:
    ridge = f", or add a ridge penalty ({option('alpha')}, with {option('l1_ratio', 0)})"
    return (
        f"Separation: the predictors rule some class out completely in {rows:,} of {used:,} rows. "
        f"{_diverging(signs, has_others)} For finite estimates, merge rare levels or "
        f"classes{ridge if allows_penalty else ''}."
    )


@warning
def boundary(*, rows: int, means: Sequence[float], link: str) -> str:
    return (
        f"Boundary: the best fit gives {text.counted(rows, 'row')} a mean of exactly "
        f"{' or '.join(map(text.plain, means))}, the edge of what the {link} link allows. The estimates are "
        "exact, but Wald errors take that edge as known and are too small. The default link has no edge."
    )


@information
def infinite_theta() -> str:
    return "Theta is infinite: the counts vary no more than Poisson counts, so this is the Poisson fit."


@warning_about("columns")
def aliased(*, columns: Sequence[str]) -> str:
    return (
        f"Aliased: earlier columns determine {listing(columns)}, or no row has that combination, so there "
        "is no estimate. The others are those of the model without."
    )


@warning_about("terms")
def absorbed(*, terms: Sequence[str]) -> str:
    return (
        f"Absorbed: other terms, such as fixed effects, can reproduce {listing(terms)}, so these data hold "
        "no estimate of that. What is shown depends on which column was left out, and has no error or test."
    )


@warning
def odds_not_proportional(*, p_value: float, terms: Sequence[str]) -> str:
    where = f", most of all for {listing(terms, 3)}" if terms else ""
    return (
        f"The odds may not be proportional ({text.p_phrase(p_value)}){where}: the odds ratios differ between "
        "cuts of the outcome, and those shown are averages. Compare with a multinomial model."
    )


@information
def no_group_variance(*, grouping: str) -> str:
    return f"The groups of {grouping} differ no more than chance allows, so their variance is estimated as 0."


@warning
def few_groups(*, grouping: str, groups: int) -> str:
    return (
        f"With only {groups} groups of {grouping}, their variance is rough. The intercept and whatever is "
        "constant within groups have t limits, which may still be a little narrow."
    )


# Matched sets


@information
def matched_sets(*, sets: int, uninformative: int) -> str:
    if not uninformative:
        return f"Each of the {text.counted(sets, 'matched set')} has a case and a control."
    verb = "carries" if uninformative == 1 else "carry"
    return (
        f"Of the {sets:,} matched sets, {uninformative:,} {verb} no information, for want of a case or a "
        "control."
    )


@warning_about("signs")
def matched_separation(*, signs: Mapping[str, int], has_others: bool) -> str:
    return (
        "Separation: wherever some predictors differ within a set, they tell the cases from the controls. "
        f"{_diverging(signs, has_others)} Use profile limits, which are one-sided, or merge rare levels."
    )


@warning_about("columns")
def constant_within_sets(*, columns: Sequence[str]) -> str:
    return (
        f"There is no estimate for {listing(columns)}: the value is the same within every set, so the "
        "matching has taken its effect away. It can still be part of an interaction."
    )


@warning
def small_sets(*, factor: str, levels: int, size: float) -> str:
    return (
        f"{factor} has {levels:,} levels of about {text.counted(round(size), 'observation')} each. A dummy "
        "for each makes the other effects too large. In a plain logistic fit, condition on matched sets, as "
        f"in strata({factor}), or give other groups a random intercept, as in (1 | {factor})."
    )


# Missing values


@caveat
def filled(*, values: Mapping[str, object], can_impute: bool = False) -> str:
    each = (
        f"{name}: "
        f"{'a level of its own' if value == '(missing)' else f'{text.plain(value)}, with an indicator'}"
        for name, value in values.items()
    )
    remedy = f" For those, use multiple imputation ({option('missing', 'impute')})." if can_impute else ""
    return (
        f"Missing values are filled ({'; '.join(each)}). That suits predictions, but can bias the effects."
        f"{remedy}"
    )


@information
def imputed(*, imputations: int, by_column: Mapping[str, int], using: Sequence[str], seed: int) -> str:
    counts = listing(f"{name}: {missing:,}" for name, missing in by_column.items())
    also = f", and from {listing(using, 12)}" if using else ""
    return (
        f"Missing values ({counts}) were imputed {imputations:,} times by chained equations that agree with "
        f"the model (seed {seed}), from its outcome and its variables{also}. Estimates are pooled by "
        "Rubin's rules."
    )


@information
def pooled(*, imputations: int) -> str:
    return f"Estimates are pooled over {imputations:,} imputations by Rubin's rules."


@information
def first_imputation() -> str:
    return "Counts, and whatever needs single rows, such as residuals and the AUC, use one imputation."


# The errors


@warning
def overdispersion(
    *, dispersion: float, p_value: float, family: str, robust_errors: str | None, has_groups: bool = False
) -> str:
    finding = (
        f"Overdispersion: the outcome varies {text.number(dispersion)} times as much as the {family} family "
        f"assumes ({text.p_phrase(p_value)})"
    )
    if robust_errors is not None:
        return f"{finding}. The {robust_errors} errors allow for it."
    others = "quasibinomial" if family == "binomial" else "quasipoisson or negative_binomial"
    if has_groups:
        return (
            f"{finding}. The corrected errors are {text.number(math.sqrt(dispersion))} times as large, "
            f"which is too much for predictors that are constant within groups. Refit with the {others} "
            "family."
        )
    return (
        f"{finding}, so its errors and p-values are too small. The corrected errors are "
        f"{text.number(math.sqrt(dispersion))} times as large; use those, or refit with the {others} family."
    )


@warning
def unequal_variances(*, factor: float) -> str:
    return (
        "Unequal variances: the residuals are largest in the rows that weigh most on a slope, whose error "
        f"should be about {factor:.1f} times as large. Refit with robust errors "
        f"({option('cov_type', 'HC3')})."
    )


@caveat
def no_residual_df() -> str:
    return "The model has as many coefficients as observations, so none is left to estimate its errors from."


@caveat
def lone_rows(*, cov_type: str, rows: int) -> str:
    return (
        f"{cov_type} cannot judge the variance of a row that fixes a coefficient by itself, so the model's "
        f"own variance stands in for {text.counted(rows, 'such row')}."
    )


@warning
def few_clusters(*, clusters: int) -> str:
    return (
        f"With only {clusters} clusters, CR1 errors tend to be too small. The default cluster errors and "
        f"tests allow for that (leave out {option('cov_type')})."
    )


@warning_about("coefficients")
def one_cluster(*, coefficients: Sequence[str]) -> str:
    return (
        f"No error can be given for {listing(coefficients)}: the estimate rests on a single cluster, and one "
        "cluster cannot show how clusters vary. That is expected of a cluster's own fixed effect."
    )


@warning
def lone_strata(*, strata: int) -> str:
    which = "One stratum has" if strata == 1 else f"{strata:,} strata have"
    return (
        f"{which} a single sampling unit, which is centred on the grand mean. That tends to make the errors "
        f"too large. If the rows were filtered, pass them all and mark those to use ({option('subset')})."
    )


@warning
def no_design_df(*, design_df: int, coefficients: int) -> str:
    return (
        f"The design has {design_df:,} degrees of freedom, which leaves none for the limits and tests of "
        f"{coefficients:,} coefficients. Use fewer terms."
    )


@warning_about("coefficients")
def negative_variance(*, coefficients: Sequence[str]) -> str:
    return (
        f"No error can be given for {listing(coefficients)}: clustering two ways gives a negative variance. "
        "That is common for the clusters' own fixed effects. Otherwise, cluster one way."
    )


# Refining


def _added(curves: Sequence[str], pairs: Sequence[Sequence[str]], rules: Sequence[str]) -> list[str]:
    added = []
    if curves:
        added.append(f"{'a curve' if len(curves) == 1 else 'curves'} for {listing(curves, 12)}")
    if pairs:
        added.append(
            f"{'an interaction' if len(pairs) == 1 else 'interactions'} of "
            f"{listing(map(' with '.join, pairs), 12)}"
        )
    return [*added, *(f"a term for the rows where {rule}" for rule in rules)]


@caveat
def refined(
    *,
    curves: Sequence[str],
    pairs: Sequence[Sequence[str]],
    factors: Sequence[str],
    rules: Sequence[str] = (),
    monotone: Mapping[str, int] = {},
) -> str:
    changes = _added(curves, pairs, rules)
    remarks = [] if changes else ["No curve or interaction earned a place."]
    if factors:
        changes.append(f"shrunk levels of {listing(factors, 12)}")
    added = "; ".join([*changes, "and shrunk slopes"]) if changes else "only shrunk slopes"
    for direction, verb in ((1, "fall"), (-1, "rise")):
        if names := [name for name in monotone if monotone[name] == direction]:
            remarks.append(f"Predictions never {verb} with {text.joined(names)}.")
    remarks.append("The terms were chosen on these rows, so they have no p-values.")
    return f"Refined, with {added}. {' '.join(remarks)}"


@caveat
def unshrunk() -> str:
    return (
        "Effects come from the refined form with its slopes and levels unshrunk, since shrinking a "
        "confounder undoes the adjustment for it. They have no p-values, because the form was chosen on "
        "these rows."
    )


@warning
def shrunk_effects() -> str:
    return (
        "Without its rows, a refined model has only shrunk effects. They are not fully adjusted, so they "
        "have no limits. For effects, refine the fit again."
    )


@information
def gain_on_folds(*, loss: str, gain: float, error: float, folds: int, of: int, impossible: int) -> str:
    """``gain`` and its standard ``error`` are shares of the plain fit's loss."""
    where = (
        f"{folds} held-out folds"
        if folds == of
        else f"{folds} held-out {'fold' if folds == 1 else 'folds'} of {of}"
    )
    size = f"{100 * abs(gain):.1f}% {'lower' if gain >= 0 else 'higher'}"
    chance = ", which could be chance" if abs(gain) < 2 * error else ""
    sentence = (
        f"On {where}, its {loss} was {size} than the plain fit's (standard error {100 * error:.1f}%){chance}."
    )
    if not impossible:
        return sentence
    return (
        f"{sentence} That leaves out {text.counted(impossible, 'observation')} that the plain fit called "
        "impossible."
    )


@information
def gain_unknown() -> str:
    return (
        "The gain could not be measured. Either the plain fit had no answer or no finite loss above 0 on "
        "held-out folds, or the rows have been edited since."
    )


# How the rows were drawn


@information
def sampling_weights() -> str:
    return (
        f"With robust errors, the weights ({option('var_weights')}) are sampling weights: each row counts as "
        "one sampled unit, and their scale changes nothing."
    )


@information
def survey() -> str:
    return "The estimates are weighted to the survey's population. Counts are of the rows sampled."


@information
def case_control(*, rate: float, prevalence: float) -> str:
    return (
        f"The rows were sampled by outcome, and {text.chance(rate)} of them are events. Predictions and "
        f"averages are corrected to a prevalence of {text.percent(prevalence)}."
    )


def _base_rate(rate: float, is_corrected: bool) -> str:
    if is_corrected:
        return f"Predictions are corrected back to the real base rate of {text.chance(rate)}."
    return (
        f"Predictions are not corrected to the real base rate of {text.chance(rate)}, so they are not "
        "probabilities."
    )


@caveat
def undersampled(*, drawn: float, given: float, rate: float, is_corrected: bool) -> str:
    return (
        f"Undersampled: the estimates rest on {text.count(drawn)} of the {text.count(given)} observations. "
        f"{_base_rate(rate, is_corrected)}"
    )


@caveat
def oversampled(*, rate: float, is_corrected: bool) -> str:
    return (
        "Oversampled: the rarer class was repeated, but the errors count each row once. "
        f"{_base_rate(rate, is_corrected)}"
    )


@information
def streamed(*, rows: int, held: int) -> str:
    return (
        f"Streamed: the estimates, their errors and the likelihood come from all {rows:,} rows. Whatever "
        "needs single rows, such as averages, residuals, the AUC, tests of fit and the audit, uses a random "
        f"sample of {held:,}."
    )


# Models of binary fits


@information
def votes() -> str:
    return (
        "Votes and distances choose a class. They are not probabilities: for those, fit a multinomial model."
    )


@information
def separated_fits(*, separated: int, fits: int) -> str:
    return (
        f"The classes are separated in {separated:,} of the {fits:,} binary fits. Those have a light ridge "
        "penalty, which puts the boundary near the middle of the gap."
    )


@warning
def stopped_fits(*, fits: int) -> str:
    return f"Gradient descent stopped short of the maximum in {fits:,} of the binary fits."


# Repairs


@information
def recalibrated_to_prevalence(*, base_rate: float, prevalence: float) -> str:
    return f"Recalibrated from a base rate of {text.chance(base_rate)} to {text.percent(prevalence)}."


@information
def recalibrated_by_line(
    *, observations: int | None, intercept: float, slope: float | None, scale: str = "log-odds"
) -> str:
    """With no ``observations`` the slope is the bootstrap's."""
    how = (
        "by uniform shrinkage" if observations is None else f"on {text.counted(observations, 'observation')}"
    )
    scaled = "" if slope is None else f"multiplied by {slope:.3f} and "
    return f"Recalibrated {how}: the {scale} are {scaled}moved by {intercept:+.3f}."


@information
def recalibrated_by_curve(*, observations: int, steps: int) -> str:
    return (
        f"Recalibrated by isotonic regression on {text.counted(observations, 'observation')}, in "
        f"{text.counted(steps, 'step')}."
    )


@information
def recalibrated_by_refining(
    *,
    observations: int,
    features: int,
    curves: Sequence[str],
    pairs: Sequence[Sequence[str]],
    rules: Sequence[str],
) -> str:
    reading = f" that reads {text.counted(features, 'feature')}" if features else ""
    added = f" It has {'; '.join(terms)}." if (terms := _added(curves, pairs, rules)) else ""
    rows = text.counted(observations, "observation")
    return f"Recalibrated on {rows}, by a shrunk correction{reading}.{added}"


@information
def never_occurred() -> str:
    return "It never occurred in the rows of the repair, so its outputs are only rescaled with the others."


@information
def unused_features(*, names: Sequence[str]) -> str:
    return (
        f"Left out {listing(names, 12)}, since an empty column or an identifier says nothing of other rows."
    )


@caveat
def before_repair() -> str:
    return "The coefficients are those from before the repair."


# The input


@information
def dropped_rows(*, rows: int, by_column: Mapping[str, int]) -> str:
    counts = listing(f"{name}: {missing:,}" for name, missing in by_column.items())
    return f"Dropped {text.counted(rows, 'row')} with a missing value ({counts})."


@information
def outside_subset(*, rows: int) -> str:
    return f"Left out {text.counted(rows, 'row')} outside the subset."


def _unlike(dropped: float, kept: float, is_share: bool) -> str:
    shown = text.chance if is_share else text.number
    what = "rate of events" if is_share else "mean outcome"
    return (
        f"The rows that were dropped are not like the others: their {what} is {shown(dropped)}, against "
        f"{shown(kept)}."
    )


@warning
def dropped_rows_differ(*, dropped: float, kept: float, is_share: bool, can_impute: bool = False) -> str:
    remedy = f"{option('missing', 'indicator')}, which suits predictions but can bias effects"
    if can_impute:
        remedy = (
            f"{option('missing', 'impute')} for effects, or {option('missing', 'indicator')} for predictions"
        )
    return f"{_unlike(dropped, kept, is_share)} To keep them, use {remedy}."


@warning
def unjudged_rows_differ(*, dropped: float, kept: float, is_share: bool) -> str:
    return (
        f"{_unlike(dropped, kept, is_share)} So these figures do not hold for all rows, and even true "
        "predictions can look miscalibrated here."
    )


@information
def weightless_rows(*, rows: int) -> str:
    return f"Left out {text.counted(rows, 'row')} with no weight, trials or exposure."


@information
def look_alike_levels(*, factor: str, groups: Sequence[Sequence[object]]) -> str:
    named = listing(" and ".join(map(repr, group)) for group in groups)
    return (
        f"Levels of {factor} that differ only in letter case or spaces are kept apart: {named}. If they mean "
        "the same, make them the same."
    )


@information
def one_level(*, factor: str, level: object) -> str:
    return f"{factor} has the one level {level!r} in the rows used, so it has no effect to estimate."


@information
def numbers_as_text(*, factor: str, levels: int) -> str:
    return f"{factor} holds numbers as text, and is treated as a factor with {levels:,} levels."


@information
def not_counts(*, outcome: str) -> str:
    return (
        f"{outcome} is not always a whole number. The estimates hold, but the errors assume counts: give "
        f"the exposure, or use the quasipoisson family."
    )
