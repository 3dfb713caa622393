"""The calls that audit probabilities."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Mask, Vector, floats
from glmstats.design.columns import Categories, Column, Frame, matrix_columns
from glmstats.engine.threads import serial_blas
from glmstats.errors import InputError, check_positive, listing
from glmstats.models.classes.code_model import CodeFit, CodeModel
from glmstats.models.classes.fit import ClassFit
from glmstats.models.classes.model import Classifier, ClassModel
from glmstats.models.reading import read_labelled
from glmstats.models.requirements import chosen
from glmstats.probability.judging import MOST_FEATURES, judge, model_features
from glmstats.probability.scored import Scored, dropped, is_same, of_arrays, of_model
from glmstats.probability.verdicts import Audit
from glmstats.progress import with_progress

TOLERANCE = 1.25
#: A code of more binary fits than this has only its first ones audited.
_MOST_AUDITS = 64


def _check_tolerance(tolerance: float) -> None:
    check_positive("tolerance", tolerance)
    if tolerance <= 1:
        raise InputError(
            f"tolerance is a factor on the odds, so it must be above 1, such as 1.25, not {tolerance}."
        )


@serial_blas()
def audit(
    fit: Any,
    data: Any = None,
    *,
    tolerance: float = TOLERANCE,
    prevalence: float | None = None,
    **options: Any,
) -> Audit:
    """Judge whether a model's outputs are true probabilities, and say why if they are not.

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
        the columns that the fit used.

    Examples
    --------
    >>> import glmstats as gs, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=5000)
    >>> rows = {"x": x, "y": rng.random(5000) < 1 / (1 + np.exp(1 - x - x**2 / 2))}
    >>> found = gs.audit(gs.logit("y ~ x", rows))
    >>> found.verdict, found.findings[0].cause, found.findings[0].formula
    ('refuted', 'nonlinearity', 'y ~ ns(x, 4)')
    >>> gs.audit(gs.logit("y ~ x + I(x**2)", rows)).verdict
    'supported'
    """
    _check_tolerance(tolerance)
    model = chosen(fit)
    if not isinstance(model, Classifier):
        scored = of_model(model, data, prevalence, **options)
        return judge(scored, *model_features(scored), tolerance)
    if prevalence is not None:
        raise InputError(
            "prevalence is for a binary outcome. Audit a model of many classes on untouched rows."
        )
    parts = dict(by_class(model, data, options))
    audits = {
        name: judge(each, *model_features(each), tolerance)
        for name, each in with_progress(parts.items(), "Auditing")
    }
    return _summed_up(model, audits)


def by_class(model: Classifier, data: Any, options: Mapping[str, Any]) -> Iterator[tuple[str, Scored]]:
    """Each class against the rest; or, for a code, each binary fit on the classes that it knows."""
    if data is None and isinstance(model, CodeFit):
        yield from (
            (name, replace(of_model(fit, None, None), is_part=True))
            for name, fit in zip(model.questions[:_MOST_AUDITS], model.fits, strict=False)
        )
        return
    if data is None and not isinstance(model, ClassFit):
        raise InputError("This model holds no rows of its own. Pass data with the outcome as well.")
    own = (model.sample, model.design) if isinstance(model, ClassFit | CodeFit) else None
    sample, design = own if own is not None and data is None else read_labelled(model, data, options)
    if (
        own is not None
        and data is not None
        and is_same(
            own[1].times(np.ones(design.width)), own[0].y, design.times(np.ones(design.width)), sample.y
        )
    ):
        yield from by_class(model, None, options)
        return
    classes, notes = (
        sample.y.astype(np.intp),
        dropped(sample) if data is not None else getattr(model, "sample_notes", ()),
    )
    if isinstance(model, CodeModel):
        sides = model.decoder.codes.T[:_MOST_AUDITS, classes]
        names, every = model.questions, design.times_each(model.beta.reshape(-1, design.width)[:_MOST_AUDITS])
    else:
        assert isinstance(model, ClassModel)
        sides = np.where(classes == np.arange(len(model.classes))[:, None], 1, -1)
        with np.errstate(all="ignore"):
            p, names = model.probabilities(design, sample.offset), list(map(str, model.classes))
            every = floats([np.log(own / np.delete(p, index, 0).sum(axis=0)) for index, own in enumerate(p)])
    for name, side, logits in zip(names, sides, every, strict=False):
        if (side > 0).any() and (side < 0).any():
            binary, outcome = (
                replace(sample, y=floats(side > 0), offset=None),
                f"{model.outcome.label} = {name}",
            )
            yield (
                name,
                Scored(binary, logits, outcome, data is not None, None, model, design, notes, is_part=True)
                .where(side != 0)
                .checked(),
            )


def _summed_up(model: Classifier, audits: Mapping[str, Audit]) -> Audit:
    if not audits:
        raise InputError(
            f"These rows hold one class of {model.outcome.label!r}, so nothing can be judged. Use more rows."
        )
    every, is_code = list(audits.values()), isinstance(model, CodeModel)
    wanted = len(model.questions if isinstance(model, CodeModel) else model.classes)
    verdicts = {each.verdict for each in every} | ({"inconclusive"} if len(every) < wanted else set())
    verdict = next(each for each in ("refuted", "inconclusive", "supported") if each in verdicts)
    worst = max(every, key=lambda each: (each.verdict == verdict, np.nan_to_num(each.error.estimate)))
    findings: dict[tuple[Any, ...], tuple[Any, list[str]]] = {}
    for name, each in audits.items():
        for finding in each.findings:
            findings.setdefault((finding.cause, finding.description), (finding, []))[1].append(name)
    notes = [note for each in every for note in each.notes]
    notes += [
        "Only the binary fits give probabilities, so it is those that are audited. The votes are not."
    ] * is_code
    notes += [f"Only {len(every)} of the {wanted} could be audited here."] * (len(every) < wanted)
    p_values = [each.p_value for each in every if not np.isnan(each.p_value)]
    return replace(
        worst,
        verdict=verdict,
        p_value=min(1.0, len(p_values) * min(p_values)) if p_values else np.nan,
        findings=tuple(
            replace(finding, description=f"For {listing(names)}: {finding.description}")
            for finding, names in findings.values()
        ),
        more_rows=max((each.more_rows for each in every if each.more_rows is not None), default=None)
        if verdict == "inconclusive"
        else None,
        outcome=model.outcome.label,
        notes=tuple(dict.fromkeys(notes)),
        by_class=audits,
    )


@serial_blas()
def audit_predictions(
    y: Any,
    p: Any,
    features: Any = None,
    *,
    tolerance: float = TOLERANCE,
    prevalence: float | None = None,
    event: Any = None,
    freq_weights: Any = None,
    groups: Any = None,
) -> Audit:
    """Audit the probabilities ``p`` that any model gave for the outcomes ``y``.

    The rows must have played no part in making the predictions. Without ``features``, a frame or matrix
    of the predictors, the audit can judge only whether events occur at the rates stated. With them, it also
    finds groups of rows for which they do not. The options are those of ``audit`` and ``glm``.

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
    scored, kept = of_arrays(y, p, prevalence, event, freq_weights=freq_weights, groups=groups)
    if features is None:
        note = (
            "No predictors were given, so this judges only whether events occur at the stated rates. "
            "Errors that cancel between groups of rows would not show."
        )
        return judge(replace(scored, notes=(*scored.notes, note)), {}, 0, tolerance)
    return judge(scored, *_read_features(features, y, kept), tolerance)


