"""What a fit of any kind finds in its estimates and in its input."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from glmstats.core import notes
from glmstats.core.arrays import Matrix, Vector, evenly_spaced, floats, mean
from glmstats.core.notes import Note
from glmstats.design.formula.levels import look_alikes, spells_numbers
from glmstats.design.formula.parsing import term_label
from glmstats.models.kind_findings import of_kind
from glmstats.models.kinds.base import Optimum
from glmstats.models.parts import Parts
from glmstats.models.rows.sample import Sample

#: At most so many rows and slopes are examined.
_MOST_ROWS = 20_000
_MOST_SLOPES = 30
#: An error that is too small by this factor makes 95% limits hold 91% of the time.
_MATTERS_FROM = 1.15
#: The chance of finding unequal variances where they are equal.
_FALSE_ALARMS = 0.005


def of_estimates(model: Parts, optimum: Optimum, *, can_impute: bool) -> Iterator[Note]:
    """What must be said wherever the estimates are shown."""
    solution = optimum.solution
    coefs = model.coefs
    if not model.likelihood.is_maximised:
        return
    if model.penalty is not None:
        yield notes.penalised()
    if solution.status == "stopped" and solution.descent is not None:
        distance = solution.descent.distance
        yield notes.stopped(distance=distance if np.isfinite(distance) else None)
    yield from of_kind(optimum, coefs)
    yield from _aliasing(model)
    if (filling := model.terms.filling) is not None and filling.gappy:
        yield notes.filled(
            values={name: filling.values[name] for name in filling.gappy}, can_impute=can_impute
        )
    if model.terms.has_sampling_weights:
        yield notes.sampling_weights() if optimum.sample.strata is None else notes.survey()
    if (
        (test := optimum.overdispersion) is not None
        and test.is_found
        and (family := model.likelihood.glm_family)
    ):
        yield notes.overdispersion(
            dispersion=test.dispersion,
            p_value=test.p_value,
            family=family.name,
            robust_errors=model.variance.name if model.variance.is_robust else None,
            has_groups=bool(model.terms.groupings),
        )
    if coefs.covariance is None:
        return
    if optimum.df_resid <= 0 and (model.likelihood.estimates_scale or model.variance.is_robust):
        yield notes.no_residual_df()
    yield from _unequal_variances(model, optimum)
    yield from coefs.covariance.notes
    if coefs.covariance.may_be_negative:
        blank = np.setdiff1d(
            np.flatnonzero(np.isfinite(coefs.values) & np.isnan(coefs.std_errors)), coefs.absorbed
        )
        if len(blank):
            yield notes.negative_variance(coefficients=model.likelihood.names(model.terms)[blank].tolist())
    if len(unsupported := np.setdiff1d(coefs.on_one_cluster, coefs.absorbed)):
        yield notes.one_cluster(coefficients=model.likelihood.names(model.terms)[unsupported].tolist())


def _unequal_variances(model: Parts, optimum: Optimum) -> Iterator[Note]:
    family = model.likelihood.glm_family
    if family is None or not family.is_least_squares or model.variance.is_robust or model.terms.groupings:
        return
    with np.errstate(all="ignore"):
        factor = understated_error(optimum)
    if factor is not None:
        yield notes.unequal_variances(factor=factor)


def _aliasing(model: Parts) -> Iterator[Note]:
    structure = model.terms.structure
    coefs = model.coefs
    if len(coefs.aliased) == 0:
        return
    places = model.likelihood.stack(len(structure.names)).places
    aliased = np.setdiff1d(coefs.aliased, model.likelihood.cancelled(coefs))
    if len(columns := structure.names[np.isin(places, aliased).all(axis=0)]):
        yield notes.aliased(columns=columns.tolist())
    is_absorbed = np.isin(places[0], coefs.absorbed)
    if terms := [
        term_label(term) for term, columns in structure.columns.items() if is_absorbed[columns].any()
    ]:
        yield notes.absorbed(terms=terms)


def of_stream(held: Sample) -> Note:
    return notes.streamed(rows=held.account.used, held=len(held.y))


def of_input(model: Parts, sample: Sample, *, can_impute: bool) -> Iterator[Note]:
    """What became of the rows, and what looks odd in the predictors and the outcome."""
    account = sample.account
    if account.outside:
        yield notes.outside_subset(rows=account.outside)
    if account.missing:
        yield notes.dropped_rows(rows=account.missing, by_column=dict(account.missing_by_column))
    family = model.likelihood.glm_family
    if account.unlike_outcomes is not None and family is not None:
        dropped, kept = account.unlike_outcomes
        yield notes.dropped_rows_differ(
            dropped=dropped, kept=kept, is_share=family.is_binomial, can_impute=can_impute
        )
    if account.weightless:
        yield notes.weightless_rows(rows=account.weightless)
    for factor in model.terms.structure.factors:
        label = factor.expression.label
        levels = factor.levels
        if levels is None:
            continue
        if alike := look_alikes(levels):
            yield notes.look_alike_levels(factor=label, groups=alike)
        if len(levels) == 1:
            yield notes.one_level(factor=label, level=levels[0])
        elif factor.expression.coding is None and spells_numbers(levels):
            yield notes.numbers_as_text(factor=label, levels=len(levels))
    assumes_counts = family is not None and family.is_count and not (family.quasi or model.variance.is_robust)
    if assumes_counts and model.coefs.covariance and sample.variance_weights is None and (sample.y % 1).any():
        yield notes.not_counts(outcome=model.terms.outcome.label)


def understated_error(optimum: Optimum) -> float | None:
    """The largest factor by which a slope's robust error clearly exceeds its usual one, if any does.

    That happens where the rows that weigh most on a slope have the largest residuals.
    """
    sample = optimum.sample
    solution = optimum.solution
    rows = np.arange(len(sample.y))[evenly_spaced(len(sample.y), _MOST_ROWS)]
    repeats = sample.or_ones(sample.frequencies)[rows]
    precisions = sample.or_ones(sample.variance_weights)[rows]
    squares = precisions * (sample.y[rows] - solution.eta[rows]) ** 2
    slopes = optimum.inverse[int(optimum.terms.structure.has_intercept) :][:_MOST_SLOPES]
    if len(slopes) == 0 or not squares.any():
        return None
    influences = precisions**0.5 * solution.basis.apply(sample.design.rows(rows)).times_each(slopes)
    weighed = influences**2 @ (repeats * squares) / (influences**2 @ repeats)
    factors = np.sqrt(weighed / mean(squares, repeats))
    z = np.fmax(abs(_trend(squares, influences, repeats)), _trend(squares, influences**2, repeats))
    is_clear = (3 * len(z) * special.ndtr(-z) < _FALSE_ALARMS) & (factors > _MATTERS_FROM)
    return float(factors[is_clear].max()) if is_clear.any() else None


def _trend(squares: Vector, scores: Matrix, repeats: Vector) -> Vector:
    """For each row of scores, the z of its correlation with the squares' ranks, which resist outliers."""
    _, places = np.unique(squares.astype(np.float32), return_inverse=True)
    sizes = np.bincount(places, repeats)
    ranks = (np.cumsum(sizes) - sizes / 2)[places] / repeats.sum() - 0.5
    centred = scores - np.average(scores, axis=1, weights=repeats)[:, None]
    return floats(centred @ (repeats * ranks) / np.sqrt(centred**2 @ repeats * mean(ranks**2, repeats)))
