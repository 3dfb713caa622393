"""How much of the population each new row stands for, where the rows have no outcomes."""

from typing import Any

import numpy as np

from glmstats.arrays import Vector, mean, product
from glmstats.design.columns import Columns
from glmstats.design.evaluation import Evaluator
from glmstats.design.expressions import Call
from glmstats.design.formula import outcome_of
from glmstats.design.frames import Frame, is_frame
from glmstats.design.levels import as_numbers
from glmstats.models.parts import Parts
from glmstats.rows.preparation import not_negative


def weight_columns(model: Parts) -> dict[str, tuple[str | None, ...]]:
    """By role, the columns that said how much of the population a fitted row stood for. None is an array."""
    terms = model.terms
    roles = ["freq_weights", "subset"]
    if terms.has_sampling_weights or model.likelihood.reader(terms.outcome).has_trials:
        roles.append("var_weights")
    named: dict[str, tuple[str | None, ...]] = {
        role: (terms.row_options[role],) for role in roles if role in terms.row_options
    }
    outcome = outcome_of(terms.formula)
    return named | {"trials": outcome.variables} if outcome.calls("cbind") else named


def new_weights(model: Parts, data: Any) -> tuple[Vector | None, bool]:
    """The ``population_weights`` of new rows, from such columns as they have; and whether they have all."""
    wanted = weight_columns(model)
    weights = _read_weights(model, Frame(data), wanted) if is_frame(data) else {}
    if (
        model.terms.has_sampling_weights
        and (sampling := weights.get("var_weights")) is not None
        and sampling.any()
    ):
        weights["var_weights"] = sampling / mean(sampling, weights.get("freq_weights"))
    return product(*weights.values()), weights.keys() >= wanted.keys() - {"subset"}


def _read_weights(model: Parts, frame: Frame, wanted: dict[str, tuple[str | None, ...]]) -> dict[str, Vector]:
    """For each role whose columns are all there. A gap counts as 0."""
    weights = {}
    for role, needed in wanted.items():
        if not all(name in frame.names for name in needed):
            continue
        names = list(map(str, needed))
        columns = frame.read(names)
        known = columns.replacing(
            {name: np.nan_to_num(as_numbers(columns[name], name, columns.labels)) for name in names}
        )
        weights[role] = (
            _trials(model, known) if role == "trials" else not_negative(known, names[0], "The weight")
        )
    return weights


def _trials(model: Parts, columns: Columns) -> Vector:
    outcome = outcome_of(model.terms.formula)
    assert isinstance(outcome.node, Call)
    evaluator = Evaluator(columns, {}, learning=True)
    successes, failures = (evaluator.numbers(node, outcome.label) for node in outcome.node.arguments)
    return np.maximum(successes + failures, 0)
