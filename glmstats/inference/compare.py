"""The call that compares models: by likelihood on their own rows, or by paired tests on held-out ones."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Unpack

import numpy as np
import pandas as pd

from glmstats.core.arguments import Labelled
from glmstats.core.arrays import floats
from glmstats.core.errors import InputError
from glmstats.core.intervals import Test
from glmstats.core.tables import Table
from glmstats.design.matrix import Design
from glmstats.engine import passes
from glmstats.engine.families.discrete import NegativeBinomial, Poisson
from glmstats.engine.families.registry import find_family
from glmstats.engine.glm import solve
from glmstats.engine.problem import Problem
from glmstats.inference.compare_held_out import on_held_out
from glmstats.models.capabilities import (
    ALL_ROWS,
    ERRORS,
    LIKELIHOOD,
    NOT_POOLED,
    ONE_PREDICTOR,
    TESTS,
    Selection,
    checked,
    has,
    needs_if_model,
    require_fit,
)
from glmstats.models.estimation import estimate
from glmstats.models.fit import Fit
from glmstats.models.model import Model
from glmstats.models.rows.same_rows import differences
from glmstats.models.rows.sample import Sample
from glmstats.prediction.scoring import (
    HeldOutOptions,
    check_options_have_rows,
)

#: One model lies within another if the larger reproduces its predictor to this share of its square.
_REPRODUCED = 1e-14
#: Models whose effective degrees of freedom differ by less than this are too alike to test.
_LEAST_DF = 0.5


@needs_if_model(LIKELIHOOD)
def compare(
    *fits: Model | Selection, data: Labelled | None = None, **options: Unpack[HeldOutOptions]
) -> Table:
    """Compare models, and test each against the one before it.

    With no ``data`` they must be fits of the same rows, outcome and weights. They get AIC and BIC and,
    where the columns are nested, the likelihood-ratio test: the fall in deviance over the larger model's
    scale, against chi-square.

    Parameters
    ----------
    data, options
        Held-out rows, as in ``calibration``. Any models then get their ``log_loss`` or mean ``deviance``
        on the rows that all can predict, and their ``auc`` or ``gini``. The loss and the AUC have paired
        tests, of which ``auc_p_value`` is that of DeLong, DeLong and Clarke-Pearson (1988).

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
    check_options_have_rows(data, options)
    named = {str(number): fit for number, fit in enumerate(fits, 1)}
    table = by_likelihood(named) if data is None else on_held_out(named, data, options)
    table.index = pd.RangeIndex(1, len(fits) + 1, name="model")
    return table


def by_likelihood(fits: Mapping[str, Model | Selection]) -> Table:
    """AIC, BIC and likelihood ratios. Messages call the models by these names."""
    names = [f"Model {name}" if name.isdigit() else name for name in fits]
    models = [
        require_fit(checked(fit, "compare", ALL_ROWS, ERRORS, NOT_POOLED), "compare").as_estimated
        for fit in fits.values()
    ]
    has_reml = any(model.likelihood.by_maximum_likelihood() is not model.likelihood for model in models)
    models = list(map(_by_maximum_likelihood, models))
    for name, model in zip(names, models, strict=True):
        _check_same_rows(models[0], model, f"{names[0]} and {name}")
    tests = [Test.unavailable(""), *map(_likelihood_ratio, models, models[1:], strict=False)]
    statistics = ("parameters", "deviance", "llf", "aic", "bic")
    frame = pd.DataFrame(
        {
            "formula": [model.formula for model in models],
            "family": list(map(_family, models)),
            **{name: [getattr(model, name) for model in models] for name in statistics},
            **{
                name: [getattr(test, name) for test in tests]
                for name in ("statistic", "df", "p_value", "note")
            },
        },
        index=pd.Index(list(fits), name="model"),
    )
    if models[0].terms.has_sampling_weights:
        frame["llf"] = np.nan
    notes = [f"{name}. {note}" for name, model in zip(names, models, strict=True) for note in model.notes]
    if has_reml:
        notes.insert(
            0, "REML cannot compare fixed effects, so the mixed models were refitted by maximum likelihood."
        )
    return Table.of(frame, f"Models for {models[0].terms.outcome.describe()}", notes)


def _by_maximum_likelihood(fit: Fit) -> Fit:
    likelihood = fit.likelihood.by_maximum_likelihood()
    return fit if likelihood is fit.likelihood else estimate(fit.terms, fit.sample, likelihood, fit.plan)


def _family(fit: Fit) -> str:
    return f"{fit.family.name}, {fit.family.link.name}" if has(fit, ONE_PREDICTOR) else fit.likelihood.kind


def _by_class_name(fit: Fit) -> Sample:
    """The rows, with an outcome that does not depend on the order of the classes."""
    if has(fit, ONE_PREDICTOR):
        return fit.sample
    ranks = np.argsort(np.argsort(list(map(str, fit.classes))))
    return replace(fit.sample, y=floats(ranks[fit.sample.y.astype(np.intp)]))


