"""``sql``: the path of ``models/outputs.py``, from a table's columns through the mean to any repairs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
lazy from sqlglot.dialects import DIALECT_MODULE_NAMES

from glmstats.core.errors import InputError, check_choice
from glmstats.core.spelling import option
from glmstats.design.columns import Columns
from glmstats.design.formula.levels import MISSING
from glmstats.design.layout import Factor
from glmstats.engine.families.registry import for_calibration, has_exposure
from glmstats.models.capabilities import ONE_MEAN, needs
from glmstats.models.kinds.glm import Glm
from glmstats.models.kinds.random_intercepts import RandomIntercept
from glmstats.models.model import Model
from glmstats.models.outputs import MOST_COMBINATIONS
from glmstats.models.parts import Correction, Parts, Repair
from glmstats.models.rows.missing import Filling
from glmstats.prediction.sql.columns import TableColumns
from glmstats.prediction.sql.curves import Piecewise, with_tails
from glmstats.prediction.sql.functions import MEANS, call
from glmstats.prediction.sql.means import Mean, effects_of
from glmstats.prediction.sql.predictor import Predictor
from glmstats.prediction.sql.query import LARGEST, Query, case, joined, multipliable, number, total


@needs(ONE_MEAN)
def sql(model: Model, table: str | Sequence[str], dialect: str = "duckdb", *, name: str | None = None) -> str:
    """One ``SELECT`` of a table's columns and the model's prediction for each row.

    The prediction is that of ``predict(unseen="missing")``. It is NULL where that is NaN, and in a row that
    ``predict`` would refuse. A probit is refused, since SQL has no normal distribution.

    Parameters
    ----------
    table
        Its name, with any schema before a dot: ``"risk.loans"``. Each part is quoted as it stands. If one
        holds a dot itself, give the parts as a list.
    dialect
        Any that SQLGlot knows. Only ``"duckdb"``, ``"sqlite"`` and ``"postgres"`` have been tested.
    name
        That of the new column. By default it is ``prediction``, or ``repaired`` if the model reads a
        column of that name, as a repair may.

    Examples
    --------
    >>> import sqlite3
    >>> import glmstats as gs
    >>> voters = gs.datasets.election()
    >>> query = gs.sql(gs.logit("vote ~ rcs(age, 4) + party", voters), "voters", dialect="sqlite")
    >>> database = sqlite3.connect(":memory:")
    >>> _ = voters.to_sql("voters", database)
    >>> database.execute(f"SELECT ROUND(AVG(prediction), 3) FROM ({query})").fetchone()
    (0.416,)
    >>> database.close()
    """
    check_choice("dialect", dialect, sorted(DIALECT_MODULE_NAMES))
    parts = table.split(".") if isinstance(table, str) else list(table)
    if not parts or not all(isinstance(part, str) and part for part in parts):
        raise InputError(f"The table needs a name, such as 'loans' or 'risk.loans', not {table!r}.")
    if model.family.link.name not in MEANS:
        raise InputError(
            f"sql cannot write the {model.family.link.name} link, since SQL lacks its distribution. "
            f"Refit with {option('link', 'logit')}."
        )
    terms = model.terms
    read = {each.casefold() for each in (*terms.inputs, *filter(None, terms.offset_options.values()))}
    if name is None:
        name = "repaired" if "prediction" in read else "prediction"
    if not name or name.casefold() in read:
        raise InputError(f"The new column cannot be called {name!r}. Choose another with {option('name')}.")
    query = Query(dialect)
    columns = TableColumns(query=query, filling=terms.filling or Filling({}, ()), state=terms.encoder.state)
    offset = _offset(model, columns)
    mean = _mean(model, columns, offset, model.random_intercepts, _codes_over_gaps(model, columns))
    if model.repairs:
        scale = for_calibration(model.family).link
        value = query.step(MEANS[scale.name].format(_stated(model, mean, columns, offset)))
    else:
        value = mean.value()
    is_complete = joined("AND", [f"{each} IS NOT NULL" for each in dict.fromkeys(columns.required)], "1 = 1")
    return query.select(query.step(case([(is_complete, value)])), parts, name)


def _offset(model: Parts, columns: TableColumns) -> str:
    summands = [columns.require(multipliable(columns.value(each.node), 1)) for each in model.terms.offsets]
    for role, name in model.terms.offset_options.items():
        if name is None:
            raise InputError(
                f"sql needs a column for the {role}, but the model was fitted with an array. Refit with the "
                "column's name."
            )
        value = columns.number(name)
        summands.append(columns.require(call(columns.query, "log", value)) if role == "exposure" else value)
    return columns.query.step(total(summands))


def _codes_over_gaps(model: Parts, columns: TableColumns) -> dict[Factor, str]:
    """In a filled model, a gap in a factor that had none is averaged over its levels."""
    factors = [
        factor
        for factor in model.terms.structure.factors
        if columns.filling.values.get(factor.name) == MISSING
        and not factor.admits_new_levels
        and MISSING not in factor.fields
    ]
    codes = {each: columns.code(each.expression.node, [*(each.levels or ()), MISSING]) for each in factors}
    counts = [case([(len(each.fields), number(len(each.fields)))], 1, of=codes[each]) for each in factors]
    is_too_many = f"{joined('*', counts, '1')} > {MOST_COMBINATIONS}"
    for factor, code in codes.items():
        if factor.name not in model.level_shares:
            raise InputError(
                f"This model was saved without the shares of the levels of {factor.name!r}, so it cannot "
                "average over them. Refit and save it again."
            )
        is_gap = case([(is_too_many, "NULL"), (f"{code} = {len(factor.fields)}", 1)], 0)
        codes[factor] = columns.query.averaged_over_levels(code, is_gap, model.level_shares[factor.name])
    return codes


def _mean(
    model: Parts,
    columns: TableColumns,
    offset: str,
    intercepts: tuple[RandomIntercept, ...],
    codes: Mapping[Factor, str],
) -> Mean:
    family = model.likelihood.glm_family
    assert family is not None
    # The coefficients as any new row sees them, where an aliased indicator of gaps adds nothing.
    coefs = replace(model, likelihood=Glm(family)).conditional_on(Columns((), {}, {})).coefs
    eta = Predictor(columns=columns, encoder=model.terms.encoder, codes=codes).value(coefs, offset)
    return Mean(query=columns.query, family=family, eta=eta, effects=effects_of(model, intercepts, columns))


def _stated(model: Parts, mean: Mean, columns: TableColumns, offset: str) -> str:
    """The mean after the model's repairs, on the scale of its calibration."""
    step = columns.query.step
    value = mean.on_calibration_scale()
    exposure = offset if has_exposure(mean.family) else "0"
    for repair in model.repairs:
        rate = step(f"{value} - {exposure}")
        rate = _corrected(repair, rate, columns) if isinstance(repair, Correction) else _mapped(repair, rate)
        value = step(case([(f"{exposure} < -{LARGEST}", value)], f"{rate} + {exposure}"))
    return value


def _mapped(repair: Repair, rate: str) -> str:
    if repair.points:
        ends = with_tails(np.transpose(repair.points)[0])
        return Piecewise.through(lambda x: repair(x)[None], ends, degree=1).at(rate, np.ones(1))
    line = f"{number(repair.intercept)} + {number(repair.slope)} * {rate}"
    return case([(f"ABS({rate}) > {LARGEST}", f"NULLIF({number(np.sign(repair.slope))}, 0) * {rate}")], line)


def _corrected(correction: Correction, rate: str, columns: TableColumns) -> str:
    model = correction.model
    assert model.terms.stated is not None
    given = {model.terms.stated: rate}
    columns = replace(columns, state=model.terms.encoder.state, given=given)
    mean = _mean(model, columns, offset="0", intercepts=(), codes={})
    return case([(f"{rate} IS NOT NULL", _stated(model, mean, columns, offset="0"))])
