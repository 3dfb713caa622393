"""How far each row moves a fit. With frequency weights, that is one repeat of the row."""

import numpy as np
import pandas as pd

from glmstats.core.arrays import Vector, floats
from glmstats.core.errors import InputError
from glmstats.core.tables import Table
from glmstats.engine import passes
from glmstats.inference.diagnostics.residuals import residual_values
from glmstats.models.capabilities import MAXIMUM, ONE_MEAN, ROWS, needs
from glmstats.models.fit import Fit
from glmstats.models.variance.last_step import FULL_LEVERAGE

#: The most numbers in a table of DFBETAs: 2 GB.
_MOST_DFBETAS = 250_000_000


def _leverage(fit: Fit) -> tuple[Vector, Vector]:
    """The leverage, and what it leaves: NaN where a row fixes a coefficient by itself, or is separated."""
    leverage = np.minimum(fit.optimum.last_step().leverage(), 1)
    for at_end in (fit.optimum.solution.separated, fit.optimum.solution.on_edge):
        if at_end is not None:
            leverage[at_end] = np.nan
    return leverage, np.where(leverage > FULL_LEVERAGE, np.nan, 1 - leverage)


@needs(ROWS, ONE_MEAN, MAXIMUM)
def influence(fit: Fit) -> Table:
    """Leverage, Cook's distance, and standardised and studentised residuals, as R defines them.

    They are one-step approximations to leaving each row out (Pregibon 1981), exact for the linear model.

    Examples
    --------
    >>> import glmstats as gs
    >>> fit = gs.logit("vote ~ age + party", gs.datasets.election())
    >>> round(float(gs.influence(fit)["leverage"].sum()), 6)
    4.0
    """
    fit = fit.as_estimated
    leverage, rest = _leverage(fit)
    pearson = residual_values(fit, "pearson")
    deviance = residual_values(fit, "deviance")
    with np.errstate(all="ignore"):
        studentised = np.copysign(np.sqrt(deviance**2 + leverage * pearson**2 / rest), deviance)
        columns = {
            "leverage": leverage,
            "cooks_distance": (pearson / rest) ** 2 * leverage / (fit.scale * fit.rank),
            "standardised_residual": deviance / np.sqrt(fit.scale * rest),
            "studentised_residual": studentised
            / (_sigma_without(fit, deviance, rest) if fit.family.estimates_scale else 1),
        }
    frame = pd.DataFrame(columns, index=fit.sample.index)
    return Table.of(
        frame, f"Influence of each row on the model for {fit.terms.outcome.describe()}", model_notes=fit.notes
    )


def _sigma_without(fit: Fit, deviance: Vector, rest: Vector) -> Vector:
    return floats(np.sqrt((fit.deviance - deviance**2 / rest) / np.float64(fit.df_resid - 1)))


@needs(ROWS, ONE_MEAN, MAXIMUM)
def dfbetas(fit: Fit, *, standardised: bool = True) -> pd.DataFrame:
    """How far each row moves each coefficient: the estimate with the row, less that without.

    These are R's one-step ``dfbetas``, in standard errors, or with ``standardised=False`` its ``dfbeta``.

    Examples
    --------
    >>> import glmstats as gs
    >>> gs.dfbetas(gs.ols("y ~ 1", {"y": [0, 0, 3]}), standardised=False)["Intercept"].round(6).tolist()
    [-0.5, -0.5, 1.0]
    """
    fit = fit.as_estimated
    names = fit.terms.structure.names
    rows = fit.optimum.last_step()
    if rows.design.size * len(names) > _MOST_DFBETAS:
        raise InputError(
            f"DFBETAs would take more than {_MOST_DFBETAS:,} numbers. Use influence for Cook's distance."
        )
    deviance = residual_values(fit, "deviance")
    _, rest = _leverage(fit)
    effect = fit.coefs.basis.expand(rows.inverse)
    with np.errstate(all="ignore"):
        push = deviance * np.sqrt(rows.single_terms()[1]) / rest
        if standardised:
            push /= _sigma_without(fit, deviance, rest)
            effect = effect / np.sqrt(fit.coefs.basis.expand(effect.T).diagonal())[:, None]
        changes = passes.times_each(rows.design, effect)
        changes *= push
    changes[~np.isfinite(fit.params.to_numpy())] = np.nan
    return pd.DataFrame(changes.T, fit.sample.index, names.view(), copy=False)
