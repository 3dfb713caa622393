"""What a report can afford to compute."""

from glmstats.models.fit import Fit

#: A part that needs a pass or a refit for each level, term or resample is left out when it would touch
#: more numbers than this, which takes a few seconds. The report then names the call that gives it.
_MOST_WORK = 2e9
#: A refit costs about this many passes over the rows.
_PASSES_IN_A_FIT = 12
#: One that meets separation or a boundary costs about this many plain ones.
_HARD_FIT_COST = 11
#: Finding the directions of separation costs about this much for each number in them.
_COST_OF_RAYS = 2e4


def affords(fit: Fit, refits: float) -> bool:
    """Whether so many refits take no more than a few seconds."""
    design = fit.sample.design
    width = len(fit.coefs.beta)
    predictors = max(width // max(design.width, 1), 1)
    work = _PASSES_IN_A_FIT * (design.size * (design.row_size + 10) * predictors**2 + width**3 / 500)
    if fit.status != "converged":
        work *= _HARD_FIT_COST
    if fit.coefs.non_estimable is not None:
        work += _COST_OF_RAYS * fit.coefs.non_estimable.rays.nnz
    return refits * work <= _MOST_WORK
