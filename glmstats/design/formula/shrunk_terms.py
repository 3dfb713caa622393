"""Reads the terms of a formula that are shrunk: ``s(x)``, ``ti(x, z)`` and ``(1 | g)``."""

import ast
import re
from dataclasses import replace

from glmstats.core.errors import InputError
from glmstats.design.formula.expressions import Call, Coding, Expression, Masked
from glmstats.design.formula.transforms import BANDING

#: The columns whose combinations of levels are the groups of one random intercept.
type Grouping = tuple[str, ...]

_SHRUNK_CALL = re.compile(r"\s*(s|ti|te|t2)\s*\(")
_WORD_BEFORE = re.compile(r"\w\s*$")
#: The place of a random intercept in the text that formulaic parses.
STAND_IN = "_groups_"


def grouping_label(grouping: Grouping) -> str:
    return ":".join(grouping)


def grouping_term(grouping: Grouping) -> str:
    return f"(1 | {grouping_label(grouping)})"


def shrunk_term(masked: Masked, token: str) -> tuple[Expression, ...] | None:
    """The factors of the term that a piece of masked text calls for, or None if it is no such call."""
    if not _SHRUNK_CALL.match(token):
        return None
    call = ast.parse(token.strip(), mode="eval").body
    if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
        return None
    label = masked.typed(call)
    if call.func.id == "s":
        return _smooth(masked, call, label)
    if call.func.id != "ti" or len(call.args) != 2 or call.keywords:
        raise InputError(f"{label} is not built. For a shrunk interaction write s(x) + s(z) + ti(x, z).")
    first, second = (_margin(masked, argument) for argument in call.args)
    if first == second:
        raise InputError(f"{label} crosses a variable with itself. For a curve write s(x).")
    return replace(first, term=label, label=f"{label}.{first.label}"), second


def _smooth(masked: Masked, call: ast.Call, label: str) -> tuple[Expression, ...]:
    by = [word.value for word in call.keywords if word.arg == "by"]
    call.keywords = [word for word in call.keywords if word.arg != "by"]
    if len(call.args) != 1 or any(word.arg != "k" for word in call.keywords):
        raise InputError(
            f"{label} is not built: s takes one number, k= and by=. For two variables add ti(x, z), and for "
            "groups write (1 | g)."
        )
    curve = replace(masked.expression(ast.unparse(call)), term=label, label=label)
    return (curve, *(coded_as(masked.expression(ast.unparse(each)), "each") for each in by))


def _margin(masked: Masked, argument: ast.expr) -> Expression:
    """A number's curves. If the column turns out to hold text, ``as_factor_margin`` recodes it."""
    expression = masked.expression(ast.unparse(argument))
    if expression.coding is not None or any(map(expression.calls, BANDING)):
        return coded_as(expression, "centred")
    return replace(masked.expression(f"ti_margin({ast.unparse(argument)})"), label=expression.label)


def coded_as(expression: Expression, contrast: str) -> Expression:
    """An expression as a factor with one of the codings of shrunk terms."""
    inner = expression.source if expression.bare is None else Expression.column(expression.bare).source
    coding = replace(expression.coding or Coding(), contrast=contrast)
    label = expression.bare or expression.label
    return replace(expression, label=label, source=f"C({inner}, contr.{contrast})", coding=coding)


def as_factor_margin(margin: Expression) -> Expression:
    """A margin of ``ti`` whose one column holds text."""
    assert isinstance(margin.node, Call)
    factor = coded_as(Expression.column(margin.variables[0]), "centred")
    return replace(factor, label=margin.label, term=margin.term)


def without_groupings(masked: Masked, right: str) -> tuple[str, list[Grouping]]:
    """The masked right side of a formula with ``STAND_IN`` for each ``(1 | g)``; and those groupings."""
    groupings: list[Grouping] = []
    openings: list[tuple[int, bool]] = []  # where each open bracket stands, and whether it is within a call
    bar = None
    kept = []
    start = 0
    for match in re.finditer(r"[(|)]", right if "|" in right else ""):
        if match[0] == "(":
            is_call = bool(_WORD_BEFORE.search(right[max(match.start() - 20, 0) : match.start()]))
            openings.append((match.start(), is_call or (bool(openings) and openings[-1][1])))
        elif match[0] == "|" and openings and not openings[-1][1] and bar is None:
            bar = match.start(), len(openings)
        elif match[0] == ")" and openings:
            opening, _ = openings.pop()
            if bar is not None and bar[1] > len(openings):
                groupings += _groupings(
                    masked, right[opening + 1 : bar[0]], right[bar[0] + 1 : match.start()]
                )
                kept += [right[start:opening], STAND_IN]
                start = match.end()
                bar = None
    distinct = {frozenset(grouping): grouping for grouping in reversed(groupings)}
    return "".join([*kept, right[start:]]), [
        each for each in dict.fromkeys(groupings) if each in distinct.values()
    ]


def _groupings(masked: Masked, effects: str, groups: str) -> list[Grouping]:
    written = masked.restore(f"({effects.strip()} |{groups.rstrip()})")
    if effects.strip() != "1" or "|" in groups:
        raise InputError(
            f"{written} asks for random slopes, which are not built. Write (1 | g) for random intercepts, "
            "ti(x, g) for shrunk slopes by group, or use cluster errors."
        )
    nested: list[Grouping] = []
    for level in groups.split("/"):
        names = [masked.expression(name).bare for name in level.split(":")]
        if None in names:
            raise InputError(
                f"The groups in {written} must be columns, as in (1 | g), (1 | a:b) or (1 | a / b)."
            )
        nested.append(tuple(dict.fromkeys([*(nested[-1] if nested else ()), *map(str, names)])))
    return nested
