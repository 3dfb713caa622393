"""How much each term matters, on scales that do not depend on its units."""

import numpy as np
import pandas as pd

from glmstats.core import text
from glmstats.core.arrays import Matrix, deviation
from glmstats.core.errors import InputError, listing
from glmstats.core.intervals import critical_value
from glmstats.core.tables import Table
from glmstats.design.formula.parsing import term_label, term_variables
from glmstats.inference.anova import anova, chi_squares
from glmstats.models.capabilities import ONE_MEAN, ROWS, applies, needs
from glmstats.models.fit import Fit
from glmstats.models.tabulation import model_table

_COLUMNS = ["coefficient", "raw_ratio", "standardised", "standardised_ratio", "low", "high"]


@needs(ROWS, ONE_MEAN)
def importance(fit: Fit, *, reference: str | None = None, level: float = 0.95) -> Table:
    """Rank the terms, and say how many times as much each matters as a reference term.

    ``raw_ratio`` compares the sizes of coefficients, so it changes with the units. ``standardised_ratio``
    compares their effects for one standard deviation; ``low`` and ``high`` are its limits by Fieller's
    (1954) method, with the deviations taken as known. ``share`` is the term's part of the summed type II
    chi-squares, and also covers factors, curves and interactions, which have no single coefficient.

    Parameters
    ----------
    reference
        The term that the ratios compare with; by default the first with a single coefficient that is
        clearly not zero.

    Examples
    --------
    >>> import glmstats as gs
    >>> voters = gs.datasets.election()
    >>> years = gs.importance(gs.logit("vote ~ income + age", voters))
    >>> months = gs.importance(gs.logit("vote ~ income + age", voters.assign(age=12 * voters.age)))
    >>> (years / months).loc["age", ["raw_ratio", "standardised_ratio", "share"]].round(6).tolist()
    [12.0, 1.0, 1.0]
    """
    return ranked(fit, anova(fit) if applies(anova, fit) else None, reference, level)


def ranked(fit: Fit, tests: pd.DataFrame | None, reference: str | None, level: float) -> Table:
    """``importance``, from term tests that are already made. A fit with no errors has none."""
    structure = fit.terms.structure
    params = fit.params.to_numpy()
    single = {
        term_label(term): int(columns[0])
        for term, columns in structure.columns.items()
        if term
        and len(columns) == 1
        and np.isfinite(params[columns[0]])
        and columns[0] not in fit.coefs.absorbed
        if all(structure.terms_by_variable[name] == [term] for name in term_variables(term))
    }
    if reference is not None and reference not in single:
        raise InputError(
            f"The reference must be a term with one coefficient of its own: "
            f"{listing(single) or 'there is none'}."
        )
    p_values = fit.pvalues.to_numpy()
    reference = reference or min(
        single,
        key=lambda name: (not p_values[single[name]] < 1 - level, params[single[name]] == 0),
        default=None,
    )
    labels = [term_label(term) for term in structure.terms if term]
    tests = pd.DataFrame({"statistic": np.nan}, labels) if tests is None else tests
    frame = pd.DataFrame(np.nan, tests.index, _COLUMNS)
    notes = [
        "The raw ratio changes with the units of measurement. The standardised ratio and the share do not."
    ]
    if reference is not None:
        frame = _ratios(fit, single, reference, level).reindex(tests.index)
    if reference is not None and params[single[reference]] == 0:
        frame[["raw_ratio", "standardised_ratio", "low", "high"]] = np.nan
        notes.append(f"The coefficient of {reference} is 0, so there are no ratios to it.")
    elif reference is not None:
        limits = f", and the limits ({text.percent(level)}) are the standardised ratio's"
        notes.append(f"Ratios are to {reference}{'' if fit.coefs.covariance is None else limits}.")
        if np.isinf(frame["high"]).any():
            notes.append(
                f"The effect of {reference} could be zero, so no ratio to it has an upper limit. Choose "
                f"another reference."
            )
    statistics = chi_squares(tests)
    if len(untested := tests.index[statistics.isna() & (tests.get("df", 0) > 0)]):
        statistics = statistics * np.nan
        notes.append(f"There are no shares, because {listing(untested)} cannot be tested.")
    frame = frame.join(pd.DataFrame(tests)).assign(share=statistics / statistics.sum())
    frame = frame.sort_values(["share", "standardised_ratio"], ascending=False, kind="stable")
    return model_table(fit, frame, f"Importance of the terms for {fit.terms.outcome.describe()}", notes)


def _ratios(fit: Fit, single: dict[str, int], reference: str, level: float) -> pd.DataFrame:
    columns = list(single.values())
    design = fit.sample.design
    spreads = np.array([deviation(design.column(column), fit.population_weights) for column in columns])
    raw = fit.params.to_numpy()[columns]
    base = list(single).index(reference)
    standardised = raw * spreads
    with np.errstate(all="ignore"):
        sizes = [raw, np.abs(raw / raw[base]), standardised, np.abs(standardised / standardised[base])]
        limits = np.full((len(columns), 2), np.nan)
        if fit.coefs.covariance is not None:
            estimates = fit.corrected(fit.coefs.estimates)
            covariance = estimates.covariance()[np.ix_(columns, columns)] * np.outer(spreads, spreads)
            df = np.broadcast_to(estimates.df, design.width)[columns]
            critical = critical_value(level, np.minimum(df, df[base]))
            for index in range(len(columns)):
                pair = covariance[np.ix_([index, base], [index, base])]
                limits[index] = _fieller(standardised[index], standardised[base], pair, critical[index])
            limits[base] = 1.0
    return pd.DataFrame(dict(zip(_COLUMNS, [*sizes, *limits.T], strict=True)), list(single))


def _fieller(top: float, bottom: float, covariance: Matrix, critical: float) -> tuple[float, float]:
    """The range of abs(r) for which top - r * bottom is not significantly different from zero."""
    if not np.isfinite(covariance).all():
        return np.nan, np.nan
    (constant, linear), (_, square) = np.outer([top, bottom], [top, bottom]) - critical**2 * covariance
    root = np.sqrt(linear**2 - square * constant)
    sizes = np.abs([linear - root, linear + root]) / abs(square)
    return (0.0 if constant <= 0 else float(sizes.min())), (np.inf if square <= 0 else float(sizes.max()))
