"""The plot of actual against expected."""

from typing import Unpack

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from glmstats import text
from glmstats.errors import InputError
from glmstats.inputs import Labelled, Values
from glmstats.models.capabilities import ONE_MEAN, Selection, needs_if_model
from glmstats.models.model import Model
from glmstats.plot import canvas
from glmstats.plot.canvas import data_and_axes
from glmstats.probability import experience
from glmstats.probability.scoring import ScoringOptions
from glmstats.tables import Layout

#: The bars of exposure fill this share of the height.
_BARS = 0.25


class ExperienceOptions(ScoringOptions, total=False):
    by: experience.By | None
    bands: int
    prevalence: float | None
    level: float


@needs_if_model(ONE_MEAN)
def actual_expected(
    fit: Model | Selection | Values,
    *rest: Axes | Labelled | Values | None,
    ax: Axes | None = None,
    data: Labelled | Values | None = None,
    **options: Unpack[ExperienceOptions],
) -> Figure:
    """Observed rates with their limits, beside the expected ones, over bars of exposure.

    It takes the arguments of ``actual_expected``, or its table.

    Examples
    --------
    >>> import glmstats as gs
    >>> fit = gs.glm("tv_news ~ age", gs.datasets.election(), family="poisson")
    >>> gs.plot.actual_expected(fit, by="age").axes[0].get_xlabel()
    'age'
    """
    data, ax = data_and_axes(rest, data, ax)
    table = fit if isinstance(fit, pd.DataFrame) else experience.actual_expected(fit, data, **options)
    if not {"exposure", "observed", "expected", "low", "high"} <= set(table):
        raise InputError("This plot takes a model, or a table from actual_expected.")
    ax = canvas.axes(ax)
    places = np.arange(len(table))
    observed, expected = (table[name] / table["exposure"] for name in ("observed", "expected"))
    bars = ax.bar(
        places,
        _BARS * table["exposure"] / table["exposure"].max(),
        color=canvas.FAINT,
        alpha=0.2,
        transform=ax.get_xaxis_transform(),
    )
    ax.vlines(places, table["low"] * expected, table["high"] * expected, color=canvas.MAIN)
    lines = [
        *ax.plot(places, observed, "o", color=canvas.MAIN, markersize=4),
        *ax.plot(
            places,
            expected,
            "_-" if table.index.name == "predicted" else "_",
            color=canvas.ACCENT,
            markersize=12,
            markeredgewidth=2,
        ),
    ]
    if (observed >= 0).all():
        ax.set_ylim(bottom=0)
    canvas.level_ticks(ax, list(map(text.level, table.index)))
    canvas.legend(ax, [*lines, bars[0]], ["actual", "expected", "share of exposure"])
    return canvas.finish(ax, str(table.index.name), Layout.of(table).measure, "Actual against expected")
