"""An imputed fit's predictions for rows with gaps. They use no outcome, so they can be judged against it.

The columns of the design that a gap hides are regressed on the others, in the completed tables. A row's
prediction is the average over that regression's residuals.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from glmstats.core.arrays import Mask, Matrix, Vector, evenly_spaced
from glmstats.design.matrix import Design
from glmstats.models.fit import Fit
from glmstats.models.outputs import outputs
from glmstats.models.predict import row_sources
from glmstats.models.rows.missing import imputed_rows
from glmstats.models.rows.new_rows import NewRows
from glmstats.models.rows.sample import Sample
from glmstats.models.rows.terms import Terms

#: The regressions use about so many of the completed rows.
_MOST_ROWS = 20_000
#: So many residuals are averaged over, each with both signs.
_RESIDUALS = 24
_NUMBERS_AT_ONCE = 2_000_000


def imputed_gaps(terms: Terms, sample: Sample) -> dict[str, Mask]:
    """For each predictor that was imputed, its rows."""
    gaps = {name: imputed_rows([name], sample.columns) for name in terms.predictors}
    return {name: is_gap for name, is_gap in gaps.items() if is_gap.any()}


def _completed_rows(fit: Fit) -> tuple[Matrix, Vector]:
    """Rows of the design from every completed table, and their weights."""
    sample = fit.sample
    rows = np.arange(len(sample.y))[evenly_spaced(len(sample.y), _MOST_ROWS // len(fit.completions))]
    design = np.vstack([each.sample.design.rows(rows).dense() for each in fit.completions])
    return design, np.tile(sample.or_ones(sample.population_weights)[rows], len(fit.completions))


def averaged_over_gaps(fit: Fit, design: Design, offset: Vector | None, gaps: Mapping[str, Mask]) -> Matrix:
    """The means, or a row for each class's probability. What ``design`` holds in the ``gaps`` is not read."""
    which = fit.likelihood.averaged_output
    values = outputs(fit, design, offset, which)
    if not gaps:
        return values
    completed, weights = _completed_rows(fit)
    centre = np.average(completed, axis=0, weights=weights)
    spread = np.sqrt(np.average((completed - centre) ** 2, axis=0, weights=weights))
    spread[spread == 0] = 1
    standard = (completed - centre) / spread
    correlations = (standard.T * weights) @ standard / weights.sum()
    donors = standard[np.random.default_rng(0).choice(len(weights), _RESIDUALS, p=weights / weights.sum())]
    structure = fit.terms.structure
    names = np.array(list(gaps))
    patterns, kinds = np.unique(np.column_stack(list(gaps.values())), axis=0, return_inverse=True)
    for kind in np.flatnonzero(patterns.any(axis=1)):
        terms = [term for name in names[patterns[kind]] for term in structure.terms_by_variable[name]]
        hidden = structure.columns_of(terms)
        known = np.setdiff1d(np.arange(design.width), hidden)
        slopes = np.linalg.lstsq(correlations[known][:, known], correlations[known][:, hidden], rcond=1e-10)[
            0
        ]
        residuals = donors[:, hidden] - donors[:, known] @ slopes
        residuals = np.vstack([residuals, -residuals])
        alike = np.flatnonzero(kinds == kind)
        for rows in np.array_split(alike, len(alike) * len(residuals) * design.width // _NUMBERS_AT_ONCE + 1):
            repeated = rows.repeat(len(residuals))
            filled = design.rows(repeated).dense()
            expected = ((filled - centre) / spread)[:, known] @ slopes
            drawn = expected + np.tile(residuals, (len(rows), 1))
            filled[:, hidden] = centre[hidden] + spread[hidden] * drawn
            each = outputs(fit, Design.of(filled), None if offset is None else offset[repeated], which)
            values[:, rows] = each.reshape(len(values), len(rows), -1).mean(axis=2)
    return values


def predicted_with_gaps(fit: Fit, table: pd.DataFrame, exposure: float | None) -> Matrix:
    """The same for a table. A level that the fit did not see counts as a gap."""
    terms = fit.terms
    gaps = {name: table[name].isna().to_numpy() for name in terms.predictors}
    stand_ins = fit.sample.columns.rows(np.arange(1)).to_frame(terms.predictors)
    filled = table.assign(
        **{name: np.where(gaps[name], stand_ins[name].iloc[0], table[name].astype(object)) for name in gaps}
    ).infer_objects()
    sources = row_sources(fit, None, {"offset": None, "exposure": exposure})
    rows = NewRows.read(filled, terms, sources, unseen="average")
    gaps = {name: each if rows.complete is None else each[rows.complete] for name, each in gaps.items()}
    for factor in terms.structure.factors:
        for name in factor.expression.variables:
            gaps[name] = gaps[name] | rows.unseen.get(factor.name, False)
    return rows.scattered(averaged_over_gaps(fit, rows.design, rows.offset, gaps))
