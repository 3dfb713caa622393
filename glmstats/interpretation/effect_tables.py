"""Odds ratios and other effects, as a table to publish."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from glmstats.arrays import Vector, floats
from glmstats.design.formula import term_variables
from glmstats.design.matrix import Design
from glmstats.design.parts import Sparse
from glmstats.engine.threads import serial_blas
from glmstats.errors import ConvergenceError, InputError, check_choice
from glmstats.families.links import LOG, LOGIT
from glmstats.families.registry import Measure, effect_measure
from glmstats.inference.contrasts import UNDETERMINED
from glmstats.inference.profiles import limits_name, profile_limits
from glmstats.inference.settings import Variables, describe
from glmstats.interpretation.comparisons import Comparison, Planner, Subject, functionals
from glmstats.models.classes.fit import ClassFit, require_either
from glmstats.models.estimates import Linear
from glmstats.models.estimation import refit
from glmstats.models.fit import Fit
from glmstats.models.requirements import require_fit
from glmstats.tables import Table, through


class Reading(NamedTuple):
    """One linear predictor to report on: what it is of, its class, and its weights on the model's own."""

    outcome: str
    name: Any = None
    contrast: Vector | None = None

    def label(self, row: str) -> str:
        return row if self.name is None else f"{self.name}: {row}"


def readings_of(fit: Fit | ClassFit) -> list[Reading]:
    if not isinstance(fit, ClassFit):
        return [Reading(fit.outcome.describe())]
    axes, label = np.eye(fit.stack.predictors), fit.outcome.label
    if fit.is_ordinal:
        return [Reading(f"a higher {label}", None, -axes[0])]
    return [
        Reading(f"{label} = {each} rather than {fit.classes[0]}", each, axis)
        for each, axis in zip(fit.classes[1:], axes, strict=True)
    ]


def measure_of(fit: Fit | ClassFit) -> Measure:
    if not isinstance(fit, ClassFit):
        return effect_measure(fit.family)
    return Measure("odds ratio" if fit.is_ordinal else "relative-risk ratio", "odds", is_ratio=True)


@dataclass(frozen=True)
class Plan:
    """The comparisons for each subject."""

    variables: Variables
    subjects: Sequence[tuple[Subject, list[Comparison]]]

    @classmethod
    def of(
        cls, fit: Fit | ClassFit, per: Any, at: Any, names: Iterable[str] | None, rounded_units: bool = False
    ) -> Plan:
        variables = Variables(require_either(fit))
        planner = Planner(variables, per, at, rounded_units)
        chosen = planner.subjects
        if names is not None:
            wanted = [names] if isinstance(names, str) else list(names)
            variables.check(name for name in wanted if name not in [each.name for each in chosen])
            chosen = [
                s for s in chosen if {s.name, *(s.expression.variables if s.expression else ())} & set(wanted)
            ]
        return cls(variables, [(subject, planner.comparisons(subject)) for subject in chosen])

    @property
    def comparisons(self) -> list[Comparison]:
        return [each for _, own in self.subjects for each in own]

    def estimate(self, level: float, interval: str = "wald", contrast: Vector | None = None) -> pd.DataFrame:
        """Each comparison on the link scale. A reference is exactly 0, with no error.

        In a model of many classes, ``contrast`` combines its linear predictors.
        """
        from scipy import sparse

        fit, comparisons = self.variables.fit, self.comparisons
        pieces = [functionals(self.variables, subject, own) for subject, own in self.subjects]
        rows = sparse.vstack([sparse.csr_array((0, len(fit.encoder.structure.names))), *pieces], format="csr")
        if isinstance(fit, ClassFit):
            contrasts = np.tile(floats(contrast), (len(comparisons), 1))  # type: ignore[arg-type]
            rows = fit.stack.functionals(Design(len(comparisons), (Sparse(rows),)), contrasts).sparse()
        estimate, error = fit.linear(Design(len(comparisons), (Sparse(rows),)), flat=fit.flat_for_effects)
        is_reference = np.array([each.is_reference for each in comparisons], dtype=bool)
        left_out = [
            all(term in fit.redundant for term in subject.terms)
            for subject, own in self.subjects
            for _ in own
        ]
        unknown = np.array(left_out, dtype=bool) & ~is_reference
        if fit.limits is not None:  # what aliasing leaves open has no profile either
            unknown |= np.isnan(estimate) & (abs(rows @ fit.flat_for_effects).sum(axis=1) > 0)
        estimate[unknown] = np.nan
        error[unknown | (abs(rows).sum(axis=1) == 0)] = np.nan
        frame = fit.inference(Linear(estimate, error), level, [each.label for each in comparisons])
        if interval == "profile":
            frame = frame.assign(
                **profile_limits(
                    require_fit(fit), rows.multiply(~unknown[:, None]).tocsr(), estimate, error, level
                )
            )
        return frame


