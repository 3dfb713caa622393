"""The functions of formulas and links. None raises: an undefined value is NULL."""

from glmstats.prediction.sql.query import INFINITE, LARGEST, Query, case


def _exp(x: str) -> str:
    """The lower limit leaves room to multiply by a small weight without underflow."""
    return case([(f"{x} < -500", 0), (f"{x} > 690", INFINITE)], f"EXP({x})")


def _expm1(x: str) -> str:
    return case([(f"ABS({x}) < 1e-10", x)], f"{_exp(x)} - 1")


def _expit(x: str) -> str:
    return case([(f"{x} < -500", 0), (f"{x} > 500", 1)], f"1 / (1 + EXP(-{x}))")


def _log(x: str, base: str = "") -> str:
    value = f"LN({x}) / LN({base})" if base else f"LN({x})"
    return case([(f"{x} > {LARGEST}", INFINITE), (f"{x} > 0", value), (f"{x} = 0", f"-{INFINITE}")])


def _logit(end: str) -> str:
    inside = ("{0} > 0 AND {0} < 1", "LN({0} / (1 - {0}))")
    return case([inside, ("{0} = 0", f"-{end}"), ("{0} = 1", end)])


def _by_size(value: str, log_size: str, sign: str) -> str:
    """A value that is worked out only if its logarithm shows that it can be."""
    return case([(f"{log_size} < -700", 0), (f"{log_size} < 690", value)], f"{sign} * {INFINITE}")


def _logical(test: str) -> str:
    return case([("{0} IS NULL OR {1} IS NULL", "NULL"), (test, 1)], 0)


_SIGNS = "SIGN({0}) * SIGN({1})"
_ODD = "CASE WHEN {0} < 0 AND FLOOR({1} / 2) * 2 <> {1} THEN -1 ELSE 1 END"
_NEAREST = "FLOOR({0} + 0.5e0)"
_POWER = [
    ("{0} IS NULL OR {1} IS NULL", "NULL"),
    ("{1} = 0", 1),
    ("{0} = 0", case([("{1} > 0", 0), ("{1} < 0", INFINITE)])),
    ("{0} < 0 AND {1} <> FLOOR({1})", "NULL"),
]
_TEMPLATES = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": case(
        [("{0} = 0 OR {1} = 0", "{0} * {1}")], _by_size("{0} * {1}", "LN(ABS({0})) + LN(ABS({1}))", _SIGNS)
    ),
    "divide": case(
        [("{1} = 0", f"NULLIF(SIGN({{0}}), 0) * {INFINITE}"), ("{0} = 0", "0 * {1}")],
        _by_size("{0} / {1}", "LN(ABS({0})) - LN(ABS({1}))", _SIGNS),
    ),
    "power": case(_POWER, _by_size("POWER({0}, {1})", "{1} * LN(ABS({0}))", _ODD)),
    "negative": "-{0}",
    "positive": "{0}",
    "equal": _logical("{0} = {1}"),
    "not_equal": _logical("{0} <> {1}"),
    "less": _logical("{0} < {1}"),
    "less_equal": _logical("{0} <= {1}"),
    "greater": _logical("{0} > {1}"),
    "greater_equal": _logical("{0} >= {1}"),
    "logical_and": _logical("{0} <> 0 AND {1} <> 0"),
    "logical_or": _logical("{0} <> 0 OR {1} <> 0"),
    "logical_not": "1 - ABS(SIGN({0}))",
    "rule": "ABS(SIGN({0}))",
    "where": case([("{0} <> 0", "{1}"), ("{0} = 0", "{2}")]),
    "log": _log("{0}"),
    "log2": _log("{0}", "2e0"),
    "log10": _log("{0}", "10e0"),
    "log1p": case([("ABS({0}) < 1e-10", "{0}")], _log("(1 + {0})")),
    "exp": _exp("{0}"),
    "expm1": _expm1("{0}"),
    "sqrt": case([("{0} >= 0", "SQRT({0})")]),
    "cbrt": "SIGN({0}) * POWER(ABS({0}), 1e0 / 3)",
    "abs": "ABS({0})",
    "sin": "SIN({0})",
    "cos": "COS({0})",
    "tan": "TAN({0})",
    "tanh": f"2 * {_expit('(2 * {0})')} - 1",
    "arcsin": case([("ABS({0}) <= 1", "ASIN({0})")]),
    "arctan": "ATAN({0})",
    "arcsinh": case(
        [("ABS({0}) < 1e-5", "{0}"), ("ABS({0}) > 1e8", "SIGN({0}) * LN(2 * ABS({0}))")],
        "SIGN({0}) * LN(ABS({0}) + SQRT({0} * {0} + 1))",
    ),
    "logit": _logit(INFINITE),
    "log_odds": case(
        [("{0} >= 0 AND {0} < EXP(-36)", -36), ("{0} <= 1 AND 1 - {0} < EXP(-36)", 36)], _logit("36")
    ),
    "expit": _expit("{0}"),
    "minimum": case([("{0} <= {1}", "{0}"), ("{0} > {1}", "{1}")]),
    "maximum": case([("{0} >= {1}", "{0}"), ("{0} < {1}", "{1}")]),
    "floor": "FLOOR({0})",
    "ceil": "CEIL({0})",
    # A half goes to the even neighbour.
    "round": case([(f"{_NEAREST} - {{0}} = 0.5e0", f"2 * FLOOR({_NEAREST} / 2)")], _NEAREST),
    "sign": "SIGN({0})",
}

