"""The groups' own effects in a model with random intercepts."""

import numpy as np
import pandas as pd

from glmstats.core import text
from glmstats.core.arrays import Vector
from glmstats.core.intervals import critical_value
from glmstats.core.tables import Layout, Table
from glmstats.models.capabilities import GROUPS, needs
from glmstats.models.kinds.random_intercepts import RandomIntercept
from glmstats.models.model import Model
from glmstats.models.tabulation import model_table


@needs(GROUPS)
def random_effects(fit: Model, *, level: float = 0.95) -> Table:
    """Each group's effect on the linear predictor: its posterior mean, given the estimates.

    The effects are shrunk towards 0, and most of all in small groups. Where the link gives a ratio, the
    column ``ratio`` compares the group with a typical one. Errors and limits allow for the doubt about the
    coefficients and the groups' deviation, so they have a width even where that is estimated as 0.

    Examples
    --------
    >>> import glmstats as gs
    >>> fit = gs.logit("vote ~ age + (1 | education)", gs.datasets.election())
    >>> gs.random_effects(fit)["level"].tolist()
    ['degree', 'school', 'some college']
    """
    frames = []
    for intercept in fit.random_intercepts:
        groups = intercept.groups
        names = groups.names
        columns: dict[str, object] = {"factor": groups.label, "level": names, "n": intercept.sizes}
        columns |= _with_limits(intercept, level)
        frames.append(pd.DataFrame(columns, [f"{groups.label}[{name}]" for name in names]))
    frame = pd.concat(frames)
    footnotes = ["Each effect is a posterior mean, which is shrunk towards 0."]
    if (measure := fit.measure).is_ratio:
        frame["ratio"] = np.exp(frame["estimate"])
        footnotes.append(f"The ratio is the group's {measure.name} against a group whose effect is 0.")
    title = f"Random intercepts on the {fit.family.link.name} scale, with {text.percent(level)} limits"
    return model_table(
        fit, frame, title, footnotes, layout=Layout(ratios=("ratio",), unprinted=("factor", "level"))
    )


def _with_limits(intercept: RandomIntercept, level: float) -> dict[str, Vector]:
    """The limits are posterior quantiles, stretched to the estimate if a deviation of 0 leaves it outside."""
    estimates = intercept.posterior.means
    doubt = intercept.doubt
    z = critical_value(level, np.inf)
    errors = doubt.errors(estimates)
    limits = {
        "std_error": errors,
        "low": np.minimum(doubt.quantiles(-z), estimates),
        "high": np.maximum(doubt.quantiles(z), estimates),
    }
    # An older saved model knows nothing of the doubt about a deviation of 0.
    return {"estimate": estimates} | {
        name: np.where(errors > 0, each, np.nan) for name, each in limits.items()
    }
