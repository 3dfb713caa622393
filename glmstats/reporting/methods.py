"""The methods paragraph of a report, and the model's equation."""

from collections.abc import Iterator

import numpy as np

from glmstats import __version__
from glmstats.core import text
from glmstats.core.documents.model import Block, Code, Paragraph
from glmstats.inference.profile_intervals import limits_name
from glmstats.models.capabilities import NO_REPAIRS, ONE_MEAN, as_fit, has
from glmstats.models.how_made import estimation, how_made
from glmstats.models.model import Model
from glmstats.models.summaries import observed
from glmstats.reporting.subject import Subject

#: An equation is written out up to this many terms.
_MOST_TERMS = 60


def _choice_of_penalty(subject: Subject) -> str:
    if subject.search is None:
        return ""
    search = subject.search.search
    rule = " with the one-standard-error rule" if search.rule == "1se" else ""
    return f", chosen by {search.folds}-fold cross-validation of the {search.score.label}{rule}"


def _errors(subject: Subject) -> Iterator[str]:
    model = subject.model
    if (covariance := model.coefs.covariance) is None:
        return
    kind = limits_name(model) if subject.interval == "profile" else "Wald"
    limits = f"{text.percent(subject.level)} {kind} limits"
    if model.inflation != 1:
        yield (
            f"We give {limits}, corrected for overdispersion: the model-based standard errors are multiplied "
            f"by {text.number(model.inflation**0.5)}, the root of Pearson's dispersion."
        )
    elif not model.variance.is_robust:
        yield f"We give model-based standard errors and {limits}."
        if covariance.varies_df and covariance.within is None:
            yield "Tests and limits are on Satterthwaite's degrees of freedom."
    else:
        has_one_df = covariance.within is None and not covariance.varies_df and np.isfinite(covariance.df)
        df = f" on {text.count(covariance.df)} degrees of freedom" if has_one_df else ""
        yield (
            f"We give robust standard errors, {covariance.method}, with {covariance.tests}{df} and {limits}."
        )
    if covariance.within is not None:
        yield "Tests are on Barnard and Rubin's degrees of freedom, and joint tests are D1."


def _paragraph(subject: Subject) -> Iterator[str]:
    model = subject.model
    fit = as_fit(model)
    size = model.nobs if fit is None else observed(fit.sample, fit.optimum)[0]
    yield (
        f"We modelled {subject.labels.modelled(model)} by {model.words.in_a_sentence}, fitted to "
        f"{text.counted(size, 'observation')} by {estimation(model, _choice_of_penalty(subject))}."
    )
    if (rule := model.words.rule) is not None:
        yield f"The class is chosen by {rule}."
    if fit is not None and fit.rows.missing:
        yield f"We left out {text.counted(fit.rows.missing, 'row')} with a missing value."
    yield from how_made(model)
    yield from _errors(subject)
    if subject.focus is not None and subject.audit is not None:
        yield "We tested the model for curvature, interactions and a wrong link."
    elif (audit := subject.audit) is not None:
        yield (
            "We tested the probabilities for curvature, interactions and a wrong link on "
            f"{'held-out' if audit.is_held_out else 'the fitted'} rows, and judged their error against a "
            f"tolerance of a factor of {text.plain(audit.tolerance)} on the odds."
        )
    if subject.check is not None and subject.check.agrees:
        yield f"We used glmstats {__version__}, and confirmed the estimates with statsmodels."
    else:
        yield f"We used glmstats {__version__}."


def equation(model: Model) -> list[str]:
    """The linear predictor, a term to a line. None is written for curves, or for infinite coefficients."""
    values = model.coefs.values.copy()
    values[model.coefs.aliased] = 0
    if not has(model, NO_REPAIRS) or not np.isfinite(values).all() or np.count_nonzero(values) > _MOST_TERMS:
        return []
    if any(factor.fields and factor.levels is None for factor in model.terms.structure.factors):
        return []
    return model.words.equation(model.terms, values)


def methods(subject: Subject) -> Iterator[Block]:
    yield Paragraph(" ".join(_paragraph(subject)))
    if lines := equation(subject.model):
        yield Code(lines)
        if any(factor.levels is not None for factor in subject.model.terms.structure.factors):
            yield Paragraph("A level in brackets counts 1 in the rows that have it, and otherwise 0.", "note")
    elif has(subject.model, ONE_MEAN):
        yield Paragraph("No short equation gives this model's predictions. Its scorecard lists their parts.")