@serial_blas()
def effects(
    fit: Fit | ClassFit,
    *,
    per: float | str | Mapping[str, float | str] | None = None,
    at: Mapping[str, Any] | None = None,
    crude: bool = False,
    interval: Literal["wald", "profile"] = "wald",
    level: float = 0.95,
    variables: Iterable[str] | None = None,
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
        ``"auto"`` takes a power of ten for a number whose spread is far from 1.
    at
        The stated values, by name. For a curve the first is the reference. The default is percentiles.
    crude
        Add each predictor's effect in a model of its own, fitted to the same rows.
    interval
        Wald or profile-likelihood limits. The p-values are Wald's either way.
    variables
        The predictors to show; by default all.

    Examples
    --------
    >>> import glmstats as gs
    >>> fit = gs.glm("tv_news ~ age", gs.datasets.election(), family="quasipoisson")
    >>> gs.effects(fit, per={"age": 10}).loc["age", ["measure", "comparison"]].tolist()
    ['rate ratio', 'per 10']
    """
    check_choice("interval", interval, ("wald", "profile"))
    plan, measure, readings = Plan.of(fit, per, at, variables), measure_of(fit), readings_of(fit)
    frames = [plan.estimate(level, interval, each.contrast).rename(index=each.label) for each in readings]
    frame = on_measure_scale(pd.concat(frames), measure.is_ratio)
    notes = [UNDETERMINED] * bool(frame["estimate"].isna().any())
    if crude:
        alone = on_measure_scale(_crude(plan, level, interval), measure.is_ratio)
        shown = [name for name in alone if not name.endswith(("std_error", "statistic"))]
        frame = frame.assign(**{f"crude_{name}": alone[name].to_numpy() for name in shown})
        notes.append("Crude effects come from a model of each predictor alone, on the same rows.")
    comparisons = plan.comparisons * len(readings)
    described: dict[str, Any] = {
        "variable": [each.variable for each in comparisons],
        "comparison": [each.words for each in comparisons],
        "at": [describe(each.at) for each in comparisons],
        "n": np.array([each.n for each in comparisons]),
        "events": np.array([each.events for each in comparisons]),
    }
    if readings[0].name is not None:
        described["class"] = [each.name for each in readings for _ in plan.comparisons]
    frame = pd.concat([pd.DataFrame(described, frame.index), frame], axis=1).assign(measure=measure.name)
    if any(each.at for each in comparisons):
        notes.append(
            "A variable in an interaction has no single effect, so it is shown at stated values of "
            "the others."
        )
    kind = limits_name(require_fit(fit)) if interval == "profile" else "Wald"
    subject = readings[0].outcome
    if isinstance(fit, ClassFit) and not fit.is_ordinal:
        subject = f"each class of {fit.outcome.label} against {fit.classes[0]}"
    title = f"{measure.plural.capitalize()} for {subject}{fit.with_limits_of(level, kind)}"
    ratios = [name for name in frame if name.endswith(("estimate", "low", "high")) and measure.is_ratio]
    unprinted = (
        "variable",
        "at",
        "class",
        "measure",
        "statistic",
        *(("std_error", "corrected_std_error") * measure.is_ratio),
    )
    return fit.annotated(
        frame, title, level, *notes, measure=measure.name, ratios=tuple(ratios), unprinted=unprinted
    )


def odds_ratios(fit: Fit | ClassFit, **options: Any) -> Table:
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
    if not isinstance(fit, ClassFit) and (family := require_fit(fit).family).link != LOGIT:
        raise InputError(
            f"Only the logit link gives odds ratios. This fit has the {family.link.name} link, and "
            f"each of its "
            f"effects is a {effect_measure(family).name}. Use effects for those, or refit with logit."
        )
    return effects(fit, **options)


def on_measure_scale(frame: pd.DataFrame, is_ratio: bool) -> pd.DataFrame:
    return through(frame, LOG.mean, LOG.slope) if is_ratio else frame


def _crude(plan: Plan, level: float, interval: str) -> pd.DataFrame:
    fit, frames = require_fit(plan.variables.fit), []
    if not fit.holds_all_rows:
        raise InputError("Crude effects need all the rows. Fit each predictor alone to the Dask frame.")
    for subject, comparisons in plan.subjects:
        own = [
            term for term in subject.terms if subject.expression or term_variables(term) == (subject.name,)
        ]
        overall = [replace(each, at={}) for each in comparisons]
        frame = pd.DataFrame(np.nan, range(len(overall)), ["estimate", "std_error", "low", "high", "p_value"])
        try:
            if own:
                alone = Variables(refit(fit, terms=((), *own)))
                frame = Plan(alone, [(replace(subject, terms=tuple(own)), overall)]).estimate(level, interval)
        except ConvergenceError:
            pass
        frames.append(frame)
    empty = pd.DataFrame(columns=["estimate", "std_error", "low", "high"], dtype=float)
    return pd.concat(frames, ignore_index=True) if frames else empty
