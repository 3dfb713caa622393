"""One predictor's effect within subgroups."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import cycle

import numpy as np
import pandas as pd

from glmstats.core import text
from glmstats.core.arguments import Labelled, listed
from glmstats.core.errors import InputError
from glmstats.core.intervals import as_corrected, is_corrected
from glmstats.core.spelling import either
from glmstats.core.tables import Layout, Line, Table
from glmstats.design.columns import Categories, Columns
from glmstats.design.formula.expressions import Expression
from glmstats.design.formula.parsing import is_shrunk, outcome_of, term_variables
from glmstats.design.frames import Frame
from glmstats.inference.anova import joint_term_test
from glmstats.inference.contrast import UNDETERMINED
from glmstats.inference.interpretation.effects import EffectPlan, on_measure_scale
from glmstats.inference.interpretation.labels import Labels
from glmstats.inference.interpretation.settings import Comparison, Predictor, Units, counts_by_code
from glmstats.inference.variables import Variables
from glmstats.models.capabilities import ALL_ROWS, ERRORS, ONE_PREDICTOR, TESTS, needs
from glmstats.models.fit import Fit
from glmstats.models.imputation.fitting import imputed_again
from glmstats.models.imputation.pool import from_each
from glmstats.models.rows.missing import differing_rows, imputed_rows, with_gaps
from glmstats.models.rows.table_variables import groups_of
from glmstats.models.tabulation import model_table, with_limits
from glmstats.reporting.tables.trend import spare_column, with_column


@needs(ALL_ROWS, ONE_PREDICTOR, ERRORS, TESTS)
def subgroups(
    fit: Fit,
    variable: str,
    by: str | Iterable[str],
    *,
    data: Labelled | None = None,
    per: Units | None = None,
    labels: Mapping[str, str] | None = None,
    level: float = 0.95,
) -> Table:
    """The effect of one predictor in all rows, and then in each subgroup. ``plot.forest`` draws it.

    Each of ``by`` gets one model, which adds its interaction with the predictor. ``p_interaction`` tests
    that, as ``anova`` would. ``n`` and ``events`` are those of the whole subgroup.

    Parameters
    ----------
    by
        Columns with few values, or expressions such as ``"age >= 65"`` and ``"qcut(bmi, 3)"``.
    data
        The table that was fitted. It is needed only for columns that are not in the model.
    per, labels
        As in ``table``.

    Examples
    --------
    >>> import glmstats as gs
    >>> fit = gs.logit("vote ~ conservatism + age + party", gs.datasets.election())
    >>> gs.subgroups(fit, "conservatism", by=["age >= 50"])["level"].tolist()
    ['', 'False', 'True']
    """
    plan = EffectPlan.of(fit, per, None, [variable], rounded_units=True)
    predictor, comparisons = plan.predictors[0]
    if len(plan.predictors) > 1 or any(len(term) > 1 or is_shrunk(term) for term in predictor.terms):
        raise InputError(
            f"{variable!r} is in an interaction or a smooth. Refit it as a plain term, or use effects."
        )
    comparisons = [each for each in comparisons if not each.is_reference]
    words = Labels.of(fit.terms, {**({} if data is None else Frame(data).variable_labels), **(labels or {})})
    everyone = counts_by_code(fit, None, 1)[0]
    frames = [
        _rows(fit, predictor, comparisons, level).assign(
            by="All", level="", n=everyone["n"], events=everyone["events"]
        )
    ]
    lines = [Line((), "All")] * len(comparisons)
    for name in listed(by):
        grouping = _grouping(plan, name, data)
        if set(grouping.variables) & set(term_variables(predictor.terms[0])):
            raise InputError(
                f"The subgroups {name!r} are made from {variable!r} itself. Choose another column."
            )
        frames.append(_within(fit, predictor, comparisons, grouping, data, level).assign(by=name))
        heading = Line((name,), words.expression(grouping))
        lines += [heading.beneath(words.level(name, each), each) for each in frames[-1]["level"]]
    frame = pd.concat(frames, ignore_index=True)
    compared = [_in_words(each, words) for each in comparisons]
    if len(comparisons) > 1:
        lines = [
            line.beneath(": ".join(filter(None, (line.label, label))), *line.level, comparison.name)
            for line, (comparison, label) in zip(lines, cycle(zip(comparisons, compared, strict=True)))
        ]
    labelled = (frame["by"] + " = " + frame["level"]).where(frame["level"] != "", "All")
    frame.index = pd.Index(labelled + (": " + frame["comparison"] if len(comparisons) > 1 else ""))
    columns = ["by", "level", "comparison", "n", "events", "estimate", "low", "high", "p_interaction"]
    subject = words.variable(predictor.name) + (f", {compared[0]}" if len(compared) == 1 else "")
    return model_table(
        fit,
        frame.reindex(columns=columns),
        f"{fit.measure.plural.capitalize()} for {words.outcome(fit.terms.outcome)} by {subject}, in "
        f"subgroups{with_limits(fit, level)}",
        list(_footnotes(fit, frame)),
        shown=plan.terms,
        layout=Layout(
            measure=fit.measure.name,
            ratios=("estimate", "low", "high") if fit.measure.is_ratio else (),
            unprinted=("by", "level", "comparison"),
            lines=dict(zip(frame.index, lines, strict=True)),
            merged=True,
        ),
    )


def _footnotes(fit: Fit, frame: pd.DataFrame) -> Iterator[str]:
    is_ratio = fit.measure.is_ratio
    yield "Each set of subgroups comes from one model, with the other predictors and the interaction."
    if fit.plan.imputation is not None:
        yield "The gaps were imputed again under each of those models."
    elif fit.imputations:
        yield "Unless the imputations allowed for that interaction, the subgroups differ more than is shown."
    sizes = frame.drop_duplicates(["by", "level"]).groupby("by", sort=False)["n"].sum()
    for name, size in sizes.items():
        if (left_out := round(sizes.iloc[0] - size, 6)) > 0:
            yield (
                f"{name} is missing for {text.count(left_out)} of the {text.count(sizes.iloc[0])}. They "
                "are in none of its subgroups, and are left out of its model."
            )
    if frame["is_corrected"].any():
        yield "Limits and tests are already corrected for overdispersion, where their model shows it."
    if frame["estimate"].isin([0, np.inf] if is_ratio else [-np.inf, np.inf]).any():
        yield (
            f"An estimate {'of 0 or infinity' if is_ratio else 'that is infinite'} comes from separation "
            "within its subgroup, and has no limits. Merge small subgroups."
        )
    if frame["estimate"].isna().any():
        yield UNDETERMINED


def _in_words(comparison: Comparison, words: Labels) -> str:
    if comparison.high is None or comparison.unit:
        return comparison.words
    return " vs ".join(words.level(comparison.variable, side) for side in comparison.sides)


def _grouping(plan: EffectPlan, name: str, data: Labelled | None) -> Expression:
    """A column as it stands or in the model's own bands; or else an expression."""
    variables = plan.variables
    terms = variables.structure.terms_by_variable.get(name, [])
    if len(terms) == 1 and len(terms[0]) == 1 and variables.structure.by_expression[terms[0][0]].levels:
        return terms[0][0]
    is_column = name in variables.columns or (data is not None and name in Frame(data))
    return Expression.column(name) if is_column else Expression.parse(name)


