"""Puts what a fit found into words: separation, aliasing, edges, overdispersion, dropped rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from glmstats import text
from glmstats.arrays import Mask, count, total
from glmstats.design.formula import term_label
from glmstats.design.levels import as_categories, look_alikes, spells_numbers
from glmstats.engine.solve import Solution
from glmstats.errors import listing
from glmstats.families.registry import allows_firth
from glmstats.models.dispersion import Overdispersion
from glmstats.models.estimates import Estimates
from glmstats.models.model import Model
from glmstats.models.sample import RowAccount, Sample

#: With fewer clusters than this, sandwich errors are known to be too small.
_FEW_CLUSTERS = 30


class Totals(NamedTuple):
    """Counts over all the rows used."""

    events: float
    weight: float
    separated: int
    clusters: int | None

    @classmethod
    def of(cls, sample: Sample, separated: Mask | None) -> Totals:
        clusters = None if sample.groups is None else int(sample.groups.max()) + 1
        apart = 0 if separated is None else int(separated.sum())
        return cls(total(sample.y, sample.weights), count(sample.y, sample.weights), apart, clusters)


@dataclass(frozen=True)
class Findings:
    model: Model
    sample: Sample
    solution: Solution
    overdispersion: Overdispersion | None
    lone_rows: int
    totals: Totals


def facts(found: Findings) -> Iterator[list[str]]:
    """Labelled lines for the head of a summary."""
    model, sample = found.model, found.sample
    offsets = [term.label for term in model.offset_terms]
    offsets += [
        f"{option} {name or 'from an array'}"
        for option, name in model.row_options.items()
        if option in ("offset", "exposure")
    ]
    if offsets:
        yield ["Offset", ", ".join(offsets)]
    rows = rows_used(model, sample)
    if model.family.is_binomial:
        rows += f", with {text.counted(round(found.totals.events, 6), 'event')}"
        if sample.variance_weights is not None:
            rows += f" in {text.counted(round(found.totals.weight, 6), 'trial')}"
    yield ["Rows", rows]
    steps = text.counted(len(found.solution.history) - 1, "iteration")
    is_descent = found.solution.distance is not None
    is_direct = model.family.is_least_squares and model.penalty is None and not is_descent
    how = "by one direct solve" if is_direct else f"after {steps}" + " of gradient descent" * is_descent
    yield ["Status", f"{model.status}, {how}"]
    yield from error_facts(model, found.totals, "z" if np.isinf(model.df_inference) else "t")
    if model.family.estimates_scale:
        yield ["Scale", text.number(model.scale, 4)]
    for name, value in model.family.parameters.items():
        yield [name.capitalize(), text.number(value, 4)]
    if (test := found.overdispersion) is not None:
        yield [
            "Dispersion",
            f"{text.number(test.dispersion)} (test of overdispersion: {text.p_phrase(test.p_value)})",
        ]


def rows_used(model: Estimates, sample: Sample) -> str:
    account = sample.account
    rows = f"{account.used:,} used" + f" of {account.given:,}" * (account.used < account.given)
    return rows + f", standing for {text.counted(model.nobs, 'observation')}" * (
        sample.frequencies is not None
    )


def error_facts(model: Estimates, totals: Totals, tests: str) -> Iterator[list[str]]:
    """The line on the standard errors, or on the penalty that rules them out."""
    if (penalty := model.penalty) is not None:
        used = f"{np.count_nonzero(model.finite_params):,} of {model.basis.width:,} coefficients are not zero"
        yield ["Penalty", f"alpha {penalty.alpha:.4g}, l1_ratio {penalty.l1_ratio:g}; {used}"]
    elif model.covariance is not None:
        errors = model.cov_type if model.is_robust else "model-based"
        if totals.clusters is not None:
            errors = f"clustered in {totals.clusters:,} groups"
        yield ["Errors", f"{errors}, with {tests} tests"]


PENALISED = (
    "Penalised: the coefficients are shrunk towards zero on purpose, so they have no standard errors, "
    "limits or p-values."
)


def _stopped(distance: float) -> str:
    where = (
        "and there is no maximum to reach, because the predictors separate the outcome"
        if np.isinf(distance)
        else f"{text.number(distance)} standard errors short of the maximum"
    )
    return (
        f"Stopped: gradient descent ended {'early, ' * np.isinf(distance).item()}{where}. The "
        f"coefficients depend "
        "on where it stopped, so they have no errors or p-values. Let it run longer, or refit with "
        'solver="auto".'
    )


def notes(found: Findings) -> Iterator[str]:
    """What must be said wherever the estimates are shown."""
    model, solution = found.model, found.solution
    if model.penalty is not None:
        yield PENALISED
    if solution.status == "stopped" and solution.distance is not None:
        yield _stopped(solution.distance)
    if solution.separated is not None:
        yield _separation(found)
    if solution.held is not None:
        ends = " or ".join(map(text.plain, np.unique(found.sample.y[solution.held])))
        yield (
            f"Boundary: the best fit gives {text.counted(int(solution.held.sum()), 'row')} a mean of exactly "
            f"{ends}, the edge of what the {model.family.link.name} link allows. The estimates are "
            f"exact, but "
            "Wald errors take that edge as known and are too small. Use profile limits, or the default link."
        )
    if model.theta == np.inf:
        yield "Theta is infinite: the counts vary no more than Poisson counts, so this is the Poisson fit."
    yield from aliasing(model)
    if found.overdispersion is not None and found.overdispersion.is_found:
        yield _overdispersion(model, found.overdispersion)
    if (
        model.df_resid <= 0
        and model.covariance is not None
        and (model.family.estimates_scale or model.is_robust)
    ):
        yield "The model has as many coefficients as rows, so nothing is left to estimate its errors from."
    if found.lone_rows:
        yield (
            f"{model.cov_type} cannot judge the variance of a row that fixes a coefficient by itself, so the "
            f"model's own variance stands in for {text.counted(found.lone_rows, 'such row')}."
        )
    yield from few_clusters(found.totals)


def aliasing(model: Estimates) -> Iterator[str]:
    if len(columns := model.aliased_columns()):
        yield (
            f"Aliased: earlier columns determine "
            f"{listing(model.encoder.structure.names[columns])}, or no row "
            "has that combination, so there is no estimate. The others are those of the model without."
        )


def few_clusters(totals: Totals) -> Iterator[str]:
    if totals.clusters is not None and totals.clusters < _FEW_CLUSTERS:
        yield f"With only {totals.clusters} clusters, cluster errors tend to be too small."


def diverging(model: Estimates, names: Any) -> str:
    """Which coefficients have no finite estimate."""
    estimate = model.estimates
    places = np.setdiff1d(np.flatnonzero(~np.isfinite(estimate)), model.aliased)
    signs = [f"{names[i]} ({'sign open' if np.isnan(estimate[i]) else f'{estimate[i]:+}'})" for i in places]
    others = "The other estimates are their exact limits. " * bool(np.isfinite(estimate).any())
    return f"There is no finite estimate for {listing(signs)}. {others}"


def _separation(found: Findings) -> str:
    model, separated = found.model, found.solution.separated
    assert separated is not None
    structure, params = model.encoder.structure, model.params
    diverges = ~np.isfinite(params.to_numpy())
    diverges[model.aliased] = False
    terms = [term for term, columns in structure.columns.items() if diverges[columns].any()]
    levels = list(_separated_levels(found, {name for term in terms for f in term for name in f.variables}))
    where = f", including all with {listing(levels)}" if levels else ""
    remedy = 'refit with Firth\'s method (method="firth")'
    if not allows_firth(model.family):
        remedy = "merge or drop those levels, or use Firth's method with a logistic or Poisson model"
    return (
        f"Separation: {listing([term_label(term) for term in terms if term] or ['the intercept'])} "
        f"can predict "
        f"the outcome perfectly in {found.totals.separated:,} of {found.sample.account.used:,} rows{where}. "
        f"{diverging(model, structure.names)}For finite estimates, {remedy}."
    )


def _separated_levels(found: Findings, variables: set[str]) -> Iterator[str]:
    separated, columns = found.solution.separated, found.sample.columns
    assert separated is not None
    for factor in found.model.encoder.structure.factors:
        name = factor.expression.bare
        if factor.levels is not None and name in variables and not separated.all():
            column = as_categories(columns[name], columns.kinds.get(name, "float"), name)
            rest = np.bincount(column.codes[~separated], minlength=len(column.levels))
            for code in np.unique(column.codes[separated]):
                if rest[code] == 0:
                    yield f"{name} = {column.levels[code]}"


def _overdispersion(model: Model, test: Overdispersion) -> str:
    finding = (
        f"Overdispersion: the outcome varies {text.number(test.dispersion)} times as much as the "
        f"{model.family.name} family assumes ({text.p_phrase(test.p_value)})"
    )
    if model.is_robust:
        return f"{finding}. The {model.cov_type} errors allow for it."
    others = "quasibinomial" if model.family.is_binomial else "quasipoisson or negative_binomial"
    return (
        f"{finding}, so its errors and p-values are too small. The corrected errors are "
        f"{text.number(test.dispersion**0.5)} times as large; use those, or refit with the {others} family."
    )


def row_notes(model: Estimates, account: RowAccount) -> Iterator[str]:
    """What became of the rows, and what looks odd in the predictors."""
    if account.missing:
        by_column = listing(f"{name}: {rows:,}" for name, rows in account.missing_by_column.items())
        yield f"Dropped {text.counted(account.missing, 'row')} with a missing value ({by_column})."
    if account.weightless:
        yield f"Left out {text.counted(account.weightless, 'row')} with no weight, trials or exposure."
    for factor in model.encoder.structure.factors:
        label, levels = factor.expression.label, factor.levels
        if levels is None:
            continue
        if alike := look_alikes(levels):
            groups = listing(" and ".join(map(repr, group)) for group in alike)
            yield (
                f"Levels of {label} that differ only in letter case or spaces are kept apart: {groups}. "
                "If they mean the same, make them the same."
            )
        if len(levels) == 1:
            yield (
                f"{label} has the one level {levels[0]!r} in the rows used, so it has no effect to estimate."
            )
        elif factor.expression.coding is None and spells_numbers(levels):
            yield f"{label} holds numbers as text, and is treated as a factor with {len(levels):,} levels."


def input_notes(found: Findings) -> Iterator[str]:
    """The notes on the rows, and on an outcome that does not suit its family."""
    model, sample = found.model, found.sample
    yield from row_notes(model, sample.account)
    if (
        model.family.is_count
        and not model.family.quasi
        and sample.variance_weights is None
        and (sample.y % 1).any()
    ):
        yield (
            f"{model.outcome.label} is not always a whole number. The estimates hold, but the errors assume "
            "counts: give the exposure, or use the quasipoisson family."
        )
