"""From the command line's model options to the call that fits."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import glmstats as gs
from glmstats.cli.options import split
from glmstats.core import notes
from glmstats.core.arguments import Data, annotations_of
from glmstats.core.errors import InputError, check_choice
from glmstats.engine.families.registry import FAMILY_NAMES
from glmstats.models.fit import Fit
from glmstats.prediction.glm_cv import CrossValidation

_STRATEGIES = ("ovo", "ovr", "ecoc")
_DESCENT = ("learning_rate", "batch_size", "loss_change", "gradient_norm", "max_iter", "standardize")
_FLAGS = {
    "folds": "cv",
    "p": "minkowski-p",
    "survey": "survey-weights",
    "sampling": "sampling or --prevalence",
}


@dataclass(frozen=True)
class Fitted:
    """A fit, with the cross-validation that chose it if one did."""

    fit: Fit
    search: CrossValidation | None

    @classmethod
    def of(cls, result: Fit | CrossValidation, remarks: Iterable[str]) -> Fitted:
        """``remarks`` say how the file was read."""
        search = result if isinstance(result, CrossValidation) else None
        fit = result.best if isinstance(result, CrossValidation) else result
        fit = replace(fit, remarks=tuple(notes.remark(words=words) for words in remarks))
        return cls(fit, None if search is None else replace(search, best=fit))

    @property
    def whole(self) -> Fit | CrossValidation:
        return self.fit if self.search is None else self.search


def _solver(options: dict[str, Any], seed: int) -> None:
    settings = {name: options.pop(name) for name in _DESCENT if name in options}
    batches = {"gd": None, "sgd": 1, "minibatch": 32}
    if settings:
        check_choice("With settings for a descent, --solver", options.setdefault("solver", "gd"), batches)
    if options.get("solver") in batches:
        options["solver"] = gs.GradientDescent(
            **{"batch_size": batches[options["solver"]], "seed": seed, **settings}
        )


def _sampling(options: dict[str, Any], seed: int) -> None:
    settings = {name: options.pop(name) for name in ("ratio", "correct") if name in options}
    if ("prevalence" in options and "sampling" in options) or (settings and "sampling" not in options):
        raise InputError(
            "--ratio and --uncorrected go with --sampling, and --prevalence goes alone. Choose one kind."
        )
    if "sampling" in options:
        options["sampling"] = {"undersample": gs.Undersample, "oversample": gs.Oversample}[
            options["sampling"]
        ](seed=seed, **settings)
    elif "prevalence" in options:
        options["sampling"] = gs.CaseControl(options.pop("prevalence"))


def _design(options: dict[str, Any], seed: int) -> None:
    parts = {name: options.pop(name) for name in ("strata", "psu", "fpc") if name in options}
    if "survey_weights" in options:
        options["survey"] = gs.Survey(options.pop("survey_weights"), **parts)
    elif parts:
        raise InputError(f"--{next(iter(parts))} is part of a survey's design. Give --survey-weights too.")
    if options.get("missing") == "impute":
        options["missing"] = gs.Impute(options.pop("m", 20), split(options.pop("using", None)), seed)
    elif options.keys() & {"m", "using"}:
        raise InputError("--imputations and --using go with --missing impute. Add it, or leave them out.")


def option_columns(options: Mapping[str, Any]) -> tuple[list[str], list[str]]:
    """The columns that the options name; and those of them that hold labels."""
    labels = [*(options.get("groups") or ()), *filter(None, map(options.get, ("strata", "psu")))]
    numbers = ("var_weights", "freq_weights", "offset", "exposure", "survey_weights", "fpc", "subset")
    return [*filter(None, map(options.get, numbers)), *labels, *(split(options.get("using")) or ())], labels


def _call_for(family: str, options: Mapping[str, Any]) -> str:
    if family in _STRATEGIES:
        return "multiclass"
    if family not in FAMILY_NAMES:
        return family
    return "glm_cv" if "folds" in options else "glm"


def fitter(given: Mapping[str, Any]) -> Callable[[str, Data], Fit | CrossValidation]:
    """A function of a formula and a frame. An option that the kind of model does not take is refused now."""
    options = {name: value for name, value in given.items() if value is not None}
    family = options.pop("family")
    seed = options.pop("seed")
    is_refined = options.pop("refine", False)
    monotone = options.pop("monotone", None)
    if monotone and not is_refined:
        raise InputError("--monotone goes with --refine. Add it, or leave --monotone out.")
    check_choice("family", family, (*FAMILY_NAMES, "multinomial", "ordinal", *_STRATEGIES))
    _solver(options, seed)
    _sampling(options, seed)
    _design(options, seed)
    call = _call_for(family, options)
    for name in options:
        if name not in annotations_of(getattr(gs, call)):
            model = "--cv" if call == "glm_cv" else f"--family {family}"
            if name in ("score", "rule"):
                model += " without --cv"
            raise InputError(
                f"--{_FLAGS.get(name, name).replace('_', '-')} does not go with {model}. Leave it out."
            )
    if "order" in options:
        options["order"] = [each.strip() for each in options["order"].split(",")]
    options |= {
        "glm": {"family": family},
        "glm_cv": {"family": family, "seed": seed},
        "multiclass": {"strategy": family, "seed": seed},
    }.get(call, {})
    fit = partial(getattr(gs, call), **options)
    if not is_refined:
        return fit
    if call != "glm":
        raise InputError(
            f"--refine does not go with {'--cv' if call == 'glm_cv' else f'--family {family}'}. Leave it out."
        )
    return lambda formula, data: gs.refine(fit(formula, data), monotone=monotone, seed=seed)