def _read_features(features: Any, y: Any, kept: Mask) -> tuple[dict[str, Column], int]:
    """The first features, and how many more there are. Being missing is a level, or a feature of its own."""
    if isinstance(features, pd.Series):
        features = features.to_frame(features.name or "x1")
    if isinstance(features, pd.DataFrame) and isinstance(y, pd.Series) and not features.index.equals(y.index):
        if not (features.index.is_unique and y.index.isin(features.index).all()):
            raise InputError(
                "The index of features does not match that of y. Give them the same, or pass y.to_numpy()."
            )
        features = features.loc[y.index]
    if isinstance(features, Mapping) or hasattr(features, "columns"):
        frame = Frame(features)
        names, columns = list(frame.names), frame.read(frame.names[:MOST_FEATURES])
    else:
        names = list((columns := matrix_columns(features)).slots)
    if len(columns) != len(kept):
        raise InputError(f"features has {len(columns):,} rows for {len(kept):,} outcomes. Give one for each.")
    found: dict[str, Column] = {}
    for name in names[:MOST_FEATURES]:
        column = columns[name] if kept.all() else columns[name][kept]
        if isinstance(column, Categories):
            found[name] = Categories(column.codes + 1, ("", *column.levels))
            continue
        unknown = ~np.isfinite(column)
        found[name] = _filled(column, unknown)
        if unknown.any():
            found[f"{name} (missing)"] = floats(unknown)
    return found, max(len(names) - MOST_FEATURES, 0)


def _filled(values: Vector, unknown: Mask) -> Vector:
    return (
        np.where(unknown, 0 if unknown.all() else np.median(values[~unknown]), values)
        if unknown.any()
        else values
    )
