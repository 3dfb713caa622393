"""The row-by-row functions that a formula may call, with their derivatives."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from glmstats.design.values import Values


class Function(NamedTuple):
    apply: Callable[..., Any]
    arity: int
    #: The partial derivatives, one for each argument. None marks a step function.
    partials: Callable[..., tuple[Any, ...]] | None = None
    #: The kind of the result: "bool", "float", or "same" if whole numbers stay whole.
    kind: str = "float"


def _logical(operation: Callable[[Any, Any], Any]) -> Function:
    """A comparison or logical operation, as 0 or 1. An undefined operand leaves it undefined."""
    return Function(
        lambda a, b: np.where(np.isnan(a) | np.isnan(b), np.nan, operation(a, b)), 2, None, "bool"
    )


def _choose(test: Any, yes: Any, no: Any) -> Any:
    return np.where(np.isnan(test), np.nan, np.where(test != 0, yes, no))


def _log_odds(p: Any) -> Any:
    """The logit, except that 0 and 1 give the furthest values that a probability near 1 can."""
    return np.clip(special.logit(p), -36.0, 36.0)


FUNCTIONS: dict[str, Function] = {
    "add": Function(np.add, 2, lambda a, b: (1, 1), "same"),
    "subtract": Function(np.subtract, 2, lambda a, b: (1, -1), "same"),
    "multiply": Function(np.multiply, 2, lambda a, b: (b, a), "same"),
    "divide": Function(np.divide, 2, lambda a, b: (1 / b, -a / b**2)),
    "power": Function(np.power, 2, lambda a, b: (b * a ** (b - 1), a**b * np.log(a)), "same"),
    "floor_divide": Function(np.floor_divide, 2, None, "same"),
    "mod": Function(np.mod, 2, lambda a, b: (1, -(a // b)), "same"),
    "negative": Function(np.negative, 1, lambda a: (-1,), "same"),
    "positive": Function(np.positive, 1, lambda a: (1,), "same"),
    "equal": _logical(np.equal),
    "not_equal": _logical(np.not_equal),
    "less": _logical(np.less),
    "less_equal": _logical(np.less_equal),
    "greater": _logical(np.greater),
    "greater_equal": _logical(np.greater_equal),
    "logical_and": _logical(np.logical_and),
    "logical_or": _logical(np.logical_or),
    "logical_not": Function(lambda a: _choose(a, 0.0, 1.0), 1, None, "bool"),
    "rule": Function(lambda a: _choose(a, 1.0, 0.0), 1, None, "bool"),
    "where": Function(_choose, 3, lambda test, a, b: (0, test != 0, test == 0), "same"),
    "log": Function(np.log, 1, lambda a: (1 / a,)),
    "log2": Function(np.log2, 1, lambda a: (1 / (a * np.log(2)),)),
    "log10": Function(np.log10, 1, lambda a: (1 / (a * np.log(10)),)),
    "log1p": Function(np.log1p, 1, lambda a: (1 / (1 + a),)),
    "exp": Function(np.exp, 1, lambda a: (np.exp(a),)),
    "exp2": Function(np.exp2, 1, lambda a: (np.exp2(a) * np.log(2),)),
    "exp10": Function(lambda a: 10.0**a, 1, lambda a: (10.0**a * np.log(10),)),
    "expm1": Function(np.expm1, 1, lambda a: (np.exp(a),)),
    "sqrt": Function(np.sqrt, 1, lambda a: (0.5 / np.sqrt(a),)),
    "cbrt": Function(np.cbrt, 1, lambda a: (1 / (3 * np.cbrt(a) ** 2),)),
    "square": Function(np.square, 1, lambda a: (2 * a,), "same"),
    "abs": Function(np.abs, 1, lambda a: (np.sign(a),), "same"),
    "sin": Function(np.sin, 1, lambda a: (np.cos(a),)),
    "cos": Function(np.cos, 1, lambda a: (-np.sin(a),)),
    "tan": Function(np.tan, 1, lambda a: (1 / np.cos(a) ** 2,)),
    "tanh": Function(np.tanh, 1, lambda a: (1 - np.tanh(a) ** 2,)),
    "arcsin": Function(np.arcsin, 1, lambda a: (1 / np.sqrt(1 - a**2),)),
    "arctan": Function(np.arctan, 1, lambda a: (1 / (1 + a**2),)),
    "arcsinh": Function(np.arcsinh, 1, lambda a: (1 / np.hypot(1, a),)),
    "logit": Function(special.logit, 1, lambda a: (1 / (a * (1 - a)),)),
    "log_odds": Function(_log_odds, 1, lambda a: (1 / (a * (1 - a)),)),
    "expit": Function(special.expit, 1, lambda a: (special.expit(a) * special.expit(-a),)),
    "minimum": Function(np.minimum, 2, lambda a, b: (a <= b, a > b), "same"),
    "maximum": Function(np.maximum, 2, lambda a, b: (a >= b, a < b), "same"),
    "clip": Function(np.clip, 3, lambda a, low, high: ((a >= low) & (a <= high), a < low, a > high), "same"),
    "floor": Function(np.floor, 1),
    "ceil": Function(np.ceil, 1),
    "round": Function(np.round, 1),
    "sign": Function(np.sign, 1, None, "same"),
}

#: Summaries of a column. Each is learned from the rows fitted, so it does not change with the batch.
SUMMARIES: dict[str, Callable[[Values], float]] = {
    "mean": lambda values: values.mean,
    "median": lambda values: float(values.quantiles(0.5)),
    "sd": lambda values: values.deviation(),
    "std": lambda values: values.deviation(ddof=0),
    "min": lambda values: values.range[0],
    "max": lambda values: values.range[1],
}

#: Other spellings, mostly R's.
SYNONYMS = {
    "ifelse": "where",
    "pmin": "minimum",
    "pmax": "maximum",
    "ceiling": "ceil",
    "asinh": "arcsinh",
    "absolute": "abs",
    "factor": "C",
    "cs": "cr",
}
