"""Odds ratios and other effects, as a table to publish."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any, Literal, TypedDict, Unpack

import numpy as np
import pandas as pd
lazy from scipy import sparse

from glmstats.core import notes, text
from glmstats.core.arguments import listed
from glmstats.core.arrays import SparseMatrix, Vector, floats
from glmstats.core.errors import ConvergenceError, InputError, check_choice
from glmstats.core.intervals import is_corrected, transform_intervals
from glmstats.core.tables import Layout, Table
from glmstats.design.formula.parsing import Term, term_label, term_variables
from glmstats.design.formula.shrunk_terms import grouping_label
from glmstats.design.groupings import group_codes
from glmstats.design.matrix import Design
from glmstats.design.parts import Sparse
from glmstats.engine.families.links import LOG, LOGIT
from glmstats.inference.contrast import UNDETERMINED, matched_footnotes
from glmstats.inference.interpretation.labels import Labels
from glmstats.inference.interpretation.settings import Comparison, Planner, Predictor, Units
from glmstats.inference.profile_intervals import PROFILE_NEEDS, limits_name, profile_limits
from glmstats.inference.variables import Setting, Variables, describe
from glmstats.models.aliasing import needs_redundant_effect
from glmstats.models.capabilities import (
    ALL_ROWS,
    LIKELIHOOD,
    ONE_MEAN,
    ONE_PREDICTOR,
    ROWS,
    has,
    needs,
    require,
)
from glmstats.models.choose_likelihood import is_constant_within, matching_variables
from glmstats.models.coefficients import Estimates
from glmstats.models.estimation import refit
from glmstats.models.fit import Fit
from glmstats.models.imputation.pool import from_each
from glmstats.models.kinds.ordinal import not_proportional
from glmstats.models.tabulation import model_table, wald_table, with_limits
from glmstats.models.words import EffectScale

_CORRECTED = ["std_error", "low", "high", "p_value"]


class EffectOptions(TypedDict, total=False):
    """The options of ``effects``."""

    per: Units | None
    at: Mapping[str, object] | None
    crude: bool
    interval: Literal["wald", "profile"]
    level: float
    variables: Iterable[str] | None
    labels: Mapping[str, str] | None


@dataclass(frozen=True)
class EffectPlan:
    """The comparisons for each predictor."""

    variables: Variables
    predictors: Sequence[tuple[Predictor, list[Comparison]]]

    @classmethod
    def of(
        cls, fit: Fit, per: Any, at: Any, names: Iterable[str] | None, rounded_units: bool = False
    ) -> EffectPlan:
        variables = Variables(fit)
        planner = Planner(variables, per, at, rounded_units)
        chosen = planner.predictors
        if names is not None:
            wanted = listed(names)
            variables.check(name for name in wanted if name not in [each.name for each in chosen])
            chosen = [s for s in chosen if {s.name, *s.variables} & set(wanted)]
        return cls(variables, [(predictor, planner.comparisons(predictor)) for predictor in chosen])

    @property
    def comparisons(self) -> list[Comparison]:
        return [each for _, comparisons in self.predictors for each in comparisons]

    @property
    def terms(self) -> set[Term]:
        return {term for predictor, _ in self.predictors for term in predictor.terms}

    @cached_property
    def matched(self) -> list[str]:
        """Those of the predictors that the sets are matched on. They have no effect at any setting."""
        fit = self.variables.fit
        names = matching_variables(fit.terms, fit.sample)
        return [predictor.name for predictor, _ in self.predictors if predictor.name in names]

    def footnotes(self, labels: Labels) -> list[str]:
        """What these effects compare, and what they assume, beyond what the fit's own notes say."""
        fit = self.variables.fit
        shown = [predictor for predictor, _ in self.predictors]
        return [
            *on_design(fit, shown, labels),
            *matched_footnotes(list(map(labels.variable, self.matched))),
            *on_gaps(self.comparisons, labels),
            *on_proportional_odds(fit, shown),
        ]

    def _functions(self, contrast: Vector) -> Design:
        """Each comparison as a function of the coefficients. ``contrast`` combines the K predictors."""
        fit = self.variables.fit
        width = len(self.variables.structure.names)
        pieces = [functionals(self.variables, predictor, rows) for predictor, rows in self.predictors]
        on_columns = sparse.vstack([sparse.csr_array((0, width)), *pieces], format="csr")
        return fit.likelihood.stack(width).along(Design(on_columns.shape[0], (Sparse(on_columns),)), contrast)

    def estimates(self, contrast: Vector) -> tuple[Estimates, SparseMatrix]:
        """Each comparison on the link scale, and the functions of those that the data determine.

        A reference is exactly 0, with no error.
        """
        coefs = self.variables.fit.coefs.for_effects
        functions = self._functions(contrast)
        estimates = coefs.linear(functions)
        rows = functions.sparse()
        is_matched = [each.variable in self.matched and not each.is_reference for each in self.comparisons]
        is_unknown = np.array(is_matched, dtype=bool) | needs_redundant_effect(self.variables.fit.coefs, rows)
        if coefs.non_estimable is not None:  # what aliasing leaves open has no profile either
            is_unknown |= np.isnan(estimates.value) & (
                abs(rows @ coefs.non_estimable.null_space).sum(axis=1) > 0
            )
        estimates = estimates.without(is_unknown)
        estimates.std_error[abs(rows).sum(axis=1) == 0] = np.nan
        return estimates, rows.multiply(~is_unknown[:, None]).tocsr()

    def table(self, scale: EffectScale, level: float, interval: str = "wald") -> pd.DataFrame:
        fit = self.variables.fit
        estimates, functions = self.estimates(scale.contrast)
        frame = wald_table(fit, estimates, level, [scale.label(each.label) for each in self.comparisons])
        if interval == "profile":
            return frame.assign(**profile_limits(fit, functions, estimates.value, estimates.std_error, level))
        return frame


