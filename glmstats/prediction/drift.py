"""Whether new rows still resemble those that a model was fitted to."""

import numpy as np
import pandas as pd
from scipy import special

from glmstats.core import text
from glmstats.core.arguments import Predictors
from glmstats.core.arrays import Vector, as_repeats
from glmstats.core.errors import InputError
from glmstats.core.tables import Layout, Table
from glmstats.design.formula.shrunk_terms import grouping_term
from glmstats.models.capabilities import needs
from glmstats.models.drift_baseline import (
    MOST_PREDICTORS,
    PREDICTION,
    new_weights,
    prediction_column,
    predictor_columns,
)
from glmstats.models.model import Model
from glmstats.models.rows.histograms import Oddities, Stability
from glmstats.models.rows.new_rows import NewRows
from glmstats.models.rows.reading import check_in_memory

#: The usual readings of the index, in credit scoring.
_MODERATE = 0.1
_LARGE = 0.25
#: How often chance alone may have some line of the table called a shift.
_FALSE_ALARMS = 0.05


def _design_effect(fit: Model, weights: Vector | None) -> float:
    """Kish's: how much uneven sampling weights add to the variance of a share."""
    if weights is None or not fit.terms.has_sampling_weights or not weights.any():
        return 1.0
    return float(np.count_nonzero(weights) * (weights @ weights) / weights.sum() ** 2)


def _shift(stability: Stability, lines: int, design_effect: float) -> str:
    """The word for one of so many indices."""
    if stability.psi <= _MODERATE:
        return "small"
    chi_square = stability.psi / (stability.noise * design_effect)
    if special.chdtrc(stability.cells - 1, chi_square) > _FALSE_ALARMS / lines:
        return "unclear"
    return "large" if stability.psi > _LARGE else "moderate"


@needs()
def drift(fit: Model, data: Predictors) -> Table:
    """The population stability index of each predictor and of the prediction. It needs no outcomes.

    The index is the sum, over the fitted deciles or levels, of (new - fitted) log(new / fitted) for their
    shares of the rows. Half a row is added to each cell. Missing values and new levels have a cell each.
    Rows count by the model's frequencies, trials or sampling weights, if they have those columns. The
    prediction is taken with no offset or exposure, and for a new group. A saved model works too.

    A shift is called moderate or large only if chance does not explain it, by a chi-square test at 5%
    over the whole table. Otherwise such an index is ``unclear``.

    Returns
    -------
    ``psi``, its ``shift`` in a word, and the numbers of rows that are ``missing``, have an ``unseen`` level,
    or are ``beyond_range``.

    Examples
    --------
    >>> import glmstats as gs
    >>> voters = gs.datasets.election()
    >>> fit = gs.logit("vote ~ age + party", voters)
    >>> gs.drift(fit, voters.assign(age=voters.age + 15))["shift"].tolist()[:2]
    ['large', 'small']
    """
    check_in_memory(data)
    weights, has_weights = new_weights(fit, data)
    weights = None if weights is None else as_repeats(weights)
    design_effect = _design_effect(fit, weights)

    def judged(stability: Stability) -> tuple[float, str]:
        return stability.psi, _shift(stability, len(fit.terms.predictors) + 1, design_effect)

    lines = {
        name: [
            *judged(distribution.stability(column, weights)),
            *(int(mask.sum()) for mask in distribution.oddities(column)),
        ]
        for name, distribution, column in predictor_columns(fit, data)
    }
    rows = NewRows.read(data, fit.terms, {}, "missing")
    if len(rows.index) == 0:
        raise InputError("The data has no rows. Check the filter or the file that it came from.")
    unscored = len(rows.index) - rows.design.size
    for intercept in fit.random_intercepts:  # groups are too many and too small for an index
        unseen = int((intercept.groups.codes(rows.columns) < 0).sum())
        lines[grouping_term(intercept.groups.variables)] = [np.nan, "", 0, unseen, 0]
    scored_weights = weights if weights is None or rows.complete is None else weights[rows.complete]
    predicted = fit.distributions[PREDICTION].stability(
        prediction_column(fit, rows.design, rows.columns), scored_weights
    )
    psi, shift = judged(predicted) if rows.design.size else (np.nan, "")
    lines["(prediction)" if "prediction" in lines else "prediction"] = [psi, shift, unscored, 0, 0]
    frame = pd.DataFrame(lines.values(), list(lines), ["psi", "shift", *Oddities._fields])
    footnotes = [f"By convention a shift is moderate above {_MODERATE}, and large above {_LARGE}."]
    if (frame["shift"] == "unclear").any():
        footnotes.append("A shift is unclear where chance alone could give its index, with so few rows.")
    if not has_weights:
        footnotes.append(
            "The fitted rows were weighted. These lack the weights or trials, so each counts once, which can "
            "look like drift."
        )
    if unscored:
        footnotes.append(
            "The prediction's index leaves out the rows with a missing value or an unseen level."
        )
    if len(fit.terms.predictors) > MOST_PREDICTORS:
        footnotes.append(
            f"A model of over {MOST_PREDICTORS:,} predictors keeps only its prediction's shares."
        )
    return Table.of(
        frame,
        f"Drift of {text.counted(len(rows.index), 'row')} from those fitted",
        footnotes,
        layout=Layout(digits=2),
    )
