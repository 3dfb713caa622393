"""The methods paragraph of a report, and the model's equation."""

import math
from collections.abc import Iterator

import numpy as np

from glmstats import __version__
from glmstats.auditing.points import DRAWS
from glmstats.core import text
from glmstats.core.documents.model import Block, Code, Paragraph
from glmstats.inference.anova import uses_likelihood_ratio
from glmstats.inference.profile_intervals import limits_name
from glmstats.models.capabilities import ALL_ROWS, NO_REPAIRS, ONE_MEAN, ONE_PREDICTOR, as_fit, has
from glmstats.models.how_made import estimation, how_made
from glmstats.models.model import Model
from glmstats.models.summaries import observed
from glmstats.reporting.fit_sections import has_term_tests
from glmstats.reporting.opening import on_sampling
from glmstats.reporting.probability_sections import validation_plan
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


def _effects(subject: Subject) -> Iterator[str]:
    if (fit := subject.for_effects) is None:
        return
    if has(fit, ALL_ROWS, ONE_PREDICTOR) and (
        subject.crude if subject.focus is None else len(fit.terms.predictors) > 1
    ):
        yield "Crude effects come from refits without the other predictors."
    if subject.prevalence is not None and subject.needs_prevalence_correction and subject.for_risks:
        yield f"Absolute risks were corrected to a prevalence of {text.percent(subject.prevalence)}."


def _audit(subject: Subject) -> Iterator[str]:
    defects = "for curvature, interactions and a wrong link"
    if (audit := subject.audit) is None:
        if subject.focus is None and subject.external is not None:
            size = text.counted(round(subject.external.size), "held-out observation")
            yield f"We compared the predictions with the outcomes of {size}."
        return
    if subject.focus is not None:
        yield f"We tested the model {defects}."
        return
    rows = text.counted(round(audit.rows), "held-out observation") if audit.is_held_out else "the rows fitted"
    yield f"We tested the probabilities {defects} on {rows}."
    if math.isnan(audit.points.estimate):
        return
    source = "those tests"
    if audit.answer.has_draws:
        source += f" and {DRAWS} posterior draws from a more flexible model of the same rows"
    yield (
        "Their error in percentage points is the mean gap between the stated and the true probability, "
        f"estimated from {source}, with bounds of about 90%."
    )


def _validation(subject: Subject) -> Iterator[str]:
    if (plan := validation_plan(subject)) is None:
        return
    ways = [f"{plan.resamples} bootstrap resamples, to correct for optimism,"] if plan.resamples else []
    ways.append(f"{plan.folds}-fold cross-validation")
    yield f"We estimated the performance on new rows by {' and by '.join(ways)} (seed {subject.seed})."


def _paragraph(subject: Subject, is_compared: bool) -> Iterator[str]:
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
    yield from _effects(subject)
    is_full = subject.focus is None and not is_compared
    if is_full and fit is not None and has_term_tests(fit):
        yield f"Terms were tested by {'likelihood ratio' if uses_likelihood_ratio(fit) else 'Wald'} tests."
    yield from _audit(subject)
    if is_full:
        yield from _validation(subject)
        yield from on_sampling(subject)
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


def methods(subject: Subject, *, is_compared: bool = False) -> Iterator[Block]:
    """A comparison of models has neither term tests nor the bootstrap, so it does not claim them."""
    yield Paragraph(" ".join(_paragraph(subject, is_compared)))
    if lines := equation(subject.model):
        yield Code(lines)
        if any(factor.levels is not None for factor in subject.model.terms.structure.factors):
            yield Paragraph("A level in brackets counts 1 in the rows that have it, and otherwise 0.", "note")
    elif has(subject.model, ONE_MEAN):
        yield Paragraph("No short equation gives this model's predictions. Its scorecard lists their parts.")