@needs(ROWS, LIKELIHOOD)
def effects(
    fit: Fit,
    *,
    per: Units | None = None,
    at: Mapping[str, object] | None = None,
    crude: bool = False,
    interval: Literal["wald", "profile"] = "wald",
    level: float = 0.95,
    variables: Iterable[str] | None = None,
    labels: Mapping[str, str] | None = None,
) -> Table:
    """The effect of each predictor, as the ratio or difference that the link implies.

    That is an odds ratio (logit), a risk, rate or mean ratio (log), a hazard ratio (cloglog), or a
    difference; the column ``measure`` names it. A factor gets a row for each level, a number its effect
    for each unit, and a logarithm for each doubling. A curve is compared at stated values, and a
    variable in an interaction at stated values of the others. A multinomial model gets relative-risk
    ratios, as ``"class: variable"``, and an ordinal model the odds ratios for a higher class.

    Parameters
    ----------
    per
        The unit: a number, ``"sd"`` or ``"iqr"``; for all numbers, or by name, as ``{"age": 10}``.
        A number whose spread is far from 1 prints for a power of ten. With ``"auto"`` the frame holds that
        too.
    at
        The stated values, by name. For a curve the first is the reference. The default is percentiles.
    crude
        Add each predictor's effect in a model of its own, fitted to the same rows or the same subgroup.
    interval
        Wald limits and tests, or profile-likelihood limits with likelihood-ratio tests.
    variables
        The predictors to show; by default all.
    labels
        As in ``table``, for a saved file or a forest plot. The frame keeps the columns' names.

    Examples
    --------
    >>> import glmstats as gs
    >>> fit = gs.glm("tv_news ~ age", gs.datasets.election(), family="quasipoisson")
    >>> gs.effects(fit, per={"age": 10}).loc["age", ["measure", "comparison"]].tolist()
    ['rate ratio', 'per 10']
    """
    plan = EffectPlan.of(fit.unshrunk, per, at, variables)
    return effects_table(plan, Labels.of(fit.terms, labels), crude=crude, interval=interval, level=level)