#: By the name of each link that SQL can invert, the mean.
MEANS = {
    "identity": "{0}",
    "log": _exp("{0}"),
    "logit": _expit("{0}"),
    "cloglog": case([("{0} < -20", _exp("{0}")), ("{0} > 6", 1)], "1 - EXP(-EXP({0}))"),
    "cauchit": case([(f"ABS({{0}}) > {LARGEST}", "(1 + SIGN({0})) / 2")], "0.5e0 + ATAN({0}) / PI()"),
    "inverse": case([("{0} = 0", INFINITE)], "1 / {0}"),
    "sqrt": case([("{0} > 1e150", INFINITE), ("{0} > 1e-100", "{0} * {0}"), ("{0} >= 0", 0)]),
    "inverse_squared": case([("{0} = 0", INFINITE), ("{0} > 0", "1 / SQRT({0})")]),
}
#: One minus the mean, where a subtraction would lose its digits.
COMPLEMENTS = {
    "logit": _expit("(-{0})"),
    "cloglog": case([("{0} < -500", 1), ("{0} > 6", 0)], "EXP(-EXP({0}))"),
}


def call(query: Query, function: str, *arguments: str) -> str:
    """The step that holds a function of some values."""
    values = [query.step(each) for each in arguments]
    match function:
        case "square":
            return call(query, "multiply", *values, *values)
        case "exp2" | "exp10":
            return call(query, "power", function.removeprefix("exp"), *values)
        case "clip":
            return call(query, "minimum", call(query, "maximum", *values[:2]), values[2])
        case "floor_divide":
            return _divmod(query, *values)[0]
        case "mod":
            return _divmod(query, *values)[1]
    return query.step(_TEMPLATES[function].format(*values))


def _divmod(query: Query, dividend: str, divisor: str) -> tuple[str, str]:
    """As in Python, where 1 // 0.1 is 9. Dekker's split of the divisor makes the remainder exact."""
    divisor = query.step(case([(f"{divisor} <> 0 AND ABS({divisor}) < 1e290", divisor)]))
    quotient = query.step(f"FLOOR({call(query, 'divide', dividend, divisor)})")
    high = query.step(f"134217729 * {divisor} - (134217729 * {divisor} - {divisor})")
    rest = query.step(f"({dividend} - {quotient} * {high}) - {quotient} * ({divisor} - {high})")
    is_over = case([(f"SIGN({rest}) * SIGN({divisor}) < 0", 1)], 0)
    return query.step(f"{quotient} - {is_over}"), query.step(f"{rest} + {is_over} * {divisor}")
