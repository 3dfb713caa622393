"""The economists' layout: coefficients over their standard errors."""

import numpy as np

from glmstats import text
from glmstats.design.formula import Term, is_shrunk, term_variables
from glmstats.diagnostics.goodness import share_explained
from glmstats.interpretation.labels import Labels
from glmstats.models.capabilities import ONE_MEAN, has
from glmstats.models.fit import Fit
from glmstats.publishing.lines import Lines

_STARS = (0.1, 0.05, 0.01)
NOTE = "Standard errors are in brackets. * p < 0.1, ** p < 0.05, *** p < 0.01."


def add_coefficients(
    lines: Lines, column: str, fit: Fit, shown: list[str] | None, words: Labels, digits: int | None
) -> None:
    """Terms whose variables are not ``shown`` get one line each among the totals."""
    structure = fit.terms.structure
    table = fit.coefficients()
    prefix = "corrected_" if "corrected_std_error" in table else ""
    terms = {structure.names[place]: term for term, places in structure.columns.items() for place in places}
    for name, row in table.iterrows():
        side, _, own = ("", "", name) if name in terms else str(name).partition(": ")
        term = terms.get(own, ())
        variables = term_variables(term)
        if is_shrunk(term) or (shown is not None and term and not set(variables) & set(shown)):
            lines.total(" × ".join(map(words.variable, variables)), {column: "Yes"})
        elif term or shown is None:
            label = f"{side}: " * bool(side and own) + (
                _label(own, term, words) if term else own or str(name)
            )
            error = row[prefix + "std_error"]
            decimals = (
                text.decimals_for(row["estimate"], least=text.decimals_for(error, least=3))
                if digits is None
                else digits
            )
            stars = "*" * sum(row[prefix + "p_value"] < each for each in _STARS)
            lines.put(label, "", {column: (text.fixed(row["estimate"], decimals) or "not estimable") + stars})
            lines.put(label, " ", {column: "" if np.isnan(error) else f"({text.fixed(error, decimals)})"})


def _label(name: str, term: Term, words: Labels) -> str:
    """A coefficient's name, such as ``C(race)[T.2]:age``, in the reader's words."""
    pieces = []
    for place, expression in enumerate(term):
        name = name.removeprefix(expression.label)
        following = f":{term[place + 1].label}" if place + 1 < len(term) else None
        level, name = (
            (name, "")
            if following is None
            else (name[: name.find(following)], name[name.find(following) + 1 :])
        )
        label = words.expression(expression)
        level = level[1:-1].removeprefix("T.")
        pieces.append(
            f"{label}: {words.level(expression.bare or expression.label, level)}" if level else label
        )
    return " × ".join(pieces)


def r_squared(fit: Fit) -> tuple[str, str]:
    """The share of the deviance that is explained, which is McFadden's for single trials and classes."""
    is_linear = has(fit, ONE_MEAN) and fit.family.is_least_squares
    share = share_explained(fit)
    return "R²" if is_linear else "Pseudo-R² (deviance)", text.fixed(share, 3)
