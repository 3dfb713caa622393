"""The labelled lines at the head of a fit's summary."""

from collections.abc import Iterator

import numpy as np

from glmstats.core import text
from glmstats.core.arrays import count, int_if_whole
from glmstats.core.errors import listing
from glmstats.models.kinds.additive import Additive
from glmstats.models.kinds.base import Optimum
from glmstats.models.kinds.mixed import Mixed
from glmstats.models.kinds.ordinal import ALL_TERMS, FAILS, not_proportional
from glmstats.models.parts import Parts
from glmstats.models.rows.sample import Sample

type Line = tuple[str, str]


def of_model(model: Parts) -> Iterator[Line]:
    if (rule := model.words.rule) is None:
        yield "Models", model.modelled
    else:
        yield from (("Predicts", model.modelled), ("Rule", rule))
    offsets = [offset.label for offset in model.terms.offsets]
    offsets += [f"{option} {name or 'from an array'}" for option, name in model.terms.offset_options.items()]
    if offsets:
        yield "Offset", text.separated(offsets)


def observed(sample: Sample, optimum: Optimum) -> tuple[float, float]:
    """The individuals and the events in all rows used, of which a streamed fit holds only a sample."""
    if optimum.pilot is not None:
        return round(optimum.totals.size, 6), round(optimum.totals.events, 6)
    return round(count(sample.y, sample.sizes), 6), round(float(sample.events.sum()), 6)


def of_rows(model: Parts, sample: Sample, optimum: Optimum) -> Iterator[Line]:
    account = sample.account
    family = model.likelihood.glm_family
    rows = (
        f"{account.used:,} used"
        if account.used == account.given
        else f"{account.used:,} used of {account.given:,}"
    )
    if sample.frequencies is not None:
        repeats = float(sample.frequencies.sum()) if optimum.pilot is None else model.nobs
        rows += f", standing for {text.counted(repeats, 'observation')}"
    if family is not None and family.is_binomial and not sample.is_fractional:
        size, events = observed(sample, optimum)
        rows += f", with {text.counted(events, 'event')}"
        if sample.variance_weights is not None:
            rows += f" in {text.counted(size, 'trial')}"
    yield "Rows", rows


def of_optimum(model: Parts, optimum: Optimum, deviance: float, aic: float) -> Iterator[Line]:
    family = model.likelihood.glm_family
    solution = optimum.solution
    totals = optimum.totals
    how = f"after {text.counted(len(solution.history) - 1, 'iteration')}"
    if solution.descent is not None:
        how += " of gradient descent"
    elif family is not None and family.is_least_squares and model.penalty is None:
        how = "by one direct solve"
    yield "Status", f"{model.status}, {how}"
    yield from _of_errors(model)
    yield from _of_kind(optimum)
    is_linear = family is not None and family.is_least_squares and not model.terms.groupings
    if is_linear and totals.null_deviance and np.ptp(optimum.sample.y):
        yield "R²", text.number(1 - deviance / totals.null_deviance, 4)
    residual_df = (
        "" if family is None else f" on {text.count(int_if_whole(optimum.df_resid))} degrees of freedom"
    )
    yield "Deviance", text.number(deviance, 5) + residual_df
    yield "Null deviance", text.number(totals.null_deviance, 5)
    if np.isfinite(aic):
        yield "AIC", text.number(aic, 5)


def _of_kind(optimum: Optimum) -> Iterator[Line]:
    """The lines that only some kinds of model have."""
    likelihood = optimum.likelihood
    if isinstance(likelihood, Mixed) and likelihood.fitted is not None:
        yield "Groups by", likelihood.fitted.method
    if likelihood.estimates_scale:
        yield "Scale", text.number(optimum.scale, 4)
    if likelihood.glm_family is not None:
        for name, value in likelihood.glm_family.parameters.items():
            yield name.capitalize(), text.number(value, 4)
    if (test := optimum.overdispersion) is not None:
        yield (
            "Dispersion",
            f"{text.number(test.dispersion)} (test of overdispersion: {text.p_phrase(test.p_value)})",
        )
    if isinstance(likelihood, Additive) and (likelihood.shrunk_terms or likelihood.is_refined):
        yield "Effective df", text.number(optimum.solution.effective_rank)
    if (tests := optimum.assumption_tests) is not None and np.isfinite(p_value := tests[ALL_TERMS].p_value):
        failing = [] if p_value < FAILS else list(not_proportional(optimum))
        but = f", but its own test fails for {listing(failing, 3)}" if failing else ""
        yield "Proportional odds", f"score test: {text.p_phrase(p_value)}{but}"


def _of_errors(model: Parts) -> Iterator[Line]:
    """The line on the standard errors, or on the penalty that rules them out."""
    coefs = model.coefs
    if (penalty := model.penalty) is not None:
        used = f"{np.count_nonzero(coefs.finite):,} of {coefs.basis.width:,} coefficients are not zero"
        yield "Penalty", f"alpha {penalty.alpha:.4g}, l1_ratio {penalty.l1_ratio:g}; {used}"
    elif (covariance := coefs.covariance) is not None:
        yield "Errors", f"{covariance.method}, with {covariance.tests}"


def of_accuracy(accuracy: float) -> Line:
    return "Accuracy", f"{text.chance(accuracy)} on the rows used"
