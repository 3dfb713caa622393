"""What a model says of how it was made, in sentences for a methods paragraph."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from glmstats.core import notes, text
from glmstats.design.formula.expressions import Call, walk
from glmstats.design.formula.transforms import BINNABLE
from glmstats.models.capabilities import as_fit
from glmstats.models.kinds.glm import as_glm
from glmstats.models.model import Model
from glmstats.models.rows.missing import Filling

#: The findings that tell how a model was made.
_OF_METHOD = {
    kind.code
    for kind in (
        notes.refined,
        notes.gain_on_folds,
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
        notes.recalibrated_by_refining,
    )
}
#: So many transforms say what they learned.
_MOST_TRANSFORMS = 60


def estimation(model: Model, choice_of_penalty: str) -> str:
    """The method of fitting, to follow "by"."""
    if (penalty := model.penalty) is not None:
        strength = f"alpha {penalty.alpha:.4g}, l1_ratio {penalty.l1_ratio:g}{choice_of_penalty}"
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
    if as_fit(model) is not None and not as_glm(likelihood).estimates_theta:
        yield f"Theta was set at {theta}, and not estimated."
    elif model.random_intercepts:
        yield f"Theta was {theta}."
    else:
        yield f"Theta was {theta}, and was held fixed for the standard errors."


def _named(source: str | None) -> str:
    return source or "given as an array"


def _design(model: Model) -> Iterator[str]:
    """How the rows were weighted, clustered and filled."""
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


def how_made(model: Model) -> Iterator[str]:
    """Whatever a reader needs to fit the same model, beside its formula and its errors."""
    yield from _design(model)
    yield from islice(_learned(model), _MOST_TRANSFORMS)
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
