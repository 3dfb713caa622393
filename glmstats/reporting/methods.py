"""The methods paragraph of a report, and the model's equation."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from glmstats import __version__, text
from glmstats.arrays import Vector
from glmstats.models.classes.code_model import CodeModel
from glmstats.models.classes.model import ClassModel
from glmstats.models.estimates import Estimates
from glmstats.models.fit import Fitted
from glmstats.models.model import Model
from glmstats.models.recalibrated import Recalibrated
from glmstats.reporting.document import Block, Code, Paragraph
from glmstats.reporting.subject import Subject

#: An equation is written out up to this many terms.
_MOST_TERMS = 60


def _estimation(subject: Subject) -> str:
    model, search = subject.model, subject.search
    if (penalty := model.penalty) is not None:
        chosen = (
            ""
            if search is None
            else f", chosen by {search.search.folds}-fold cross-validation of the {search.search.score.label}"
            + " with the one-standard-error rule" * (search.search.rule == "1se")
        )
        return (
            f"penalised likelihood on standardised predictors (alpha {penalty.alpha:.4g}, l1_ratio "
            f"{penalty.l1_ratio:g}{chosen})"
        )
    if isinstance(model, Model) and model.method == "firth":
        return "Firth's penalised likelihood"
    if model.status == "stopped":
        return "gradient descent, which was stopped before the maximum of the likelihood"
    if isinstance(model, Model) and model.family.is_least_squares:
        return "least squares"
    return (
        "quasi-likelihood"
        if isinstance(model, Model) and not model.family.has_likelihood
        else "maximum likelihood"
    )


def _paragraph(subject: Subject) -> Iterator[str]:
    model = subject.model
    kind = model.description.split(",")[0]
    kind = kind if kind.startswith(("Gaussian", "Poisson", "Tweedie")) else kind[0].lower() + kind[1:]
    yield (
        f"We modelled {model.modelled} by "
        f"{kind if 'model' not in kind else ('an ' if kind[0] in 'aeiou' else 'a ') + kind}, fitted to "
        f"{text.counted(model.nobs, 'observation')} by {_estimation(subject)}."
    )
    if isinstance(model, CodeModel):
        yield f"The class is chosen by {model.rule}."
    if isinstance(model, Fitted) and model.rows.missing:
        yield f"We left out {text.counted(model.rows.missing, 'row')} with a missing value."
    if (subject.glm is not None and subject.glm.plan.sampling is not None) or isinstance(model, Recalibrated):
        yield model.notes[0]
    if isinstance(model, Model) and model.family.estimates_scale:
        yield f"The dispersion, from Pearson's statistic, was {text.number(model.scale, 4)}."
    if isinstance(model, Model) and model.theta is not None:
        yield f"Theta was {text.number(model.theta, 4)}, and was held fixed for the standard errors."
    if model.covariance is not None:
        errors = {"nonrobust": "model-based", "cluster": "cluster-robust"}.get(
            model.cov_type, f"robust ({model.cov_type})"
        )
        limits = "profile-likelihood" if subject.effect_options["interval"] == "profile" else "Wald"
        yield f"We give {errors} standard errors and {text.percent(subject.level)} {limits} limits."
    if (found := subject.audit) is not None:
        yield (
            f"We tested the probabilities for curvature, interactions, a wrong link and local patterns on "
            f"{'held-out' if found.is_held_out else 'the fitted'} "
            f"rows, and judged their error against a tolerance of a factor of "
            f"{text.plain(found.tolerance)} on the odds."
        )
    yield (
        f"We used glmstats {__version__}" + ", and confirmed the estimates with statsmodels."
        if subject.check and subject.check.agrees
        else f"We used glmstats {__version__}."
    )


def _sum(left: str, names: Sequence[str], values: Vector, more: Sequence[str] = ()) -> list[str]:
    terms = [
        f"{'−' if value < 0 else '+'} {text.number(abs(value), 5)}" + f" × {name}" * (name != "Intercept")
        for name, value in zip(names, values, strict=True)
        if value != 0
    ]
    first, *rest = [*terms, *more] or ["+ 0"]
    return [
        f"{left} =",
        f"  {first.replace('+', ' ', 1) if first.startswith('+') else first}",
        *(f"  {term}" for term in rest),
    ]


def equation(model: Estimates) -> list[str]:
    """The linear predictor, a term to a line. There is none to write where a coefficient is not finite."""
    values = model.estimates.copy()
    values[model.aliased] = 0
    if (
        not np.isfinite(values).all()
        or np.count_nonzero(values) > _MOST_TERMS
        or isinstance(model, CodeModel)
    ):
        return []
    names, label = list(model.encoder.structure.names), model.outcome.label
    offsets = [f"+ {term.source[1:-1]}" for term in model.offset_terms]
    offsets += [
        f"+ {'log(' * (option == 'exposure')}{name or option}{')' * (option == 'exposure')}"
        for option, name in model.row_options.items()
        if option in ("offset", "exposure")
    ]
    if isinstance(model, ClassModel) and model.is_ordinal:
        cuts = model.stack.predictors
        thresholds = [
            f"threshold({each}) = {text.number(value, 5)}"
            for each, value in zip(model.classes, values[:cuts], strict=False)
        ]
        return [
            f"logit P({label} ≤ j) = threshold(j) − score",
            "",
            *_sum("score", names[1:], values[cuts:], offsets),
            "",
            *thresholds,
        ]
    if isinstance(model, ClassModel):
        sides = [f"log(P({label} = {each}) / P({label} = {model.classes[0]}))" for each in model.classes[1:]]
        return [
            line
            for left, own in zip(sides, model.stack.coefficients(values), strict=True)
            for line in (*_sum(left, names, own), "")
        ][:-1]
    assert isinstance(model, Model)
    if isinstance(model, Recalibrated) and not model.is_folded:
        return []
    mean = f"P({model.outcome.describe()})" if model.family.is_binomial else f"E({label})"
    link = model.family.link.name
    left = {"identity": mean, "inverse": f"1 / {mean}", "inverse_squared": f"1 / {mean}²"}.get(
        link, f"{link} {mean}"
    )
    return _sum(left, names, values, offsets)


def methods(subject: Subject) -> Iterator[Block]:
    yield Paragraph(" ".join(_paragraph(subject)))
    if lines := equation(subject.model):
        yield Code(lines)
        if any(factor.levels is not None for factor in subject.model.encoder.structure.factors):
            yield Paragraph("A level in brackets counts 1 in the rows that have it, and otherwise 0.", "note")