def _columns(fit: Fit, grouping: Expression, data: Labelled | None) -> Columns:
    """The grouping's columns, in the rows that were fitted."""
    own = fit.sample.columns
    for name in grouping.variables:  # a value that was filled in is in no subgroup
        if (is_filled := fit.terms.filled_rows([name], own)) is not None:
            own = own.replacing({name: with_gaps(own[name], is_filled)})
    if not (absent := [name for name in grouping.variables if name not in own]):
        return own
    if data is None:
        remedy = either(python="Pass the table that was fitted as data=.", shell="Add it to the formula.")
        raise InputError(f"{absent[0]!r} is not in the model. {remedy}")
    frame = Frame(data)
    in_model = dict.fromkeys([*outcome_of(fit.terms.formula).variables, *fit.terms.inputs])
    shared = [name for name in in_model if name in frame and name in own]
    given = frame.read([*absent, *shared])
    if not given.index.equals(own.index):
        rows = given.index.get_indexer(own.index) if given.index.is_unique else np.array([-1])
        if (rows < 0).any():
            raise InputError(
                "data does not have each fitted row once in its index. Reset the index, and refit."
            )
        given = given.rows(rows)
    for name in shared:
        is_observed = ~imputed_rows([name], own)
        if differing := int((differing_rows(own[name], given[name]) & is_observed).sum()):
            raise InputError(
                f"data is not the table that was fitted: its {name!r} differs in "
                f"{text.counted(differing, 'row')}. If it was sorted or edited since, refit the model to it."
            )
    return own.adding({name: (given[name], given.kinds[name]) for name in absent})


