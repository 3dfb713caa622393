"""The call that gives each prediction in parts."""

from collections.abc import Mapping
from numbers import Integral
from typing import Literal

import numpy as np
import pandas as pd

from glmstats.core.arguments import ByRow, Level, Predictors
from glmstats.core.arrays import Matrix, floats
from glmstats.core.errors import InputError, check_choice
from glmstats.inference.explaining.decomposition import Decomposition
from glmstats.models.capabilities import ONE_MEAN, needs
from glmstats.models.model import Model
from glmstats.models.predict import row_sources
from glmstats.models.rows.new_rows import UNSEEN, NewRows
from glmstats.models.rows.reading import check_in_memory

#: A smaller part is only rounding, and no reason.
_LEAST_REASON = 1e-12


@needs(ONE_MEAN)
def explain(
    model: Model,
    data: Predictors,
    *,
    against: Mapping[str, Level] | None = None,
    reasons: int = 0,
    unseen: Literal["error", "missing", "average"] = "error",
    offset: ByRow | None = None,
    exposure: ByRow | None = None,
) -> pd.DataFrame:
    """Split each row's prediction into parts that add up to its link, such as its log-odds.

    The ``base`` is the link at the reference row, which has each number at its median and each factor at its
    commonest level. A predictor's part is the change when it alone moves from there to its value, and so is
    a log odds ratio or a log rate ratio. Predictors that share a term have a part of their own, as have a
    rule and any ``offset``. Where the link is not a sum, as after an isotonic repair, a ``remainder`` holds
    the rest. The parts describe the model, and are not causes.

    Parameters
    ----------
    against
        Other values for the reference row, by predictor.
    reasons
        Add so many columns, from ``reason_1`` on, with the names of the parts that raise the prediction most.
    unseen, offset, exposure
        As in ``predict``. A row that has no prediction has no parts.

    Examples
    --------
    >>> import glmstats as gs
    >>> fit = gs.logit("vote ~ age + party", gs.datasets.election())
    >>> gs.explain(fit, {"age": [30], "party": ["Republican"]}, reasons=1).round(2).iloc[0].to_dict()
    {'base': -3.33, 'age': -0.19, 'party': 5.45, 'reason_1': 'party'}
    """
    check_in_memory(data)
    check_choice("unseen", unseen, UNSEEN)
    if not isinstance(reasons, Integral) or not 0 <= reasons <= 100:
        raise InputError(f"reasons must be a whole number from 0 to 100, such as 3, not {reasons!r}.")
    decomposition = Decomposition.of(model, against)
    sources = row_sources(model, None, {"offset": offset, "exposure": exposure})
    rows = NewRows.read(data, model.terms, sources, unseen)
    own = ("base", "offset", "remainder", *(f"reason_{rank}" for rank in range(1, reasons + 1)))
    names = [f"{part.name} (predictor)" if part.name in own else part.name for part in decomposition.parts]
    header = ["base", *names, *([] if rows.offset is None else ["offset"])]
    values = np.empty((len(header), rows.design.size))
    values[0] = decomposition.base
    for place, (_, part) in enumerate(decomposition.split(rows), 1):
        values[place] = part
    if rows.offset is not None:
        values[-1] = decomposition.of_offset(rows.offset, rows)
    total = decomposition.total(rows)
    if (left := decomposition.remainder(rows, total, values)) is not None:
        values, header = np.vstack([values, left]), [*header, "remainder"]
    values[:, np.isnan(total)] = np.nan
    values = rows.scattered(values)
    frame = pd.DataFrame(values.T, rows.index, header, copy=False)
    rises = np.sign(model.family.link.slope(np.nan_to_num(floats([decomposition.base])))) or 1.0
    return frame.assign(**_reasons(values[1 : len(names) + 1] * rises, names, reasons)) if reasons else frame


def _reasons(parts: Matrix, names: list[str], count: int) -> dict[str, pd.api.extensions.ExtensionArray]:
    """The names of each row's largest positive parts. ``parts`` has a row for each name."""
    labels = pd.array(names, dtype="str")
    rows = np.arange(parts.shape[1])
    by_row = np.full((len(rows), len(names) + 1), _LEAST_REASON)
    np.fmax(parts.T, 0, out=by_row[:, :-1])
    reasons = {}
    for rank in range(1, count + 1):
        largest = by_row.argmax(axis=1)
        has_one = largest < len(names)
        reasons[f"reason_{rank}"] = labels.take(np.where(has_one, largest, -1), allow_fill=True)
        by_row[rows, largest] = np.where(has_one, 0, _LEAST_REASON)
    return reasons
