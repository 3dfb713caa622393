"""Fits a model whose predictors have gaps: imputes them, fits each completed table, and pools."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from glmstats import notes
from glmstats.arrays import Mask, floats
from glmstats.design.columns import Column, Kind
from glmstats.design.encoder import Encoder
from glmstats.design.evaluation import Evaluator
from glmstats.design.expressions import Expression
from glmstats.engine.descent import GradientDescent
from glmstats.engine.threads import serial_blas
from glmstats.errors import InputError
from glmstats.likelihoods.base import Solver
from glmstats.models.estimation import Request, estimate
from glmstats.models.fit import Fit
from glmstats.models.imputation.chain import Chain, starting_values
from glmstats.models.pooling import combined
from glmstats.models.shrinking import refuse_shrunk_terms
from glmstats.progress import with_progress
from glmstats.rows.gaps import apart_from, fillable
from glmstats.rows.missing import Impute, check_observed, gaps_of, imputed_mark
from glmstats.rows.preparation import Given, learn
from glmstats.rows.sample import Sample
from glmstats.rows.terms import Terms
from glmstats.spelling import option

#: The most numbers in all the completed tables together: 8 GB.
_MOST_NUMBERS = 10**9
_LOG_WEIGHT = "\0log weight"


def auxiliary_roles(impute: Impute) -> dict[str, Any]:
    """The ``using`` columns as row options, so that they are read, and a dot leaves them out."""
    return {f"using {name}": name for name in impute.using or ()}


def _check(given: Given, request: Request) -> None:
    refuse_shrunk_terms(given.formula, "imputed values")
    solver = request.plan.solver
    if solver.penalty is not None or isinstance(solver.algorithm, GradientDescent) or given.formula.sets:
        raise InputError(
            "Imputation is not built for a penalty, gradient descent or matched sets. Use "
            f"{option('missing', 'indicator')} for predictions, or pool imputations that were made elsewhere."
        )


def _one_row_each(
    sample: Sample, gaps: Mapping[str, Mask], imputations: int
) -> tuple[Sample, dict[str, Mask]]:
    """Repeated rows written out, since each repeat has a missing value of its own."""
    repeats = sample.or_ones(sample.frequencies)
    if repeats.sum() * sample.design.row_size * imputations > _MOST_NUMBERS:
        raise InputError(
            f"{imputations:,} imputations of {repeats.sum():,.0f} rows would hold more than "
            f"{_MOST_NUMBERS:,} numbers. Use fewer imputations, or a sample of the rows."
        )
    if sample.frequencies is None:
        return sample, dict(gaps)
    if (repeats % 1).any():
        raise InputError("Imputation needs whole repeats of a row. Round the weights, or leave them out.")
    rows = np.arange(len(repeats)).repeat(repeats.astype(np.intp))
    account = replace(sample.account, used=len(rows), given=sample.account.given + len(rows) - len(repeats))
    return replace(sample.rows(rows), frequencies=None, account=account), {
        name: gaps[name][rows] for name in gaps
    }


def _working_model(terms: Terms, sample: Sample, using: list[str]) -> tuple[Sample, Encoder]:
    """The model with the auxiliary columns and any sampling weight, since the outcome may follow them."""
    if sample.sampling_weights is not None and np.ptp(sample.sampling_weights) > 0:
        columns = sample.columns.adding({_LOG_WEIGHT: (np.log(sample.sampling_weights).round(10), "float")})
        sample = replace(sample, columns=columns)
        using = [*using, _LOG_WEIGHT]
    if not (added := [(Expression.column(name),) for name in using if name not in terms.predictors]):
        return sample, terms.encoder
    evaluator = Evaluator(sample.columns, terms.encoder.state)
    return sample, Encoder.learn((*terms.structure.terms, *added), evaluator, sample.observations)[0]


@serial_blas()
def fit_imputed(given: Given, request: Request, impute: Impute) -> Fit:
    _check(given, request)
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
        name: starting_values(given.columns[name], is_used, mask, impute.seed + number)
        for number, (name, mask) in enumerate(gaps.items())
    }
    terms, sample = learn(
        given._replace(columns=given.columns.rewritten(filled)), request.reader, request.weighting
    )
    likelihood = request.likelihood(terms)
    gaps = {name: mask[rows] for name, mask in gaps.items() if mask[rows].any()}
    if not gaps.keys() & set(terms.predictors):
        return estimate(terms, sample, likelihood, request.plan)
    sample, gaps = _one_row_each(sample, gaps, impute.m)
    marks: dict[str, tuple[Column, Kind]] = {imputed_mark(name): (floats(gaps[name]), "int") for name in gaps}
    sample = replace(sample, columns=sample.columns.adding(marks))
    working, encoder = _working_model(terms, sample, using)
    chain = Chain(working, encoder, likelihood, Solver(method=request.plan.solver.method), gaps, impute.seed)
    fits = [
        estimate(
            terms,
            replace(sample, columns=columns, design=terms.encoder.encode(columns)),
            likelihood,
            request.plan,
        )
        for columns in with_progress(chain.imputations(impute.m), "Imputing", impute.m)
    ]
    by_column = {name: int(mask.sum()) for name, mask in gaps.items()}
    return combined(
        fits, (notes.imputed(imputations=impute.m, by_column=by_column, using=using, seed=impute.seed),)
    )
