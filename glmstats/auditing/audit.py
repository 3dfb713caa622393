"""The calls that audit probabilities."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Unpack

from glmstats.auditing.classes import by_class, of_matrix, of_model_of_classes
from glmstats.auditing.own_rows import without_imputed
from glmstats.auditing.result import Audit
from glmstats.auditing.verdict import judge
from glmstats.core import notes
from glmstats.core.arguments import Labelled, Level, Predictors, Values
from glmstats.core.errors import InputError, check_positive
from glmstats.core.progress import with_progress
from glmstats.engine.threads import serial_blas
from glmstats.models.capabilities import BINOMIAL, PROBABILITIES, has, needs
from glmstats.models.model import Model
from glmstats.models.other_packages import naming_counterparts
from glmstats.prediction.scored import Scored
from glmstats.prediction.scoring import (
    HeldOutOptions,
    ScoringOptions,
    has_many_classes,
    of_arrays,
    of_each_class,
    of_model,
)
from glmstats.prediction.worst_group import TOLERANCE


def _check_tolerance(tolerance: float) -> None:
    check_positive("tolerance", tolerance)
    if tolerance <= 1:
        raise InputError(
            f"tolerance is a factor on the odds, so it must be above 1, such as 1.25, not {tolerance}."
        )


@needs(PROBABILITIES)
def audit(
    fit: Model,
    data: Labelled | None = None,
    *,
    tolerance: float = TOLERANCE,
    prevalence: float | None = None,
    **options: Unpack[HeldOutOptions],
) -> Audit:
    """Judge whether a model's outputs are true probabilities, how far off they are, and what to do.

    The audit looks for curves, interactions, a wrong link, too few events, shrinkage, a wrong base rate
    and separation, and then for patterns of any shape. It measures how far the outputs lie from the
    probability of the event given the model's predictors. The same input always gives the same result.

    Parameters
    ----------
    fit
        A binomial model of any kind; or a multinomial, ordinal or multiclass one, which is audited
        class by class.
    data
        Held-out rows with the outcome: a frame, or ``(X, y)``. By default, the rows that were fitted.
    tolerance
        The factor by which the odds may typically be off. At 1.25, a stated 50% may be 44% to 56%.
    prevalence
        The real share of events, if the rows audited were sampled by outcome.
    options
        ``offset``, ``exposure``, ``freq_weights``, ``var_weights`` or ``groups`` for ``data``, in place of
        the columns that the fit used; and ``cov_type``, if their weights are of another kind than the fit's.

    Examples
    --------
    >>> import glmstats as gs, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=5000)
    >>> rows = {"x": x, "y": rng.random(5000) < 1 / (1 + np.exp(1 - x - x**2 / 2))}
    >>> result = gs.audit(gs.logit("y ~ x", rows))
    >>> result.diagnosis, result.findings[0].cause, result.findings[0].formula
    ('misspecified', 'nonlinearity', 'y ~ s(x)')
    >>> gs.audit(gs.logit("y ~ x + I(x**2)", rows)).diagnosis
    'sound'
    """
    if has(fit, BINOMIAL):
        return audit_of(of_model(fit, data, prevalence, options), tolerance)
    _check_tolerance(tolerance)
    if prevalence is not None:
        raise InputError(
            "prevalence is for a binary outcome. Audit a model of many classes on untouched rows."
        )
    return of_model_of_classes(fit, _judge_each(dict(by_class(fit, data, options)), tolerance))


@serial_blas()
def audit_of(scored: Scored, tolerance: float) -> Audit:
    """The audit of a binomial model, on rows that it has scored."""
    _check_tolerance(tolerance)
    return judge(without_imputed(scored), tolerance)


def _judge_each(parts: Mapping[str, Scored], tolerance: float) -> dict[str, Audit]:
    return {name: judge(each, tolerance) for name, each in with_progress(parts.items(), "Auditing")}


@naming_counterparts
@serial_blas()
def audit_predictions(
    y: Values,
    p: Values,
    features: Predictors | None = None,
    *,
    tolerance: float = TOLERANCE,
    prevalence: float | None = None,
    event: Level | None = None,
    freq_weights: Values | None = None,
    var_weights: Values | None = None,
    cov_type: str | None = None,
    groups: Values | None = None,
) -> Audit:
    """Audit the probabilities ``p`` that any model gave for the outcomes ``y``.

    The rows must have played no part in making the predictions. Without ``features``, a frame or matrix
    of the predictors, the audit can judge only whether events occur at the rates stated. With them, it also
    finds groups of rows for which they do not. ``p`` may be a matrix, with a column for each class. The
    options are those of ``audit`` and ``glm``.

    Examples
    --------
    >>> import glmstats as gs, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> p = rng.uniform(0.05, 0.6, 5000)
    >>> y = rng.random(5000) < p
    >>> gs.audit_predictions(y, p).verdict, gs.audit_predictions(y, p / 2).findings[0].cause
    ('supported', 'base_rate')
    """
    _check_tolerance(tolerance)
    options = ScoringOptions(
        event=event, freq_weights=freq_weights, var_weights=var_weights, cov_type=cov_type, groups=groups
    )
    if has_many_classes(p):
        classes = of_each_class(y, p, prevalence, options, features)
        parts = {str(name): _with_scope(each) for name, each in classes.items() if each is not None}
        return of_matrix(classes, _judge_each(parts, tolerance), str(getattr(y, "name", None) or "y"))
    return judge(_with_scope(of_arrays(y, p, prevalence, options, features)), tolerance)


def _with_scope(scored: Scored) -> Scored:
    """With a note on the features that cannot be examined."""
    features = scored.features
    footnotes = [str(notes.unused_features(names=features.unused))] if features.unused else []
    if not features.names:
        footnotes.append(
            "No predictors were given, so this judges only whether events occur at the stated rates. "
            "Errors that cancel between groups of rows would not show."
        )
    return replace(scored, footnotes=(*scored.footnotes, *footnotes))
