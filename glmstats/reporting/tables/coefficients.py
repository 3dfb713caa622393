"""The economists' layout: coefficients over their standard errors."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from glmstats.core import text
from glmstats.core.intervals import as_corrected
from glmstats.core.tables import Column, Line, TextCells
from glmstats.design.formula.parsing import Term, is_shrunk, term_variables
from glmstats.design.layout import Piece
from glmstats.inference.diagnostics.goodness_of_fit import share_explained
from glmstats.inference.interpretation.labels import Labels
from glmstats.models.capabilities import ONE_MEAN, has
from glmstats.models.fit import Fit
from glmstats.models.words import EffectScale

_STARS = (0.1, 0.05, 0.01)
NOTE = "Standard errors are in brackets. * p < 0.1, ** p < 0.05, *** p < 0.01."


class _Part(NamedTuple):
    """One factor of a coefficient, at one of its levels."""

    factor: str
    level: str
    label: str


def coefficient_cells(
    named: Mapping[str, Fit],
    words: Mapping[str, Labels],
    columns: Mapping[str, Column],
    shown: Mapping[str, Collection[Term]],
    digits: int | None,
) -> TextCells:
    """Each model's coefficients. Terms that are shrunk or not ``shown`` get a line among the totals."""
    cells: TextCells = defaultdict(dict)
    first_written: dict[frozenset[_Part], Sequence[_Part]] = {}

    def line_of(parts: Sequence[_Part]) -> Line:
        """A product has one line, in whichever order it is written."""
        parts = first_written.setdefault(frozenset(parts), parts)
        return Line(
            tuple(f"{part.factor}[{part.level}]" for part in parts), " × ".join(part.label for part in parts)
        )

    for name, fit in named.items():
        owners = _owners(fit, words[name])
        for coefficient, row in as_corrected(fit.coefficients()).to_dict("index").items():
            term, scale, parts = owners.get(coefficient, ((), None, ()))
            if term and (is_shrunk(term) or term not in shown[name]):
                line = line_of([_Part(each, "", words[name].variable(each)) for each in term_variables(term)])
                cells[line._replace(is_total=True)][columns[name]] = "Yes"
            elif term in shown[name]:
                line = Line((), str(coefficient))
                if scale is not None:
                    line = line_of(parts)
                    line = Line(tuple(map(scale.label, line.term)), scale.label(line.heading))
                estimate, error = _estimate_and_error(row, digits)
                cells[line][columns[name]] = estimate
                cells[line.beneath(" ", "std_error")][columns[name]] = error
    return cells


def _owners(fit: Fit, words: Labels) -> Mapping[Hashable, tuple[Term, EffectScale, Sequence[_Part]]]:
    """By name, the term, class and parts of each coefficient that is not an intercept or a threshold."""
    structure = fit.terms.structure
    names = fit.likelihood.names(fit.terms)
    scales = fit.words.effect_scales(fit.terms.outcome)
    owners = {}
    for scale, places in zip(scales, fit.likelihood.stack(len(structure.names)).places, strict=False):
        for term, pieces, columns in structure.subterms:
            # The first piece varies fastest.
            choices = product(*(_parts(piece, words) for piece in reversed(pieces)))
            for name, choice in zip(names[places[columns]], choices, strict=True):
                if term:
                    owners[name] = (term, scale, choice[::-1])
    return owners


def _parts(piece: Piece, words: Labels) -> list[_Part]:
    factor, reduced = piece
    label = words.expression(factor.expression)
    if not factor.fields:
        return [_Part(factor.name, "", label)]
    levels = [factor.fields[index] for index in factor.kept(reduced)]
    if reduced and factor.contrast:  # its columns are not levels, and go by the coding's own names
        levels = [name.removeprefix(factor.expression.label)[1:-1] for name in factor.names(reduced)]
    return [_Part(factor.name, level, f"{label}: {words.level(factor.name, level)}") for level in levels]


def _estimate_and_error(row: Mapping[Hashable, float], digits: int | None) -> tuple[str, str]:
    error = row["std_error"]
    if digits is None:
        digits = text.decimals_for(row["estimate"], least=text.decimals_for(error, least=3))
    stars = "*" * sum(row["p_value"] < each for each in _STARS)
    estimate = text.fixed(row["estimate"], digits) or "not estimable"
    return estimate + stars, "" if np.isnan(error) else f"({text.fixed(error, digits)})"


def r_squared(fit: Fit) -> tuple[str, str]:
    """The share of the deviance that is explained, which is McFadden's for single trials and classes."""
    is_linear = has(fit, ONE_MEAN) and fit.family.is_least_squares
    share = share_explained(fit)
    return "R²" if is_linear else "Pseudo-R² (deviance)", text.fixed(share, 3)
