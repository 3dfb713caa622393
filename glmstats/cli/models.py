"""From the command line's model options to the call that fits."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import glmstats as gs
from glmstats.errors import InputError, check_choice
from glmstats.families.registry import FAMILY_NAMES

_STRATEGIES = ("ovo", "ovr", "ecoc")
_WEIGHTS, _ERRORS, _PENALTY = ("var_weights", "freq_weights"), ("cov_type", "groups"), ("alpha", "l1_ratio")
_GLM = ("link", "power", "theta", "event", "offset", "exposure", "sampling", *_WEIGHTS)
_TAKES = {
    "glm": (*_GLM, *_ERRORS, *_PENALTY, "method", "solver"),
    "cv": (*_GLM, "groups", "l1_ratio", "folds", "score", "rule"),
    "multinomial": (*_WEIGHTS, *_ERRORS, *_PENALTY, "reference"),
    "ordinal": (*_WEIGHTS, *_ERRORS, "offset", "order"),
    "codes": (
        *_WEIGHTS,
        *_PENALTY,
        "method",
        "solver",
        "sampling",
        "ties",
        "codes",
        "ternary",
        "length",
        "decoding",
        "p",
    ),
}
_DESCENT = ("learning_rate", "batch_size", "loss_change", "gradient_norm", "max_iter", "standardize")
_FLAGS = {"folds": "cv", "p": "minkowski-p", "sampling": "sampling or --prevalence"}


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


def fitter(given: Mapping[str, Any]) -> Callable[[str, Any], Any]:
    """A function of a formula and a frame. An option that the kind of model does not take is refused now."""
    options = {name: value for name, value in given.items() if value is not None}
    family, seed = options.pop("family"), options.pop("seed")
    check_choice("family", family, (*FAMILY_NAMES, "multinomial", "ordinal", *_STRATEGIES))
    _solver(options, seed)
    _sampling(options, seed)
    kind = (
        "codes"
        if family in _STRATEGIES
        else family
        if family not in FAMILY_NAMES
        else "cv"
        if "folds" in options
        else "glm"
    )
    for name in options:
        if name not in _TAKES[kind]:
            model = (
                "--cv"
                if kind == "cv"
                else f"--family {family}" + " without --cv" * (name in ("score", "rule"))
            )
            raise InputError(
                f"--{_FLAGS.get(name, name).replace('_', '-')} does not go with {model}. Leave it out."
            )
    if "order" in options:
        options["order"] = [each.strip() for each in options["order"].split(",")]
    if kind == "glm":
        return partial(gs.glm, family=family, **options)
    if kind == "cv":
        return partial(gs.glm_cv, family=family, seed=seed, **options)
    return (
        partial(gs.multiclass, strategy=family, seed=seed, **options)
        if kind == "codes"
        else partial(getattr(gs, kind), **options)
    )
