"""The methods paragraph of a report, and the model's equation."""

from collections.abc import Iterator
from itertools import islice
from typing import cast

import numpy as np

from glmstats import __version__
from glmstats.core import notes, text
from glmstats.core.documents.model import Block, Code, Paragraph
from glmstats.design.formula.expressions import Call, walk
from glmstats.design.formula.transforms import BINNABLE
from glmstats.inference.profile_intervals import limits_name
from glmstats.models.capabilities import NO_REPAIRS, as_fit, has
from glmstats.models.kinds.glm import Glm
from glmstats.models.model import Model
from glmstats.models.rows.missing import Filling
from glmstats.models.summaries import observed
from glmstats.reporting.subject import Subject

#: The findings that tell how a model was made.
_OF_METHOD = {
    kind.code
    for kind in (
        notes.refined,
        notes.matched_sets,
        notes.imputed,
        notes.pooled,
        notes.lone_strata,
        notes.case_control,
        notes.undersampled,
        notes.oversampled,
        notes.resampling_remark,
        notes.recalibrated_to_prevalence,
        notes.recalibrated_by_line,
        notes.recalibrated_by_curve,
    )
}
#: An equation is written out up to this many terms.
_MOST_TERMS = 60


def _estimation(subject: Subject) -> str:
    model = subject.model
    if (penalty := model.penalty) is not None:
        strength = f"alpha {penalty.alpha:.4g}, l1_ratio {penalty.l1_ratio:g}"
        if subject.search is not None:
            search = subject.search.search
            strength += f", chosen by {search.folds}-fold cross-validation of the {search.score.label}"
            if search.rule == "1se":
                strength += " with the one-standard-error rule"
        return f"penalised likelihood on standardised predictors ({strength})"
    if model.method == "firth":
        return "Firth's penalised likelihood"
    if model.status == "stopped":
        return "gradient descent, which was stopped before the maximum of the likelihood"
    criterion = model.words.criterion
    return f"weighted {criterion}" if model.terms.has_sampling_weights else criterion


def _variance_parameters(model: Model) -> Iterator[str]:
    likelihood = model.likelihood
    if likelihood.glm_family is None:
        return
    parameters = likelihood.glm_family.parameters
    if "power" in parameters:
        yield f"The variance was proportional to the mean to the power {text.plain(parameters['power'])}."
    if likelihood.estimates_scale and np.isfinite(model.scale):
        source = (
            "estimated with the groups' variance" if model.random_intercepts else "from Pearson's statistic"
        )
        yield f"The dispersion, {source}, was {text.number(model.scale, 4)}."
    if "theta" not in parameters:
        return
    theta = text.number(parameters["theta"], 4)
    if as_fit(model) is not None and not cast("Glm", likelihood).estimates_theta:
        yield f"Theta was set at {theta}, and not estimated."
    elif model.random_intercepts:
        yield f"Theta was {theta}."
    else:
        yield f"Theta was {theta}, and was held fixed for the standard errors."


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


def _named(source: str | None) -> str:
    return source or "given as an array"


def _design(model: Model) -> Iterator[str]:
    """Whatever a reader needs, beside the formula, to treat the rows in the same way."""
    terms = model.terms
    sources = {option: _named(source) for option, source in terms.row_options.items()}
    if terms.sets:
        yield f"The matched sets were identified by {text.joined(terms.sets)}."
    if model.cov_type == "survey":
        roles = {
            "var_weights": "sampling weights",
            "strata": "strata",
            "groups": "primary sampling units",
            "fpc": "a finite population correction",
        }
        parts = [f"{words} ({sources.pop(role)})" for role, words in roles.items() if role in sources]
        yield f"We allowed for the survey's {text.joined(parts)}, by Taylor linearisation."
    family = model.likelihood.glm_family
    weight = "precision" if family is not None and not family.is_binomial else "number of trials"
    if terms.has_sampling_weights:
        weight = "sampling weight"
    sentences = {
        "var_weights": f"Each row was weighted by its {weight} ({{}}).",
        "freq_weights": "Each row was repeated by its frequency weight ({}).",
        "exposure": "The logarithm of the exposure ({}) was an offset.",
        "offset": "The linear predictor had an offset ({}).",
        "subset": "Only the rows of a subset ({}) were fitted"
        + (", and the others stayed in the design." if model.cov_type == "survey" else "."),
    }
    yield from (sentence.format(sources[role]) for role, sentence in sentences.items() if role in sources)
    yield from (f"The linear predictor included {offset.label}." for offset in terms.offsets)
    if clusters := [sources[role] for role in ("groups", "second_groups") if role in sources]:
        yield f"Rows were clustered by {' and by '.join(clusters)}."
    if terms.filling is not None:
        yield from _filled(terms.filling)


