"""Saved models: versioned JSON that holds no rows and from which no code is run."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from glmstats.core.arguments import Level
from glmstats.core.arrays import Matrix, SparseMatrix, pack
from glmstats.core.storage import Location, replacing
from glmstats.core.text import json_number
from glmstats.design.formula.expressions import Expression
from glmstats.design.layout import Factor
from glmstats.models.coefficients import Coefficients
from glmstats.models.parts import Correction, Parts, Repair
from glmstats.models.rows.terms import Terms
from glmstats.models.saving.likelihoods import likelihood_entry
from glmstats.models.variance.base import Covariance
from glmstats.models.variance.degrees_of_freedom import df_entry

FORMAT = "glmstats-model"
VERSION = 3
type Entry = dict[str, Any]
DIRECTIONS = ("null_space", "separating_directions", "rays")


def write(model: Parts, path: Location) -> None:
    """Write a model. The file appears whole or not at all."""
    _write(_model_entry(model), path)


def write_classes(repairs: Mapping[Level, Parts], columns: Sequence[str], path: Location) -> None:
    """Write a repair of many classes, as a model for each."""
    models = list(map(_model_entry, repairs.values()))
    _write({"classes": list(repairs), "columns": columns, "by_class": models}, path)


def _write(entries: Entry, path: Location) -> None:
    document = {"format": FORMAT, "version": VERSION, **entries}
    lines = (f"{json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in document.items())
    content = "{\n" + ",\n".join(lines) + "\n}\n"
    with replacing(path) as stream:
        stream.write(content.encode())


def _repair_entry(repair: Repair | Correction) -> Entry:
    return {"correction": _model_entry(repair.model)} if isinstance(repair, Correction) else asdict(repair)


def _model_entry(model: Parts) -> Entry:
    return {
        "requires": [name for name, entry in _optional_entries(model.terms).items() if entry],
        "model": likelihood_entry(model.likelihood),
        **_terms_entries(model.terms, model.level_shares),
        "estimation": {
            "status": model.status,
            "method": model.method,
            "penalty": model.penalty and asdict(model.penalty),
            "cov_type": model.variance.name,
            "nobs": model.nobs,
            "df_resid": model.df_resid,
            "scale": json_number(model.scale),
            "inflation": model.inflation,
            "base_rate": model.base_rate,
        },
        "distributions": {name: asdict(each) for name, each in model.distributions.items()},
        "notes": list(map(asdict, model.findings)),
        "repairs": list(map(_repair_entry, model.repairs)) if model.is_recalibrated else None,
        **_coefficient_entries(model.coefs, model.terms),
    }


def _optional_entries(terms: Terms) -> Entry:
    """Those that change predictions, and that a reader which does not know them must not ignore."""
    return {"ranges": terms.encoder.ranges, "filling": terms.filling and asdict(terms.filling)}


def _terms_entries(terms: Terms, shares: Mapping[str, Sequence[float]]) -> Entry:
    structure = terms.structure
    position = {factor.expression: index for index, factor in enumerate(structure.factors)}
    return {
        "formula": terms.formula,
        "outcome": asdict(terms.outcome),
        "factors": list(map(_factor_entry, structure.factors)),
        "terms": [{"factors": [position[expression] for expression in term]} for term in structure.terms],
        "learned": terms.encoder.state,
        **_optional_entries(terms),
        "sets": terms.sets,
        "stated": terms.stated,
        "labels": dict(terms.labels),
        "shares": shares,
        "groupings": terms.groupings,
        "offsets": list(map(_expression_entry, terms.offsets)),
        "rows": {"columns": dict(terms.row_options), "sampling_weights": terms.has_sampling_weights},
    }


def _coefficient_entries(coefs: Coefficients, terms: Terms) -> Entry:
    non_estimable = coefs.non_estimable
    return {
        "coefficients": {
            "columns": terms.structure.names.tolist(),
            "estimated": coefs.basis.kept.tolist(),
            "substitutes": [
                {"column": column, "by": mix.tolist()} for column, mix in coefs.basis.replaced.items()
            ],
            "values": coefs.beta.tolist(),
        },
        "non_estimable": non_estimable
        and {
            "aliased": non_estimable.aliased.tolist(),
            **{name: _entries(getattr(non_estimable, name)) for name in DIRECTIONS},
        },
        "covariance": coefs.covariance and _covariance_entry(coefs.covariance),
    }


def _covariance_entry(covariance: Covariance) -> Entry:
    entry: Entry = {
        "method": covariance.method,
        "df": json_number(covariance.df),
        "clusters": covariance.clusters,
    }
    if covariance.within is not None:
        entry["within_imputations"] = _packed(covariance.within)
    if covariance.may_be_negative:
        entry["may_be_negative"] = True
    if covariance.coefficient_df is not None:
        entry["coefficient_df"] = list(map(json_number, covariance.coefficient_df))
    if covariance.small_sample is not None:
        entry["function_df"] = df_entry(covariance.small_sample)
    if covariance.on_one_cluster is not None:
        entry["on_one_cluster"] = _packed(covariance.on_one_cluster)
    if covariance.shape is not None:
        entry["group_variance"] = [*covariance.shape.with_coefficients.tolist(), covariance.shape.variance]
    return entry | {"matrix": _packed(covariance.matrix)}


def _expression_entry(expression: Expression) -> dict[str, Any]:
    entry = {"label": expression.label, "source": expression.source}
    return entry if expression.term is None else entry | {"term": expression.term}


def _factor_entry(factor: Factor) -> dict[str, Any]:
    shape = {"fields": factor.fields} if factor.levels is None else {"levels": factor.levels}
    return (
        _expression_entry(factor.expression) | shape | {"reference": factor.reference, "spans": factor.spans}
    )


def _entries(matrix: SparseMatrix) -> dict[str, Any]:
    entries = matrix.tocoo()
    return {
        "width": matrix.shape[1],
        "rows": entries.row.tolist(),
        "columns": entries.col.tolist(),
        "values": entries.data.tolist(),
    }


def _packed(symmetric: Matrix) -> str:
    """The lower triangle, row by row, as little-endian doubles in base64."""
    return pack(symmetric[np.tri(len(symmetric), dtype=bool)])