def effects_table(plan: EffectPlan, labels: Labels, *, crude: bool, interval: str, level: float) -> Table:
    fit = plan.variables.fit
    check_choice("interval", interval, ("wald", "profile"))
    if interval == "profile":
        require(fit, "A profile interval", *PROFILE_NEEDS)
    if crude:
        require(fit, "A crude effect", ALL_ROWS, ONE_PREDICTOR)
    measure = fit.measure
    outcome = fit.terms.outcome
    scales = fit.words.effect_scales(outcome)
    frame = on_measure_scale(
        pd.concat([plan.table(scale, level, interval) for scale in scales]), measure.is_ratio
    )
    is_explained = [each.variable in plan.matched for each in plan.comparisons] * len(scales)
    footnotes = (
        [] if (frame["estimate"].notna() | np.array(is_explained, dtype=bool)).all() else [UNDETERMINED]
    )
    footnotes += plan.footnotes(labels)
    if crude:
        alone = on_measure_scale(_crude(plan, scales[0], level, interval), measure.is_ratio)
        shown = [name for name in alone if not name.endswith(("std_error", "statistic", "df", "lost"))]
        frame = frame.assign(**{f"crude_{name}": alone[name].to_numpy() for name in shown})
        penalty = "" if fit.penalty is None else " and with no penalty"
        footnotes.append(
            f"Crude effects come from a model of each predictor alone, on the same rows{penalty}."
        )
    frame = pd.concat([_described(plan.comparisons, scales, frame.index), frame], axis=1).assign(
        measure=measure.name
    )
    if any(comparison.at for comparison in plan.comparisons):
        footnotes.append(
            "A variable in an interaction has no single effect, so it is shown at stated values of the "
            f"others. Counts{' and crude effects' if crude else ''} are then those of the rows with these "
            "values."
        )
    kind = limits_name(fit) if interval == "profile" else "Wald"
    title = (
        f"{measure.plural.capitalize()} for "
        f"{fit.words.compared(labels.renamed(outcome))}{with_limits(fit, level, kind)}"
    )
    unprinted = ["variable", "at", "class", "measure", "statistic", "df"]
    ratios = []
    if measure.is_ratio:
        unprinted += ["std_error", "corrected_std_error"]
        ratios = [name for name in frame if name.endswith(("estimate", "low", "high"))]
    rows = {scale.label(each.label): (scale, each) for scale in scales for each in plan.comparisons}
    layout = Layout(
        measure=measure.name,
        ratios=tuple(ratios),
        unprinted=tuple(unprinted),
        lines={name: labels.line(each, scale) for name, (scale, each) in rows.items()},
        round_units={name: each.round_unit for name, (_, each) in rows.items() if each.round_unit != 1},
        references=tuple(name for name, (_, each) in rows.items() if each.is_reference),
    )
    return model_table(fit, frame, title, footnotes, layout=layout, shown=plan.terms)


def _described(comparisons: list[Comparison], scales: list[EffectScale], index: pd.Index) -> pd.DataFrame:
    """The columns that say what each row of the table compares."""
    rows = comparisons * len(scales)
    columns: dict[str, Any] = {
        "variable": [row.variable for row in rows],
        "comparison": [row.words for row in rows],
        "at": [describe(row.at) for row in rows],
        "n": np.array([row.n for row in rows]),
        "events": np.array([row.events for row in rows]),
    }
    if scales[0].name is not None:
        columns["class"] = [scale.name for scale in scales for _ in comparisons]
    return pd.DataFrame(columns, index)