def _filled(filling: Filling) -> Iterator[str]:
    names_by_treatment: dict[str, list[str]] = {}
    for name in filling.gappy:
        if name not in filling.indicators.values():
            treatment = "a level of their own"
        elif isinstance(filling.values[name], float):
            treatment = "the median and an indicator"
        else:
            treatment = "the commonest value and an indicator"
        names_by_treatment.setdefault(treatment, []).append(name)
    for treatment, names in names_by_treatment.items():
        yield f"Missing values of {text.joined(names)} got {treatment}."


def _learned(model: Model) -> Iterator[str]:
    """What the formula's transforms learned from the rows."""
    state = model.terms.encoder.state
    nodes = (node for factor in model.terms.structure.factors for node in walk(factor.expression.node))
    for call in dict.fromkeys(
        node for node in nodes if isinstance(node, Call) and node.function not in BINNABLE
    ):
        learned = state.get(call.text, {})
        if "knots" in learned:
            first, *inner, last = map(text.rounded, dict.fromkeys(learned["knots"]))
            within = f"knots at {text.joined(inner)}, and " if inner else ""
            yield f"{call.text} has {within}boundary knots at {first} and {last}."
        elif "breaks" in learned:
            yield (
                f"{call.text} is cut at "
                f"{text.joined([text.rounded(each) for each in learned['breaks'][1:-1]])}."
            )
        elif "center" in learned:
            yield (
                f"{call.text} takes off {text.rounded(learned['center'])} and divides by "
                f"{text.rounded(learned['scale'])}."
            )
        elif "value" in learned:
            yield f"{call.text} is {text.rounded(learned['value'])}."
        elif learned.get("norms"):
            yield f"{call.text} is orthonormal on the rows fitted."


def _paragraph(subject: Subject) -> Iterator[str]:
    model = subject.model
    fit = as_fit(model)
    size = model.nobs if fit is None else observed(fit.sample, fit.optimum)[0]
    yield (
        f"We modelled {subject.labels.modelled(model)} by {model.words.in_a_sentence}, fitted to "
        f"{text.counted(size, 'observation')} by {_estimation(subject)}."
    )
    if (rule := model.words.rule) is not None:
        yield f"The class is chosen by {rule}."
    if fit is not None and fit.rows.missing:
        yield f"We left out {text.counted(fit.rows.missing, 'row')} with a missing value."
    yield from _design(model)
    yield from islice(_learned(model), _MOST_TERMS)
    yield from (str(note) for note in model.findings if note.code in _OF_METHOD)
    if any(factor.expression.calls("s") for factor in model.terms.structure.factors):
        yield "Smooths are thin plate regression splines, and their errors are Bayesian."
    if model.random_intercepts:
        groupings = text.joined([intercept.groups.label for intercept in model.random_intercepts])
        yield (
            f"Each group of {groupings} had a normal random intercept, and effects are conditional on it. "
            "Curves, adjusted predictions and calibration on the rows fitted are averaged over its "
            "distribution."
        )
    yield from _variance_parameters(model)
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
    """The linear predictor, a term to a line. There is none to write where a coefficient is not finite."""
    values = model.coefs.values.copy()
    values[model.coefs.aliased] = 0
    if not has(model, NO_REPAIRS) or not np.isfinite(values).all() or np.count_nonzero(values) > _MOST_TERMS:
        return []
    return model.words.equation(model.terms, values)


def methods(subject: Subject) -> Iterator[Block]:
    yield Paragraph(" ".join(_paragraph(subject)))
    if lines := equation(subject.model):
        yield Code(lines)
        if any(factor.levels is not None for factor in subject.model.terms.structure.factors):
            yield Paragraph("A level in brackets counts 1 in the rows that have it, and otherwise 0.", "note")
