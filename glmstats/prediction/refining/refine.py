"""The call that refines a fit, and the measure of what that gained."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TypedDict

import numpy as np

from glmstats.core import notes
from glmstats.core.errors import InputError, check_seed
from glmstats.core.notes import Note
from glmstats.design.formula.parsing import term_label, term_variables
from glmstats.design.formula.rules import conditions_of, in_words
from glmstats.engine.threads import serial_blas
from glmstats.models.capabilities import ALL_ROWS, NOT_POOLED, ONE_MEAN, needs
from glmstats.models.fit import CostlyFinding, Fit
from glmstats.models.kinds.base import Solver
from glmstats.models.kinds.glm import Glm, as_glm
from glmstats.prediction.held_out_losses import FOLDS, held_out_losses
from glmstats.prediction.refining.monotone import checked_directions
from glmstats.prediction.refining.selection import Refinement, is_pair, is_ranked_curve


class Chosen(TypedDict):
    """The terms that refining added, in words."""

    curves: list[str]
    pairs: list[list[str]]
    rules: list[str]


@needs(ALL_ROWS, ONE_MEAN, NOT_POOLED)
def refine(fit: Fit, *, monotone: Mapping[str, int] | None = None, seed: int = 0) -> Fit:
    """Find the best readable model on a fit's predictors, rows and options.

    Numbers get curves where those raise the marginal likelihood, slopes and the levels of factors are shrunk,
    and the few pairs that matter are added. So is the rule of any group that the audit would still name. The
    result is an ordinary fit. Its notes say what changed, and what that gained on held-out folds, which are
    run when the notes are first read. A saved model keeps that gain only if they were read before. Its terms
    were chosen on these rows, so it has no p-values, and ``validate`` repeats the choice. Beyond the range of
    the rows, each predictor is held at its last value.

    Parameters
    ----------
    monotone
        For some numbers, 1 if predictions must never fall along it, or -1 if they must never rise. Each then
        enters by its own line or curve, and by no other term.
    seed
        For the folds that measure the gain. The model does not depend on it.

    Examples
    --------
    >>> import glmstats as gs, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> x, z = rng.normal(size=(2, 3000))
    >>> rows = {"x": x, "z": z, "y": rng.logistic(size=3000) < np.sin(2 * x) + z}
    >>> gs.refine(gs.logit("y ~ x + z", rows)).formula
    'y ~ s(x) + z'
    """
    check_seed(seed)
    directions = checked_directions(monotone, fit)
    if isinstance(fit.plan.tuning, Refinement):
        if not directions.items() <= fit.plan.tuning.monotone.items():
            raise InputError("This fit is refined already. Refine the plain fit, with monotone.")
        return fit
    glm = Glm(fit.family, as_glm(fit.likelihood).estimates_theta)
    refinement = Refinement(fit.terms, glm, monotone=directions)
    plan = replace(fit.plan, solver=Solver(), tuning=refinement)
    with np.errstate(all="ignore"):
        refined = refinement.run(fit.sample, plan, with_errors=True, label="Refining")
    gain = CostlyFinding(partial(_held_out_gain, fit, refined, seed))
    return replace(
        refined, kept_findings=(_changes(refined, directions),), costly_finding=gain, remarks=fit.remarks
    )


def chosen_terms(refined: Fit) -> Chosen:
    terms = refined.terms.structure.terms
    return Chosen(
        curves=[term_variables(term)[0] for term in filter(is_ranked_curve, terms)],
        pairs=[list(term_variables(term)) for term in filter(is_pair, terms)],
        rules=[in_words(conditions) for term in terms if (conditions := conditions_of(term))],
    )


def _changes(refined: Fit, monotone: Mapping[str, int]) -> Note:
    terms = refined.terms.structure.terms
    factors = [
        term_variables(term) for term in terms if len(term) == 1 and term_label(term).startswith("(1 |")
    ]
    return notes.refined(
        **chosen_terms(refined),
        monotone=dict(monotone),
        factors=[":".join(each) for each in (*factors, *refined.terms.groupings)],
    )


@serial_blas()
@np.errstate(all="ignore")
def _held_out_gain(plain: Fit, refined: Fit, seed: int) -> Note:
    try:
        plain.sample.check_unchanged()
        every = held_out_losses(replace(plain, plan=replace(plain.plan, tuning=None)), refined, seed)
    except InputError:
        return notes.gain_unknown()
    known = every[np.isfinite(every["before"] + every["after"])]
    if not (plain_loss := float(known["before"].sum())) > 0:
        return notes.gain_unknown()
    saved = known["before"] - known["after"]
    gaps = saved - known["repeats"] * saved.sum() / known["repeats"].sum()
    is_clustered = known["cluster"].notna().all()
    squares = gaps.groupby(known["cluster"]).sum() ** 2 if is_clustered else gaps**2 / known["repeats"]
    return notes.gain_on_folds(
        loss="log loss" if plain.family.is_binomial else "deviance",
        gain=float(saved.sum() / plain_loss),
        error=float(np.sqrt(squares.sum()) / plain_loss),
        folds=every["fold"].nunique(),
        of=FOLDS,
        impossible=int(every["repeats"][np.isinf(every["before"])].sum()),
    )
