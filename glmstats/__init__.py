"""Generalized linear models: fast, cross-checked and explained.

Each public name loads its module when it is first used, so ``import glmstats`` is instant, and
statsmodels and matplotlib load only for a cross-check or a plot.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from glmstats import datasets, plot
    from glmstats.diagnostics.collinearity import vif
    from glmstats.diagnostics.crosschecking import crosscheck
    from glmstats.diagnostics.goodness import goodness_of_fit
    from glmstats.diagnostics.row_measures import dfbetas, influence, residuals
    from glmstats.engine.descent import GradientDescent
    from glmstats.errors import ConvergenceError, InputError
    from glmstats.inference.comparison import compare
    from glmstats.inference.contrasts import contrast
    from glmstats.inference.margins import adjusted_risks, marginal_effects
    from glmstats.inference.profiles import profile_intervals
    from glmstats.inference.term_tests import anova
    from glmstats.interpretation.effect_tables import effects, odds_ratios
    from glmstats.interpretation.ranking import importance
    from glmstats.interpretation.sentences import interpret
    from glmstats.models.classes.codes import multiclass
    from glmstats.models.classes.fitting import multinomial, ordinal
    from glmstats.models.fit import Fit
    from glmstats.models.fitting import glm, glm_arrays, logit, ols
    from glmstats.models.model import Model
    from glmstats.models.sampling import CaseControl, Oversample, Undersample
    from glmstats.models.saving import load
    from glmstats.probability.auditing import audit, audit_predictions
    from glmstats.probability.decisions import decision_curve, thresholds
    from glmstats.probability.evidence import calibration
    from glmstats.probability.repairing import recalibrate
    from glmstats.reporting.pages import Page
    from glmstats.reporting.writing import report
    from glmstats.validation.optimism import validate
    from glmstats.validation.tuning import glm_cv

__version__ = "0.1.0"
__all__ = [
    "CaseControl", "ConvergenceError", "Fit", "GradientDescent", "InputError", "Model", "Oversample", "Page",
    "Undersample", "adjusted_risks", "anova", "audit", "audit_predictions", "calibration", "compare",
    "contrast", "crosscheck", "datasets", "decision_curve", "dfbetas", "effects", "glm", "glm_arrays",
    "glm_cv", "goodness_of_fit", "importance", "influence", "interpret", "load", "logit", "marginal_effects",
    "multiclass", "multinomial", "odds_ratios", "ols", "ordinal", "plot", "profile_intervals", "recalibrate",
    "report", "residuals", "thresholds", "validate", "vif",
]  # fmt: skip

_HOMES = {
    "diagnostics.collinearity": ("vif",),
    "diagnostics.crosschecking": ("crosscheck",),
    "diagnostics.goodness": ("goodness_of_fit",),
    "diagnostics.row_measures": ("dfbetas", "influence", "residuals"),
    "engine.descent": ("GradientDescent",),
    "errors": ("ConvergenceError", "InputError"),
    "inference.comparison": ("compare",),
    "inference.contrasts": ("contrast",),
    "inference.margins": ("adjusted_risks", "marginal_effects"),
    "inference.profiles": ("profile_intervals",),
    "inference.term_tests": ("anova",),
    "interpretation.effect_tables": ("effects", "odds_ratios"),
    "interpretation.ranking": ("importance",),
    "interpretation.sentences": ("interpret",),
    "models.classes.codes": ("multiclass",),
    "models.classes.fitting": ("multinomial", "ordinal"),
    "models.fit": ("Fit",),
    "models.fitting": ("glm", "glm_arrays", "logit", "ols"),
    "models.model": ("Model",),
    "models.sampling": ("CaseControl", "Oversample", "Undersample"),
    "models.saving": ("load",),
    "probability.auditing": ("audit", "audit_predictions"),
    "probability.decisions": ("decision_curve", "thresholds"),
    "probability.evidence": ("calibration",),
    "probability.repairing": ("recalibrate",),
    "reporting.pages": ("Page",),
    "reporting.writing": ("report",),
    "validation.optimism": ("validate",),
    "validation.tuning": ("glm_cv",),
}


def __getattr__(name: str) -> Any:
    if name in ("datasets", "plot"):
        return import_module(f"{__name__}.{name}")
    for module, names in _HOMES.items():
        if name in names:
            value = globals()[name] = getattr(import_module(f"{__name__}.{module}"), name)
            return value
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
