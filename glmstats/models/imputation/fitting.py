"""Fits a model whose predictors have gaps: imputes them, fits each completed table, and pools."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from glmstats.core import notes
from glmstats.core.arrays import Mask, floats
from glmstats.core.errors import InputError
from glmstats.core.progress import with_progress
from glmstats.design.columns import Categories, Column, Kind
from glmstats.design.encoder import Encoder
from glmstats.design.formula.evaluation import Evaluator
from glmstats.design.formula.expressions import Expression
from glmstats.design.formula.parsing import Term, outcome_of
from glmstats.engine.threads import serial_blas
from glmstats.models.combinations import Feature, check_built
from glmstats.models.estimation import Request, estimate
from glmstats.models.fit import Fit
from glmstats.models.imputation.chain import Chain
from glmstats.models.imputation.pool import combined
from glmstats.models.kinds.base import Likelihood
from glmstats.models.plan import Plan
from glmstats.models.rows.dropped import apart_from, fillable
from glmstats.models.rows.missing import Impute, check_observed, gaps_of, imputed_mark, imputed_rows
from glmstats.models.rows.preparation import Given, learn
from glmstats.models.rows.sample import Sample
from glmstats.models.rows.terms import Terms

#: The most numbers in all the completed tables together: 8 GB.
_MOST_NUMBERS = 10**9
#: A table holds each predictor as read and as encoded, and so many more numbers in each row.
_NUMBERS_BESIDE = 4
#: The chain's candidates take as much room as so many more tables.
_TABLES_FOR_CHAIN = 10
_LOG_WEIGHT = "\0log weight"


def auxiliary_roles(impute: Impute) -> dict[str, Any]:
    """The ``using`` columns as row options, so that they are read, and a dot leaves them out."""
    return {f"using {name}": name for name in impute.using or ()}


def _one_row_each(sample: Sample, impute: Impute) -> Sample:
    """Repeated rows written out, since each repeat has a missing value of its own."""
    repeats = sample.or_ones(sample.frequencies)
    row_size = 2 * (sample.design.row_size + len(tuple(impute.using or ()))) + _NUMBERS_BESIDE
    if repeats.sum() * row_size * (impute.m + _TABLES_FOR_CHAIN) > _MOST_NUMBERS:
        raise InputError(
            f"{impute.m:,} imputations of {repeats.sum():,.0f} rows, with each repeat written out, would "
            f"hold more than {_MOST_NUMBERS:,} numbers. Use fewer imputations, or a sample of the rows."
        )
    if sample.frequencies is None:
        return sample
    if (repeats % 1).any():
        raise InputError("Imputation needs whole repeats of a row. Round the weights, or leave them out.")
    rows = np.arange(len(repeats)).repeat(repeats.astype(np.intp))
    account = replace(sample.account, used=len(rows), given=sample.account.given + len(rows) - len(repeats))
    return replace(sample.rows(rows), frequencies=None, account=account)


def _starting_values(column: Column, is_used: Mask, gaps: Mask, seed: int) -> Column:
    """The column with its gaps filled from the values in the rows used, so that its quantiles stay."""
    values = column.codes if isinstance(column, Categories) else column
    observed = np.sort(values[is_used & ~gaps])
    filled = np.where(gaps, observed[0], values)
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(gaps & is_used))
    filled[rows] = observed[
        ((np.arange(len(rows)) + 0.5) * len(observed) / max(len(rows), 1)).astype(np.intp)
    ]
    return replace(column, codes=filled) if isinstance(column, Categories) else filled


def _working_model(
    terms: Terms, sample: Sample, impute: Impute, added: Sequence[Term]
) -> tuple[Sample, Encoder]:
    """The model with the auxiliary columns and any sampling weight, since the outcome may follow them."""
    using = _auxiliaries(terms, impute)
    if sample.sampling_weights is not None and np.ptp(sample.sampling_weights) > 0:
        columns = sample.columns.adding({_LOG_WEIGHT: (np.log(sample.sampling_weights).round(10), "float")})
        sample = replace(sample, columns=columns)
        using.append(_LOG_WEIGHT)
    if not (more := [*((Expression.column(name),) for name in using), *added]):
        return sample, terms.encoder
    evaluator = Evaluator(sample.columns, dict(terms.encoder.state), learning=True, is_partial=True)
    return sample, Encoder.learn(tuple(dict.fromkeys([*terms.structure.terms, *more])), evaluator, np.inf)[0]


def _auxiliaries(terms: Terms, impute: Impute) -> list[str]:
    own = {*terms.inputs, *outcome_of(terms.formula).variables}
    return [name for name in impute.using or () if name not in own]


def _completions(
    terms: Terms, sample: Sample, likelihood: Likelihood, plan: Plan, added: Sequence[Term] = ()
) -> Iterator[Sample]:
    assert plan.imputation is not None
    working, encoder = _working_model(terms, sample, plan.imputation, added)
    for columns in Chain(working, encoder, likelihood, plan).imputations(plan.imputation.m):
        yield replace(sample, columns=columns, design=terms.encoder.encode(columns))


@serial_blas()
def fit_imputed(given: Given, request: Request, impute: Impute) -> Fit:
    check_built(given.formula, request.plan, Feature.IMPUTATION)
    roles = auxiliary_roles(impute)
    given = given._replace(
        names={role: name for role, name in given.names.items() if role not in roles},
        sources={role: name for role, name in given.sources.items() if role not in roles},
    )
    using = [name for name in roles.values() if name not in given.formula.variables]
    names = [*fillable(given), *(name for name in using if name not in given.names.values())]
    rows = apart_from(given, set(names), request.reader, request.weighting)[1]
    is_used = np.bincount(rows, minlength=len(given.columns)) > 0
    gaps = {name: mask for name in names if (mask := gaps_of(given.columns[name])).any()}
    for name, mask in gaps.items():
        check_observed(name, mask[rows])
    filled = {
        name: _starting_values(given.columns[name], is_used, mask, impute.seed + number)
        for number, (name, mask) in enumerate(gaps.items())
    }
    terms, sample = learn(
        given._replace(columns=given.columns.rewritten(filled)), request.reader, request.weighting
    )
    likelihood = request.likelihood(terms)
    gappy = [name for name, mask in gaps.items() if mask[rows].any()]
    if not set(gappy) & set(terms.predictors):
        return estimate(terms, sample, likelihood, request.plan)
    marks: dict[str, tuple[Column, Kind]] = {
        imputed_mark(name): (floats(gaps[name][rows]), "int") for name in gappy
    }
    sample = _one_row_each(replace(sample, columns=sample.columns.adding(marks)), impute)
    plan = replace(request.plan, imputation=impute)
    completions = with_progress(_completions(terms, sample, likelihood, plan), "Imputing", impute.m)
    fits = [estimate(terms, each, likelihood, plan) for each in completions]
    by_column = {name: int(imputed_rows([name], sample.columns).sum()) for name in gappy}
    return combined(
        fits, (notes.imputed(imputations=impute.m, by_column=by_column, using=using, seed=impute.seed),)
    )


def imputed_again(fit: Fit, sample: Sample, plan: Plan, added: Sequence[Term] = ()) -> Fit:
    """An imputed fit's model on some of its rows, whose gaps are imputed afresh from those rows alone.

    The imputations also keep the ``added`` terms, so that a model with those can be fitted to them.
    """
    assert plan.imputation is not None
    every_row = np.ones(len(sample.y), dtype=bool)
    restarted = {}
    for number, name in enumerate([*fit.terms.predictors, *_auxiliaries(fit.terms, plan.imputation)]):
        if (gaps := imputed_rows([name], sample.columns)).any():
            check_observed(name, gaps)
            restarted[name] = _starting_values(sample.columns[name], every_row, gaps, number)
    sample = replace(sample, columns=sample.columns.rewritten(restarted))
    completions = _completions(fit.terms, sample, fit.likelihood, plan, added)
    fits = [estimate(fit.terms, each, fit.likelihood, plan) for each in completions]
    return combined(fits, fit.kept_findings)
