"""From a model's estimates to tables. Every Wald table is made here."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from glmstats.core import text
from glmstats.core.arrays import Vector, floats
from glmstats.core.intervals import critical_value, transform_intervals, wald_columns
from glmstats.core.notes import Note
from glmstats.core.tables import PLAIN, Layout, Table
from glmstats.design.encoder import Structure
from glmstats.design.formula.parsing import Term, is_shrunk, term_label
from glmstats.engine.families.base import Family
from glmstats.engine.families.links import Link
from glmstats.engine.families.registry import effect_measure
from glmstats.models.coefficients import Estimates
from glmstats.models.kinds.random_intercepts import RandomIntercept
from glmstats.models.parts import Parts


def _columns(model: Parts, estimates: Estimates, level: float, with_tests: bool) -> dict[str, Vector]:
    value, std_error, df, _, lost = estimates
    columns = wald_columns(value, std_error, df, level, with_tests)
    if lost is not None and with_tests:
        columns["information_lost"] = lost
    if (corrected := model.corrected(estimates)) is estimates:
        return columns
    wider = wald_columns(value, corrected.std_error, corrected.df, level, with_tests)
    return columns | {
        f"corrected_{name}": wider[name] for name in wider if name not in ("estimate", "statistic")
    }


def wald_table(model: Parts, estimates: Estimates, level: float, index: Any) -> pd.DataFrame:
    """Estimates with their errors, limits and tests; and under overdispersion, the corrected ones."""
    frame = pd.DataFrame(_columns(model, estimates, level, with_tests=True), index)
    return frame if model.likelihood.has_tests else without_p_values(frame)


def without_p_values(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(**{name: np.nan for name in frame if name.endswith("p_value")})


def prediction_table(
    model: Parts, eta: Estimates, link: Link | None, level: float, index: Any = None
) -> pd.DataFrame:
    """Linear predictors with their errors and limits, or the means that a link takes them to."""
    columns = _columns(model, eta, level, with_tests=False)
    family = model.likelihood.glm_family
    if link is None or family is None:
        return pd.DataFrame(columns, index)
    # Limits stop at the ends of the link's range, so that they never wrap round a pole.
    start, end = family.valid_range
    is_inside = (eta.value >= start) & (eta.value <= end)
    for name, values in columns.items():
        if name.endswith(("low", "high")) and not family.is_unbounded:
            columns[name] = np.where(is_inside, np.clip(values, start, end), values)
    return transform_intervals(columns, link.mean, link.slope, index)


def with_limits(model: Parts, level: float, kind: str | None = None) -> str:
    """How a title ends."""
    if model.coefs.covariance is None:
        return ""
    return f", with {text.percent(level)} {'limits' if kind is None else f'{kind} limits'}"


def findings_on(model: Parts, shown: Collection[Term] | None) -> list[Note]:
    """The findings that bear on a table of some of the terms. None stands for all of them."""
    structure = model.terms.structure
    if shown is None or all(term in shown for term in structure.terms if term):
        return list(model.findings)
    names = {
        *map(term_label, shown),
        *structure.names[structure.columns_of(shown)],
        *model.likelihood.names(model.terms)[model.places_of(shown)],
    }
    return [note for each in model.findings if (note := each.about(names))]


def model_table(
    model: Parts,
    frame: pd.DataFrame,
    title: str,
    footnotes: Iterable[str] = (),
    layout: Layout = PLAIN,
    shown: Collection[Term] | None = None,
) -> Table:
    """A table of a model's estimates, with everything that the reader of the terms ``shown`` must be told."""
    model_notes = map(str, findings_on(model, shown))
    return Table.of(frame, title, footnotes, model_notes, layout._replace(status=model.status))


def is_curve(term: Term, structure: Structure) -> bool:
    """Whether a term is a smooth or a shrunk product."""
    return is_shrunk(term) and (len(term) > 1 or structure.by_expression[term[0]].levels is None)


def _sd_limits(intercept: RandomIntercept, level: float) -> tuple[float, float]:
    """From the restricted profile likelihood; or, for a deviation known closely, Wald's on the log scale."""
    sd = intercept.sd
    z = critical_value(level, np.inf)
    if intercept.doubt.is_profiled:
        low, high = intercept.doubt.sd_limits(z**2)
        return min(low, sd), max(high, sd)
    margin = z * intercept.sd_error
    if not margin <= sd:  # only in an older saved model, which has no profile
        return 0.0, sd + margin
    return sd * np.exp(-margin / sd), sd * np.exp(margin / sd)


def groups_table(intercepts: Sequence[RandomIntercept], family: Family, level: float) -> Table:
    """Each grouping factor's standard deviation, with its limits."""
    sds = floats([each.sd for each in intercepts])
    low, high = floats([_sd_limits(each, level) for each in intercepts]).T
    columns = {"groups": [len(each.groups) for each in intercepts], "sd": sds, "low": low, "high": high}
    footnotes = []
    measure = effect_measure(family)
    if measure.is_ratio:
        columns[f"median_{measure.name.replace(' ', '_')}"] = np.exp(2**0.5 * special.ndtri(0.75) * sds)
        footnotes.append(
            f"The median {measure.name} is that between two groups drawn at random, with the higher one "
            "first."
        )
    frame = pd.DataFrame(columns, [f"(1 | {each.groups.label})" for each in intercepts])
    title = f"Standard deviations of the random intercepts, with {text.percent(level)} limits"
    return Table.of(frame, title, footnotes, layout=Layout(counts=("groups",)))