@needs(ROWS, LIKELIHOOD)
def odds_ratios(fit: Fit, **options: Unpack[EffectOptions]) -> Table:
    """The odds ratios of a logistic model. This is ``effects``, and takes its options.

    Any other link is refused, since its coefficients are not log odds ratios.

    Examples
    --------
    >>> import glmstats as gs
    >>> table = {"treated": [0, 0, 1, 1], "ill": [1, 0, 1, 0], "n": [20, 80, 10, 90]}
    >>> ratios = gs.odds_ratios(gs.logit("ill ~ treated", table, freq_weights="n"))
    >>> ratios.loc["treated", ["events", "n", "estimate"]].astype(float).round(3).tolist()
    [10.0, 100.0, 0.444]
    """
    if has(fit, ONE_MEAN) and (family := fit.family).link != LOGIT:
        remedy = ", or refit with logit" if family.is_binomial or fit.measure.quantity == "risk" else ""
        raise InputError(
            f"Only the logit link gives odds ratios. This fit has the {family.link.name} link, and each of "
            f"its effects is a {fit.measure.name}. Use effects for those{remedy}."
        )
    return effects(fit, **options)


def on_measure_scale(frame: pd.DataFrame, is_ratio: bool) -> pd.DataFrame:
    return transform_intervals(frame, LOG.mean, LOG.slope) if is_ratio else frame


def _crude(plan: EffectPlan, scale: EffectScale, level: float, interval: str) -> pd.DataFrame:
    """Each comparison from a model of its predictor alone, on all rows or on those of its subgroup."""
    frames = [pd.DataFrame(columns=["estimate", "std_error", "low", "high", "p_value"], dtype=float)]
    position = 0
    for predictor, comparisons in plan.predictors:
        terms = [
            term
            for term in predictor.terms
            if predictor.expression or term_variables(term) == (predictor.name,)
        ]
        fitted = [*terms, *_terms_of_gaps(plan.variables, predictor)]
        for at, group in groupby(comparisons, key=lambda comparison: comparison.at):
            numbered = dict(enumerate((replace(comparison, at={}) for comparison in group), position))
            position += len(numbered)
            if terms and (alone := _alone(plan.variables, fitted, at)) is not None:
                known = {place: each for place, each in numbered.items() if _is_known(alone, each)}
                rows = [(replace(predictor, terms=tuple(terms)), list(known.values()))] if known else []
                frames.append(EffectPlan(alone, rows).table(scale, level, interval).set_axis(list(known)))
    if any(map(is_corrected, frames)):  # a model with no overdispersion is correct as it stands
        frames = [
            each if is_corrected(each) else each.join(each[_CORRECTED].add_prefix("corrected_"))
            for each in frames
        ]
    return pd.concat([frame for frame in frames if len(frame)] or frames).reindex(range(position))


def _terms_of_gaps(variables: Variables, predictor: Predictor) -> list[Term]:
    """The terms that a filled predictor and its indicator each need of the other, to keep their meaning."""
    filling = variables.fit.terms.filling
    others = set()
    for indicator, name in ({} if filling is None else filling.indicators).items():
        if name in predictor.variables:
            others.add((indicator,))
        if indicator == predictor.name:
            others.add((name,))
    return [term for term in variables.structure.terms if term_variables(term) in others]


def _alone(variables: Variables, terms: list[Term], at: Setting) -> Variables | None:
    """The fit of some terms alone, within a subgroup. None if that has no rows or no answer."""

    def within(fit: Fit) -> Fit:
        if (rows := Variables(fit).rows_at(at)) is None or not rows.any():
            raise InputError("No row has these values.")
        return refit(fit, terms=((), *terms), rows=np.flatnonzero(rows) if at else None)

    try:
        return Variables(from_each(variables.fit, within))
    except ConvergenceError, InputError:
        return None


def _is_known(variables: Variables, comparison: Comparison) -> bool:
    """Whether a fit's rows have the levels that are compared."""
    values = [*comparison.low.items(), *(comparison.high or {}).items()]
    return all(value in (variables.levels(name) or [value]) for name, value in values)


