"""The labelled lines at the head of a fit's summary."""

from collections.abc import Iterator

import numpy as np

from glmstats.core import text
from glmstats.core.arrays import count, int_if_whole
from glmstats.models.kinds.base import Optimum
from glmstats.models.parts import Parts
from glmstats.models.rows.sample import Sample

type Line = tuple[str, str]


def of_model(model: Parts) -> Iterator[Line]:
    if (rule := model.likelihood.rule) is None:
        yield "Models", model.modelled
    else:
        yield from (("Predicts", model.modelled), ("Rule", rule))
    offsets = [offset.label for offset in model.terms.offsets]
    offsets += [f"{option} {name or 'from an array'}" for option, name in model.terms.offset_options.items()]
    if offsets:
        yield "Offset", ", ".join(offsets)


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
    if family is not None and family.is_binomial:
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
    if solution.distance is not None:
        how += " of gradient descent"
    elif family is not None and family.is_least_squares and model.penalty is None:
        how = "by one direct solve"
    yield "Status", f"{model.status}, {how}"
    yield from _of_errors(model)
    yield from model.likelihood.facts(optimum)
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
