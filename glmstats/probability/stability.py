"""Whether new rows still resemble those that a model was fitted to."""

from __future__ import annotations

import pandas as pd

from glmstats import text
from glmstats.design.shrunk_terms import grouping_term
from glmstats.errors import InputError
from glmstats.inputs import Predictors
from glmstats.models.capabilities import needs
from glmstats.models.distributions import MOST_PREDICTORS, PREDICTION, prediction_column, predictor_columns
from glmstats.models.model import Model
from glmstats.models.new_weights import new_weights
from glmstats.rows.distributions import Oddities
from glmstats.rows.new_rows import NewRows
from glmstats.rows.reading import check_in_memory
from glmstats.tables import Table

#: The usual readings of the index, in credit scoring.
_MODERATE = 0.1
_LARGE = 0.25
#: With fewer rows than this, chance alone gives ten cells an index near the first of those.
_FEW_ROWS = 200


@needs()
def drift(fit: Model, data: Predictors) -> Table:
    """The population stability index of each predictor and of the prediction. It needs no outcomes.

    The index is the sum, over the fitted deciles or levels, of (new - fitted) log(new / fitted) for their
    shares of the rows. Half a row is added to each cell. Missing values and new levels have a cell each.
    Rows count by the model's frequencies, trials or sampling weights, if they have those columns. The
    prediction is taken with no offset or exposure, and for a new group. A saved model works too.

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
    lines = {
        name: [
            distribution.stability_index(column, weights),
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
        lines[grouping_term(intercept.groups.variables)] = [float("nan"), 0, unseen, 0]
    scored_weights = weights if weights is None or rows.complete is None else weights[rows.complete]
    index = fit.distributions[PREDICTION].stability_index(prediction_column(fit, rows.design), scored_weights)
    lines["(prediction)" if "prediction" in lines else "prediction"] = [
        index if rows.design.size else float("nan"),
        unscored,
        0,
        0,
    ]
    frame = pd.DataFrame(lines.values(), list(lines), ["psi", *Oddities._fields])
    frame.insert(
        1,
        "shift",
        [
            "" if pd.isna(each) else "large" if each > _LARGE else "moderate" if each > _MODERATE else "small"
            for each in frame["psi"]
        ],
    )
    footnotes = [f"By convention a shift is moderate above {_MODERATE}, and large above {_LARGE}."]
    sizes = (
        len(rows.index) if weights is None else float(weights.sum()),
        sum(fit.distributions[PREDICTION].counts),
    )
    if 0 < min(sizes) < _FEW_ROWS:
        footnotes.append(
            "With so few rows, chance alone gives deciles an index of about "
            f"{9 / sizes[0] + 9 / sizes[1]:.2f}."
        )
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
        frame, f"Drift of {text.counted(len(rows.index), 'row')} from those fitted", footnotes, digits=2
    )