def functionals(
    variables: Variables, predictor: Predictor, comparisons: Sequence[Comparison]
) -> SparseMatrix:
    """Each comparison as a row of weights on the coefficients."""
    encoder = variables.fit.terms.encoder
    size = len(comparisons)
    terms = [term for term in predictor.terms if term in encoder.structure.columns]
    steps = np.array([[each.step] for each in comparisons])
    name = predictor.name
    is_one_column = (
        len(terms) == 1 and [each.bare for each in terms[0]] == [name] and not variables.levels(name)
    )
    if is_one_column or (predictor.expression and comparisons[0].high is None):
        if comparisons[0].high is not None:
            steps = floats([[(each.high or {})[name] - each.low[name]] for each in comparisons])
        place = (np.arange(size), encoder.structure.columns[terms[0]].repeat(size))
        rows = sparse.csr_array((steps[:, 0], place), shape=(size, len(encoder.structure.names)))
        rows.eliminate_zeros()
        return rows
    names = list(dict.fromkeys(name for term in terms for name in term_variables(term)))
    low = variables.at([{**each.at, **each.low} for each in comparisons], names)
    if comparisons[0].high is None:
        return variables.spread(encoder.derivatives(low, predictor.name), size).multiply(steps).tocsr()
    high = variables.at([{**each.at, **(each.high or {})} for each in comparisons], names)
    high_rows, low_rows = (
        variables.spread([encoder.encode_terms(side, terms)], size) for side in (high, low)
    )
    return high_rows - low_rows


def on_design(fit: Fit, shown: Sequence[Predictor], labels: Labels) -> Iterator[str]:
    """Which rows the effects compare, where the rows are in matched sets or have random intercepts."""
    if fit.terms.sets:
        yield "The odds ratios compare rows within a matched set."
    if not fit.terms.groupings:
        return
    columns = fit.sample.columns
    within = list(shown)
    for grouping in fit.terms.groupings:
        groups = group_codes(grouping, columns)
        between = [
            predictor
            for predictor in within
            if all(is_constant_within(groups, columns[name]) for name in predictor.variables)
        ]
        within = [predictor for predictor in within if predictor not in between]
        if between:
            verb, whose = ("is", "its") if len(between) == 1 else ("are", "each")
            yield (
                f"Within a group of {grouping_label(grouping)}, {_names(between, labels)} {verb} constant, "
                f"so {whose} effect compares different groups with equal random intercepts."
            )
    if within:
        same = " and ".join(map(grouping_label, fit.terms.groupings))
        which = "Each effect" if len(within) == len(shown) else f"For {_names(within, labels)}, the effect"
        yield f"{which} is within a group: it compares rows that have the same {same}."


def _names(predictors: Sequence[Predictor], labels: Labels) -> str:
    return text.joined([labels.variable(predictor.name) for predictor in predictors])


def on_gaps(comparisons: Sequence[Comparison], labels: Labels) -> Iterator[str]:
    for comparison in comparisons:
        if comparison.is_reference:
            continue
        for name in comparison.filled:
            yield (
                f"Rows with {labels.variable(name)} missing are compared with those at "
                f"{comparison.sides[1]}, which is where the gaps were filled."
            )


def on_proportional_odds(fit: Fit, shown: Sequence[Predictor]) -> Iterator[str]:
    """Each term's own test can fail where that of all terms, which the fit notes, does not."""
    if fit.optimum.assumption_tests is None:
        return
    if any(note.code == notes.odds_not_proportional.code for note in fit.findings):
        return
    terms = {term_label(term) for predictor in shown for term in predictor.terms}
    for term, p_value in not_proportional(fit.optimum).items():
        if term in terms:
            yield (
                f"The odds may not be proportional for {term} ({text.p_phrase(p_value)} by its own score "
                "test), so each of its odds ratios is an average over the cuts of the outcome."
            )
