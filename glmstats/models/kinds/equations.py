"""Writes a linear predictor out, a term to a line."""

from collections.abc import Iterable

from glmstats.core import text
from glmstats.core.arrays import Vector
from glmstats.models.rows.terms import Terms


def linear_sum(left: str, names: Iterable[str], values: Vector, terms: Terms) -> list[str]:
    """``left`` equals the coefficients that are not zero, and then the model's offsets."""
    lines = []
    for name, value in zip(names, values, strict=True):
        if value != 0:
            size = text.number(abs(value), 5)
            lines.append(f"{'−' if value < 0 else '+'} {size if name == 'Intercept' else f'{size} × {name}'}")
    lines += [f"+ {offset.source[1:-1]}" for offset in terms.offsets]
    for option, column in terms.offset_options.items():
        lines.append(f"+ log({column or option})" if option == "exposure" else f"+ {column or option}")
    first, *rest = lines or ["+ 0"]
    return [
        f"{left} =",
        f"  {first.replace('+', ' ', 1) if first[0] == '+' else first}",
        *(f"  {line}" for line in rest),
    ]
