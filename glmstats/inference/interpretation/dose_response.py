"""A predictor's effect against a reference value, and the test that it curves."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from glmstats.core.arrays import floats
from glmstats.core.errors import InputError
from glmstats.core.intervals import Test
from glmstats.design.formula.parsing import is_shrunk
from glmstats.inference.contrast import matched_footnotes
from glmstats.inference.interpretation.effects import EffectPlan, on_measure_scale
from glmstats.inference.interpretation.settings import Comparison, Predictor
from glmstats.inference.variables import Setting, Variables
from glmstats.inference.wald_test import independent_rows, joint_test
from glmstats.models.capabilities import ERRORS, TESTS, has
from glmstats.models.words import EffectScale


def against(
    variables: Variables, name: str, values: Sequence[object], reference: object, at: Setting
) -> EffectPlan:
    """Each value of a predictor compared with the reference, with some others held ``at`` values."""
    predictor = Predictor(name, tuple(variables.structure.terms_by_variable[name]))
    comparisons = [
        Comparison(name, str(value), "", {name: reference}, {name: value}, at=at) for value in values
    ]
    plan = EffectPlan(variables, [(predictor, comparisons)])
    if plan.matched:
        raise InputError(f"{matched_footnotes(plan.matched)[0]} Draw another predictor.")
    return plan


def response(plan: EffectPlan, scale: EffectScale, level: float) -> pd.DataFrame:
    return on_measure_scale(plan.table(scale, level), plan.variables.fit.measure.is_ratio)


def nonlinearity_test(plan: EffectPlan) -> Test | None:
    """Wald's test that the effects at evenly spaced values lie on a line.

    There is none where the terms are only a line, cannot make one, or are shrunk.
    """
    fit = plan.variables.fit
    if not has(fit, ERRORS, TESTS) or any(map(is_shrunk, plan.predictors[0][0].terms)):
        return None
    scales = fit.words.effect_scales(fit.terms.outcome)
    rows = floats([plan.estimates(scale.contrast)[1].toarray() for scale in scales])
    steps = np.diff(rows, axis=1)
    bends = steps - steps.mean(axis=1, keepdims=True)
    bends = np.where(np.abs(bends) > 1e-9 * np.abs(steps).max(axis=1, keepdims=True), bends, 0).reshape(
        -1, rows.shape[2]
    )
    kept = independent_rows(bends)
    if not kept or len(kept) == len(independent_rows(steps.reshape(bends.shape))):
        return None
    test = joint_test(fit, bends[kept])
    return None if np.isnan(test.p_value) else test
