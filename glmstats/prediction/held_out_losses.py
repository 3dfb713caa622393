"""Sets two fits against each other on folds that are held out of both."""

from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd

from glmstats.core.errors import ConvergenceError, InputError
from glmstats.core.progress import with_progress
from glmstats.models.fit import Fit
from glmstats.models.procedure import Procedure
from glmstats.models.rows import folds
from glmstats.prediction.scoring import on_own_rows

#: Losses are taken on these folds, or on as few of them as hold this many observations.
FOLDS = 5
_ENOUGH_HELD_OUT = 20_000


def held_out_losses(before: Fit, after: Fit, seed: int) -> pd.DataFrame:
    """For two fits of the same rows, the deviance of each row when it is held out of both procedures.

    The columns are ``before`` and ``after``, and the row's ``fold``, ``repeats`` there and ``cluster``. A
    fold that either cannot fit is left out.
    """
    first = Procedure(before, with_columns=True)
    second = Procedure(after, with_columns=True)
    sample = first.sample
    count = min(FOLDS, folds.most_folds(sample))
    used = min(count, -(-_ENOUGH_HELD_OUT * count // int(sample.observations)))
    held_out = folds.held_out(sample, count, seed, before.family.is_binomial) if count > 1 else ()
    row_weights = replace(on_own_rows(before), sample=sample).population_weights / first.frequencies
    scored = []
    for number, held in enumerate(with_progress(islice(held_out, used), "Held-out folds", used)):
        rows = np.flatnonzero(held)
        clusters = np.nan if sample.clusters is None else sample.clusters[rows]
        losses = {"fold": number, "repeats": held[rows], "cluster": clusters}
        weights = held[rows] * row_weights[rows]
        with suppress(ConvergenceError, InputError):
            for name, procedure in (("before", first), ("after", second)):
                refit = procedure.refit(first.frequencies - held, number)
                eta = procedure.predictor(refit, rows, knows_groups=not before.terms.groupings)
                losses[name] = weights * before.family.unit_deviance(sample.y[rows], eta)
            scored.append(pd.DataFrame(losses))
    if not scored:
        raise InputError("No fold of these rows can be held out.")
    return pd.concat(scored, ignore_index=True)