def _check_same_rows(first: Fit, other: Fit, subject: str) -> None:
    ours = _by_class_name(first)
    theirs = _by_class_name(other)
    if len(ours.y) != len(theirs.y):
        raise InputError(
            f"{subject} were fitted to different rows ({len(ours.y):,} and {len(theirs.y):,}), so their "
            "likelihoods cannot be compared. Drop the rows with a missing value in any of their columns "
            "first, and refit both."
        )
    shared = [
        name
        for name in first.terms.structure.terms_by_variable
        if name in other.terms.structure.terms_by_variable
    ]
    differing = differences(ours, theirs)
    if "index" in differing and not (
        shared
        and ours.columns.to_frame(shared).set_axis(theirs.index).equals(theirs.columns.to_frame(shared))
    ):
        raise InputError(
            f"{subject} were fitted to different rows, or in another order. Fit both to one frame."
        )
    if differing & {"y", "weights"} or first.nobs != other.nobs:
        raise InputError(
            f"{subject} differ in the outcome or the weights of their rows, so their likelihoods cannot be "
            "compared. Fit both to the same rows, with the same outcome, event and weights."
        )
    if "sets" in differing:
        raise InputError(f"{subject} are conditional on different sets. Give both the same strata().")
    kinds = [not has(fit, ONE_PREDICTOR) or fit.family.counts_events for fit in (first, other)]
    if kinds[0] != kinds[1]:
        raise InputError(
            f"{subject} treat the outcome as discrete and as continuous, and a probability cannot be "
            "compared with a density. Compare families of one kind."
        )


def _estimates_theta(fit: Fit) -> bool:
    return fit.theta is not None and fit.likelihood.shape_parameters > len(fit.terms.groupings)


def _likelihood_ratio(before: Fit, after: Fit) -> Test:
    small, large = sorted((before, after), key=lambda fit: fit.parameters)
    if any(fit.variance.is_robust or fit.method == "firth" for fit in (small, large)):
        return Test.unavailable("no likelihood ratio for survey, robust or Firth fits: use anova")
    if not (has(small, ONE_PREDICTOR) and has(large, ONE_PREDICTOR)):
        if small.likelihood != large.likelihood or not _is_within(small, large):
            return Test.unavailable("not nested: use AIC or BIC")
        return Test.chi_square(max(small.deviance - large.deviance, 0), large.rank - small.rank)
    adds_theta = isinstance(small.family, Poisson) and not small.family.quasi and _estimates_theta(large)
    family = large.family
    if isinstance(family, NegativeBinomial) and _estimates_theta(small) and _estimates_theta(large):
        family = replace(family, theta=small.family.parameters["theta"])
    comparable = small.family == family or (adds_theta and small.family.link == family.link)
    if not comparable or not _is_within(small, large):
        return Test.unavailable("not nested: use AIC or BIC")
    if small.likelihood.shrinks or large.likelihood.shrinks:
        return _with_shrunk_terms(small, large, adds_theta)
    df = large.parameters - small.parameters
    if df == 0:
        return Test(0.0, 0, np.nan, "the same model")
    if not _estimates_theta(large):
        test = Test.chi_square(max(small.deviance - large.deviance, 0) / large.scale, df)
        corrected = large.corrected_test(test)
        return test if corrected is test else replace(test, note=f"corrected p = {corrected.p_value:.3g}")
    test = Test.chi_square(max(2 * (large.llf - small.llf), 0), df)
    return _on_edge(test, "theta is tested on its edge") if adds_theta else test


def _with_shrunk_terms(small: Fit, large: Fit, adds_theta: bool) -> Test:
    if not (has(small, TESTS) and has(large, TESTS)):
        return Test.unavailable("no test of terms chosen on these rows: use validate")
    inner, outer = ({frozenset(grouping) for grouping in fit.terms.groupings} for fit in (small, large))
    if not inner <= outer:
        return Test.unavailable("not nested: use AIC or BIC")
    if outer and not large.family.has_likelihood:
        return Test.unavailable("no likelihood: use anova")
    df = _test_df(large) - _test_df(small)
    if df < _LEAST_DF:
        return Test(np.nan, max(df, 0), np.nan, "the same model, or shrunk to it")
    has_shape = bool(outer) or _estimates_theta(large)
    gain = 2 * (large.llf - small.llf) if has_shape else (small.deviance - large.deviance) / large.scale
    test = Test.chi_square(max(gain, 0) / large.inflation, df, "approximate" if df % 1 else "")
    return _on_edge(test, "a variance is tested on its edge") if outer > inner or adds_theta else test


def _test_df(fit: Fit) -> float:
    shrunk = fit.optimum.solution.shrunk
    return fit.parameters + (0 if shrunk is None else float((shrunk.test_df - shrunk.edf).sum()))


def _on_edge(test: Test, note: str) -> Test:
    """One parameter lies on the edge of its range, so half the time it adds nothing (Self and Liang 1987)."""
    without = (
        Test.chi_square(test.statistic, test.df - 1).p_value if test.df > 1 else float(test.statistic == 0)
    )
    return replace(test, p_value=(test.p_value + without) / 2, note=note)


def _is_within(small: Fit, large: Fit) -> bool:
    """Whether the larger design reproduces a random predictor of the smaller, offsets included."""
    design = small.sample.design
    generator = np.random.default_rng(0)
    sizes = np.sqrt(passes.gram(design).diagonal())
    target = passes.times(design, generator.uniform(1, 2, design.width) / np.where(sizes > 0, sizes, 1))
    offsets = [0.0 if fit.sample.offset is None else fit.sample.offset for fit in (small, large)]
    if gap := float(np.linalg.norm(offsets[0] - offsets[1])):
        target += (offsets[0] - offsets[1]) / gap
    design = large.sample.design
    if large.sample.sets is not None:  # which absorb any constant
        design = design.beside(Design.of(np.ones((design.size, 1))))
    left = solve(Problem(design, target, find_family("gaussian"))).deviance
    return bool(left <= _REPRODUCED * (target @ target))
