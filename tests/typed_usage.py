"""Checked by mypy, and never run. A needless ignore fails the check, so each marks a caught mistake."""

from typing import assert_type

import pandas as pd

import glmstats as gs


def usage(data: pd.DataFrame) -> None:
    fit = assert_type(gs.logit("y ~ x", data, event="yes"), gs.Fit)
    model = assert_type(gs.load("model.json"), gs.Model)
    search = gs.glm_cv("y ~ x", data, family="binomial")
    gs.effects(search)
    gs.audit(model, data)
    gs.logit("y ~ x", data, evnt="yes")  # type: ignore[call-arg]
    gs.odds_ratios(fit, levl=0.9)  # type: ignore[call-arg]
    gs.calibration(fit, data, freq_weight="n")  # type: ignore[call-arg]
    gs.anova("y ~ x")  # type: ignore[arg-type]
    fit.parms  # type: ignore[attr-defined]  # noqa: B018