def _imputed_within(fit: Fit, predictor: Predictor, grouping: Expression, data: Labelled | None) -> Fit:
    """The fit with its gaps imputed again, since imputations without the interaction would flatten it."""
    if fit.plan.imputation is None:
        return fit
    columns = _columns(fit, grouping, data)
    has_group = groups_of(grouping, columns, dict(fit.terms.encoder.state)).codes >= 0
    sample = replace(fit.sample, columns=columns).rows(np.flatnonzero(has_group))
    factor = grouping if grouping.coding else Expression.parse(f"C({grouping.spelled})")
    return imputed_again(fit, sample, fit.plan, [(factor,), *((*term, factor) for term in predictor.terms)])


def _rows(fit: Fit, predictor: Predictor, comparisons: list[Comparison], level: float) -> pd.DataFrame:
    (scale,) = fit.words.effect_scales(fit.terms.outcome)
    frame = on_measure_scale(
        EffectPlan(Variables(fit), [(predictor, comparisons)]).table(scale, level), fit.measure.is_ratio
    )
    return as_corrected(frame).assign(
        is_corrected=is_corrected(frame), comparison=[each.words for each in comparisons]
    )


def _within(
    fit: Fit,
    predictor: Predictor,
    comparisons: list[Comparison],
    grouping: Expression,
    data: Labelled | None,
    level: float,
) -> pd.DataFrame:
    state = dict(fit.terms.encoder.state)

    def groups(each: Fit) -> Categories:
        return groups_of(grouping, _columns(each, grouping, data), state)

    column = groups(fit)
    if len(column.levels) < 2:
        raise InputError(f"{grouping.label!r} has one value in the rows fitted, so it makes no subgroups.")
    added = spare_column(fit)
    products = [(*term, added) for term in predictor.terms]
    structure = fit.terms.structure
    is_replaced = all(structure.terms_by_variable.get(name) == [(grouping,)] for name in grouping.variables)
    others = [term for term in structure.terms if not (is_replaced and term == (grouping,))]
    larger = from_each(
        _imputed_within(fit, predictor, grouping, data),
        lambda each: with_column(each, groups(each), [*others, (added,), *products]),
    )
    within = [replace(each, at={added.label: group}) for group in column.levels for each in comparisons]
    frame = _rows(
        larger, replace(predictor, terms=(*predictor.terms, *products), expression=None), within, level
    )
    counts = counts_by_code(fit, column.codes.clip(0), len(column.levels), column.codes >= 0)
    return frame.assign(
        level=np.repeat(list(map(str, column.levels)), len(comparisons)),
        **{name: np.repeat([count[name] for count in counts], len(comparisons)) for name in ("n", "events")},
        p_interaction=[joint_term_test(larger, products).p_value, *[np.nan] * (len(frame) - 1)],
    )
