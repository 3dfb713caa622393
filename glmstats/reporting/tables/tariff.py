"""What a table of counts or amounts shows beside its ratios: exposure, observed rates and the base rate."""

import numpy as np

from glmstats.core import text
from glmstats.core.intervals import as_corrected
from glmstats.core.tables import Column
from glmstats.engine.families.links import LOG
from glmstats.inference.interpretation.effects import EffectPlan
from glmstats.inference.interpretation.settings import Comparison
from glmstats.inference.variables import Variables
from glmstats.models.capabilities import ALL_ROWS, ONE_MEAN, has
from glmstats.models.fit import Fit
from glmstats.models.tabulation import prediction_table

COLUMNS = tuple(map(Column, ("Exposure", "Weight", "Observed rate", "Observed mean")))


def is_tariff(fit: Fit) -> bool:
    if not has(fit, ONE_MEAN, ALL_ROWS) or fit.family.is_binomial or fit.measure.quantity == "risk":
        return False
    return fit.family.support[0] == 0 and (fit.family.link == LOG or not fit.terms.has_offset)


def _word(fit: Fit) -> str:
    return "rate" if fit.family.is_count or fit.terms.has_offset else "mean"


def experience(variables: Variables, comparisons: list[Comparison]) -> list[dict[Column, str]]:
    """The cells of each comparison's own rows. One with no level has all of them."""
    fit = variables.fit
    sample = fit.sample
    weights = sample.or_ones(sample.weights)
    exposure = weights if sample.offset is None else weights * np.exp(sample.offset)
    total = weights * sample.y
    cells: list[dict[Column, str]] = []
    sums = {}
    for comparison in comparisons:
        if np.isnan(comparison.n):
            cells.append({})
            continue
        codes, code = comparison.counted or (np.zeros(len(total), dtype=np.intp), 0)
        if (key := (comparison.variable, *comparison.at.items())) not in sums:
            rows = variables.rows_with(comparison.at)
            sums[key] = [np.bincount(codes, each * rows) for each in (exposure, total)]
        size, amount = (float(each[code]) for each in sums[key])
        cell = {Column(f"Observed {_word(fit)}"): text.number(amount / size) if size else ""}
        if sample.offset is not None or sample.variance_weights is not None:
            cell[Column("Exposure" if _word(fit) == "rate" else "Weight")] = (
                f"{size:,.0f}" if size >= 100 else text.number(size)
            )
        cells.append(cell)
    return cells


def base(plan: EffectPlan, level: float, digits: int | None) -> tuple[str, str] | None:
    """The label and cell of the mean that the ratios multiply, if they do just that."""
    variables = plan.variables
    fit = variables.fit
    comparisons = plan.comparisons
    if fit.family.link != LOG or any(each.at or each.per_doubling for each in comparisons):
        return None
    setting = {name: value if each.high else 0.0 for each in comparisons for name, value in each.low.items()}
    if set(setting) != set(variables.names):
        return None
    eta = fit.coefs.for_effects.linear(variables.design([setting]))
    row = as_corrected(prediction_table(fit, eta, LOG, level)).iloc[0]
    return f"Base {_word(fit)}", text.interval(row["estimate"], row["low"], row["high"], digits=digits)
