"""Comparing fits of the same rows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from glmstats.arrays import Vector, floats
from glmstats.engine import passes
from glmstats.engine.problem import Problem
from glmstats.engine.solve import solve
from glmstats.engine.threads import serial_blas
from glmstats.errors import InputError
from glmstats.families.discrete import NegativeBinomial, Poisson
from glmstats.families.registry import find_family
from glmstats.models.classes.fit import ClassFit, require_either
from glmstats.models.fit import Fit
from glmstats.models.requirements import check_maximum
from glmstats.tables import Table, Test

#: One model lies within another if the larger reproduces its predictor to this share of its square.
_REPRODUCED = 1e-14


@serial_blas()
def compare(*fits: Fit | ClassFit) -> Table:
    """Compare fits by AIC and BIC, and test each against the one before it where they are nested.

    The test is the likelihood ratio: the fall in deviance over the larger model's scale, against
    chi-square. Nesting is found from the columns, not the formulas. Fits must share their rows,
    outcome and weights.

    Examples
    --------
    >>> import glmstats as gs
    >>> voters = gs.datasets.election()
    >>> table = gs.compare(gs.logit("vote ~ age", voters), gs.logit("vote ~ age + party", voters))
    >>> int(table["df"].iloc[1]), bool(table["p_value"].iloc[1] < 0.001)
    (2, True)
    """
    if len(fits) < 2:
        raise InputError("compare needs at least two fits, as in compare(small, large).")
    fits = tuple(require_either(fit).as_estimated for fit in fits)
    for number, fit in enumerate(fits, 1):
        check_maximum(fit, "Comparisons by likelihood", refits=True)
        _check_same_rows(fits[0], fit, number)
    tests = [Test.unavailable(""), *map(_likelihood_ratio, fits, fits[1:])]
    frame = pd.DataFrame(
        {
            "formula": [fit.formula for fit in fits],
            "family": [
                fit.family.name + ("" if isinstance(fit, ClassFit) else f", {fit.family.link.name}")
                for fit in fits
            ],
            **{
                name: [getattr(fit, name) for fit in fits]
                for name in ("parameters", "deviance", "llf", "aic", "bic")
            },
            **{
                name: [getattr(test, name) for test in tests]
                for name in ("statistic", "df", "p_value", "note")
            },
        },
        index=pd.RangeIndex(1, len(fits) + 1, name="model"),
    )
    notes = [f"Model {number}. {note}" for number, fit in enumerate(fits, 1) for note in fit.notes]
    return Table.of(frame, f"Models for {fits[0].outcome.describe()}", notes)


def _same(first: Vector | None, second: Vector | None) -> bool:
    return bool(np.all((1.0 if first is None else first) == (1.0 if second is None else second)))


def _outcomes(fit: Fit | ClassFit) -> Vector:
    """The outcome as numbers that do not depend on the order of the classes."""
    if not isinstance(fit, ClassFit):
        return fit.sample.y
    return floats(np.argsort(np.argsort(list(map(str, fit.classes))))[fit.problem.y])


def _check_same_rows(first: Fit | ClassFit, other: Fit | ClassFit, number: int) -> None:
    ours, theirs = first.sample, other.sample
    subject = f"Models 1 and {number}"
    labels = [pd.Index(sample.columns.labels) for sample in (ours, theirs)]
    if len(ours.y) != len(theirs.y):
        raise InputError(
            f"{subject} were fitted to different rows ({len(ours.y):,} and {len(theirs.y):,}), so their "
            f"likelihoods "
            "cannot be compared. Drop the rows with a missing value in any of their columns first, and "
            "refit both."
        )
    shared = [name for name in first.encoder.structure.holding if name in other.encoder.structure.holding]
    same_rows = labels[0].equals(labels[1]) or (
        shared and ours.columns.to_frame(shared).set_axis(labels[1]).equals(theirs.columns.to_frame(shared))
    )
    if not same_rows:
        raise InputError(
            f"{subject} were fitted to different rows, or in another order. Fit both to one frame."
        )
    if not (
        _same(_outcomes(first), _outcomes(other))
        and _same(ours.weights, theirs.weights)
        and first.nobs == other.nobs
    ):
        raise InputError(
            f"{subject} differ in the outcome or the weights of their rows, so their likelihoods cannot be "
            "compared. Fit both to the same rows, with the same outcome, event and weights."
        )
    kinds = [
        isinstance(fit, ClassFit) or fit.family.is_binomial or fit.family.is_count for fit in (first, other)
    ]
    if kinds[0] != kinds[1]:
        raise InputError(
            f"{subject} treat the outcome as discrete and as continuous, and a probability cannot "
            f"be compared "
            "with a density. Compare families of one kind."
        )


def _likelihood_ratio(before: Fit | ClassFit, after: Fit | ClassFit) -> Test:
    small, large = sorted((before, after), key=lambda fit: fit.parameters)
    if any(fit.is_robust or fit.method == "firth" for fit in (small, large)):
        return Test.unavailable("no likelihood ratio for robust or Firth fits: use anova")
    if isinstance(small, ClassFit) or isinstance(large, ClassFit):
        if small.family != large.family or not _is_within(small, large):
            return Test.unavailable("not nested: use AIC or BIC")
        return Test.chi_square(max(small.deviance - large.deviance, 0), large.rank - small.rank)
    adds_theta = isinstance(small.family, Poisson) and not small.family.quasi and large.estimates_theta
    family = large.family
    if isinstance(family, NegativeBinomial) and small.estimates_theta and large.estimates_theta:
        family = replace(family, theta=small.family.parameters["theta"])
    comparable = small.family == family or (adds_theta and small.family.link == family.link)
    if not comparable or not _is_within(small, large):
        return Test.unavailable("not nested: use AIC or BIC")
    df = large.parameters - small.parameters
    if df == 0:
        return Test(0.0, 0, np.nan, "the same model")
    if not large.estimates_theta:
        test = Test.chi_square(max(small.deviance - large.deviance, 0) / large.scale, df)
        corrected = Test.chi_square(test.statistic / large.inflation, df).p_value
        return test if large.inflation == 1 else replace(test, note=f"corrected p = {corrected:.3g}")
    test = Test.chi_square(max(2 * (large.llf - small.llf), 0), df)
    if not adds_theta:
        return test
    # The Poisson lies on the edge of theta's range, so half the time theta adds nothing (Self and Liang
    # 1987).
    without_theta = Test.chi_square(test.statistic, df - 1).p_value if df > 1 else float(test.statistic == 0)
    return replace(test, p_value=(test.p_value + without_theta) / 2, note="theta is tested on its edge")


def _is_within(small: Fit | ClassFit, large: Fit | ClassFit) -> bool:
    """Whether the larger design reproduces a random predictor of the smaller, offsets included."""
    design, generator = small.problem.design, np.random.default_rng(0)
    sizes = np.sqrt(passes.gram(design).diagonal())
    target = passes.times(design, generator.uniform(1, 2, design.width) / np.where(sizes > 0, sizes, 1))
    offsets = [0.0 if fit.problem.offset is None else fit.problem.offset for fit in (small, large)]
    if gap := float(np.linalg.norm(offsets[0] - offsets[1])):
        target += (offsets[0] - offsets[1]) / gap
    left = solve(Problem(large.problem.design, target, find_family("gaussian"))).deviance
    return bool(left <= _REPRODUCED * (target @ target))
