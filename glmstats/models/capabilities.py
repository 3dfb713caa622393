"""What an analysis needs of a model. Refusals, a report's sections and the manual's table come from here."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from inspect import signature
from typing import Any, Concatenate, Protocol, cast

import pandas as pd

from glmstats.core.errors import InputError
from glmstats.core.spelling import option
from glmstats.engine.threads import serial_blas
from glmstats.models.fit import Fit
from glmstats.models.model import Model
from glmstats.models.other_packages import naming_counterparts


class Selection(Protocol):
    """A result of ``glm_cv``. It works wherever its best fit does."""

    @property
    def best(self) -> Fit: ...


@dataclass(frozen=True)
class Need:
    """``lacking`` says why a model does not have it, with the remedy; or gives None if it does."""

    words: str
    lacking: Callable[[Model], str | None]


def _rows(model: Model) -> str | None:
    return (
        None
        if isinstance(model, Fit)
        else "a loaded or recalibrated model holds no rows. Refit the model to its data"
    )


def _all_rows(model: Model) -> str | None:
    if isinstance(model, Fit) and model.stream is not None:
        return (
            "a streamed fit keeps only a sample. Use its Wald limits and tests, or fit a frame that is in "
            "memory"
        )
    return _rows(model)


def _likelihood(model: Model) -> str | None:
    return (
        None
        if model.likelihood.is_maximised
        else "this model is put together from binary fits. Use each of its .fits"
    )


def _outputs(model: Model) -> str | None:
    if model.likelihood.has_outputs:
        return None
    return "a model of matched sets gives no probabilities. Use its odds ratios, anova and profile limits"


def _observed(model: Model) -> str | None:
    if isinstance(model, Fit) and model.imputations:
        return (
            "this fit is pooled over imputations. Use its Wald limits and anova, or for predictions refit "
            f"with {option('missing', 'indicator')}"
        )
    return None


def _classes(model: Model) -> str | None:
    return None if model.likelihood.glm_family is None else f"this is a {model.words.description.lower()}"


def _one_mean(model: Model) -> str | None:
    return _one_predictor(model) or _outputs(model)


def _one_predictor(model: Model) -> str | None:
    if model.likelihood.glm_family is not None:
        return None
    return (
        _likelihood(model) or f"this is a {model.words.description.lower()}. Use effects or marginal_effects"
    )


def _binomial(model: Model) -> str | None:
    family = model.likelihood.glm_family
    if family is not None and family.is_binomial:
        return _outputs(model)
    return (
        _likelihood(model)
        or f"this is a {model.words.description.lower()}. Use a model such as one from logit"
    )


def _probabilities(model: Model) -> str | None:
    return None if model.likelihood.glm_family is None else _binomial(model)


def _errors(model: Model) -> str | None:
    if model.penalty is not None:
        return f"this fit is penalised. Refit without {option('alpha')}"
    if model.status == "stopped":
        return f"this descent stopped short of the maximum. Refit with {option('solver', 'auto')}"
    return _likelihood(model)


def _maximum(model: Model) -> str | None:
    if model.likelihood.shrinks:
        return "this model has shrunk terms or random intercepts. Use its Wald limits"
    return _errors(model)


def _tests(model: Model) -> str | None:
    if model.likelihood.has_tests:
        return None
    return "this model's terms were chosen on its rows, so no test holds. Use the plain fit"


def _groups(model: Model) -> str | None:
    return (
        None
        if model.random_intercepts
        else "this model has none. In a generalized linear model, (1 | g) gives them"
    )


def _model_errors(model: Model) -> str | None:
    if not model.variance.is_robust:
        return _observed(model)
    if model.cov_type == "survey":
        return "they would ignore the survey's design. Use its Wald limits"
    return f"they would ignore this fit's {model.cov_type} errors. Use its Wald limits"


def _linear(model: Model) -> str | None:
    return (
        "this model's repair is not part of them. Compare its predictions instead" if model.repairs else None
    )


ROWS = Need("the rows that were fitted", _rows)
ALL_ROWS = Need("all the rows", _all_rows)
LIKELIHOOD = Need("a likelihood", _likelihood)
ERRORS = Need("estimates with standard errors", _errors)
TESTS = Need("p-values", _tests)
GROUPS = Need("random intercepts", _groups)
MAXIMUM = Need("the maximum of the likelihood", _maximum)
MODEL_ERRORS = Need("limits from the likelihood alone", _model_errors)
ONE_MEAN = Need("a generalized linear model", _one_mean)
ONE_PREDICTOR = Need("one linear predictor", _one_predictor)
CLASSES = Need("a model of many classes", _classes)
OUTPUTS = Need("predictions", _outputs)
NOT_POOLED = Need("one table of rows", _observed)
BINOMIAL = Need("the probabilities of a binomial model", _binomial)
PROBABILITIES = Need("the probabilities of a binomial model or of many classes", _probabilities)
NO_REPAIRS = Need("coefficients that give the predictions", _linear)

#: What each analysis needs.
NEEDS: dict[Callable[..., Any], tuple[Need, ...]] = {}


def has(model: Model, *needed: Need) -> bool:
    return all(need.lacking(model) is None for need in needed)


def applies(analysis: Callable[..., Any], model: Model) -> bool:
    return has(model, *NEEDS[analysis])


def require(model: Model, what: str, *needed: Need) -> None:
    """Refuse a model that lacks something, in a sentence whose subject is ``what``."""
    for need in needed:
        if (reason := need.lacking(model)) is not None:
            raise InputError(f"{what} needs {need.words}, but {reason}.")


def require_fit(model: Model, what: str) -> Fit:
    require(model, what, ROWS)
    assert isinstance(model, Fit)
    return model


def as_fit(model: Model | None) -> Fit | None:
    """The model as a fit, if it holds its rows."""
    return model if isinstance(model, Fit) else None


def as_model(given: object) -> Model | None:
    """A model as it stands, or the one that a cross-validation chose; or None for anything else."""
    if not isinstance(given, Model | pd.DataFrame | pd.Series):
        given = getattr(given, "best", None)
    return given if isinstance(given, Model) else None


def checked(given: object, what: str, *needed: Need) -> Model:
    """The model that was passed to ``what``, if it has all that is needed and its rows are as they were."""
    if (model := as_model(given)) is None:
        raise InputError(
            f"{what} needs a fit from glmstats, such as one from glm or logit, not a {type(given).__name__}."
        )
    require(model, what, *needed)
    if isinstance(model, Fit):
        model.sample.check_unchanged()
    elif model.repaired_on is not None:
        model.repaired_on[0].check_unchanged()
    return model


def _declared(
    analysis: Callable[..., Any], needed: tuple[Need, ...], takes_others: bool
) -> Callable[..., Any]:
    first = next(iter(signature(analysis).parameters))

    @naming_counterparts
    @wraps(analysis)
    def run(*arguments: Any, **options: Any) -> Any:
        if first in options and not arguments:
            arguments = (options.pop(first),)
        with serial_blas():
            if arguments and not (takes_others and as_model(arguments[0]) is None):
                arguments = (checked(arguments[0], analysis.__name__, *needed), *arguments[1:])
            return analysis(*arguments, **options)

    NEEDS[run] = needed
    return run


class _Decorator(Protocol):
    def __call__[Given: Model, **Options, Result](
        self, analysis: Callable[Concatenate[Given, Options], Result], /
    ) -> Callable[Concatenate[Given | Selection, Options], Result]: ...


def needs(*needed: Need) -> _Decorator:
    """Declare what an analysis needs of its first argument, which is then checked before it runs."""
    return cast(_Decorator, lambda analysis: _declared(analysis, needed, takes_others=False))


def needs_if_model[Function: Callable[..., Any]](*needed: Need) -> Callable[[Function], Function]:
    """The same for an analysis that also takes something else in a model's place, such as plain outcomes."""

    def declare(analysis: Function) -> Function:
        return cast(Function, _declared(analysis, needed, takes_others=True))

    return declare
