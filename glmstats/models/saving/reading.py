"""Reads a saved model, and checks that it is whole."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

import numpy as np
lazy from scipy import sparse

from glmstats.core.arguments import Level
from glmstats.core.arrays import Indices, Matrix, SparseMatrix, Vector, floats, read_only, unpack
from glmstats.core.errors import InputError, check_choice
from glmstats.core.notes import Note, Severity
from glmstats.core.storage import Location, examined, file_errors
from glmstats.design.encoder import Encoder, Structure
from glmstats.design.formula.expressions import Expression
from glmstats.design.formula.parsing import (
    MOST_COEFFICIENTS,
    Formula,
    Term,
    is_shrunk,
    outcome_of,
    parse_formula,
    term_variables,
)
from glmstats.design.formula.shrunk_terms import Grouping
from glmstats.design.layout import Factor
from glmstats.engine.basis import Basis
from glmstats.engine.penalised.elastic_net import Penalty
from glmstats.engine.separation.estimability import NonEstimable
from glmstats.models.aliasing import with_aliased_terms
from glmstats.models.coefficients import Coefficients
from glmstats.models.parts import Correction, Parts, Repair, repaired
from glmstats.models.rows.histograms import Distribution
from glmstats.models.rows.missing import Filling
from glmstats.models.rows.options import ROW_OPTIONS
from glmstats.models.rows.outcome import Outcome
from glmstats.models.rows.terms import Terms
from glmstats.models.saving import migration
from glmstats.models.saving.consistency import check_consistent
from glmstats.models.saving.likelihoods import KINDS, likelihood_from
from glmstats.models.saving.writing import FORMAT, VERSION, Entry
from glmstats.models.variance.base import Covariance, ShapeCovariance
from glmstats.models.variance.degrees_of_freedom import df_from_entry
from glmstats.models.variance.registry import SAVED_VARIANCES


class SavedClasses(NamedTuple):
    """The parts of a repair of many classes."""

    by_class: dict[Level, Parts]
    columns: tuple[str, ...]


def read(path: Location) -> Parts | SavedClasses:
    """Read a model of this or any earlier format version, or else a repair for each of many classes."""
    source = examined(path, "read")
    with file_errors(path, "read"):
        content = source.read_bytes()
    try:
        document = json.loads(content, parse_constant=_refuse_constant)
    except ValueError, RecursionError:
        document = None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(
            f"{path} is not a whole glmstats model. Write one with fit.save or glmstats fit --save."
        )
    try:
        while document["version"] in migration.STEPS:
            document = migration.STEPS[document["version"]](document)
        if (unknown := _unknown_part(document)) is None:
            return _by_class(document) if "by_class" in document else _model(document)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        reason = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}."
        raise InputError(f"{path} is damaged or was edited. {reason} Save the model again.") from None
    raise InputError(
        f"{path} holds a model with {unknown}, which this glmstats cannot read. Upgrade glmstats."
    )


def _refuse_constant(text: str) -> NoReturn:
    raise ValueError(f"{text} is not JSON")


def _unknown_part(document: Entry) -> str | None:
    """Whatever a later release has put in the file that this one must not ignore."""
    if document["version"] != VERSION:
        return f"format version {document['version']}"
    for entry in document.get("by_class", [document]):
        if entry["model"]["kind"] not in KINDS:
            return f"the kind {entry['model']['kind']!r}"
        if unknown := [feature for feature in entry["requires"] if feature not in ("ranges", "filling")]:
            return repr(unknown[0])
    return None


def _by_class(document: Entry) -> SavedClasses:
    repairs = dict(zip(document["classes"], map(_model, document["by_class"]), strict=True))
    if len(repairs) < max(len(document["classes"]), 3) or not all(
        each.terms.stated for each in repairs.values()
    ):
        raise ValueError("it does not have a repair for each class")
    columns = tuple(document["columns"])
    if len(columns) not in (0, len(repairs)) or not all(isinstance(name, str) for name in columns):
        raise ValueError("it does not name a column for each class")
    return SavedClasses(repairs, columns)


def _model(document: Entry) -> Parts:
    terms = _terms(document)
    estimation = document["estimation"]
    likelihood = likelihood_from(document["model"], terms.outcome)
    coefs = _coefficients(document, likelihood.stack(len(terms.structure.names)).size)
    penalty = estimation["penalty"]
    base_rate = estimation["base_rate"]
    check_choice("cov_type", estimation["cov_type"], SAVED_VARIANCES)
    model = Parts(
        terms=terms,
        likelihood=likelihood,
        variance=SAVED_VARIANCES[estimation["cov_type"]],
        coefs=with_aliased_terms(coefs, terms, likelihood),
        status=str(estimation["status"]),
        method=str(estimation["method"]),
        penalty=None if penalty is None else Penalty(_amount(penalty["alpha"]), _amount(penalty["l1_ratio"])),
        nobs=estimation["nobs"] + 0,
        df_resid=estimation["df_resid"] + 0,
        scale=float(estimation["scale"]),
        base_rate=None if base_rate is None else _amount(base_rate),
        kept_findings=tuple(map(_note, document["notes"])),
        kept_inflation=_amount(estimation["inflation"]),
        kept_distributions={
            str(name): Distribution.from_json(entry)
            for name, entry in document.get("distributions", {}).items()
        },
        kept_shares={
            factor.name: _vector(shares, len(factor.fields)).tolist()
            for factor in terms.structure.factors
            if factor.levels and (shares := document.get("shares", {}).get(factor.name)) is not None
        },
    )
    check_consistent(model)
    if document["repairs"] is None:
        return model
    return repaired(model, *(_repair(entry, terms) for entry in document["repairs"]))


def _note(entry: Entry) -> Note:
    note = Note(entry["code"], Severity(entry["severity"]), entry["values"])
    str(note)  # a damaged note must fail now, with the file's name
    return note


def _repair(entry: Entry, terms: Terms) -> Repair | Correction:
    if "correction" in entry:
        model = _model(entry["correction"])
        if set(model.terms.inputs) - set(terms.structure.terms_by_variable) != {model.terms.stated}:
            raise ValueError("its repair does not read its predictors")
        return Correction(model)
    intercept, slope = _vector([entry["intercept"], entry["slope"]], 2).tolist()
    points = tuple((x, y) for x, y in (_vector(point, 2).tolist() for point in entry["points"]))
    return Repair(intercept, slope, points)


def _coefficients(document: Entry, size: int) -> Coefficients:
    """For a model with so many coefficients."""
    entry = document["coefficients"]
    covariance = document["covariance"]
    non_estimable = document["non_estimable"]
    kept = _indices(entry["estimated"], size)
    replaced = {
        int(_indices([each["column"]], size)[0]): _vector(each["by"], size) for each in entry["substitutes"]
    }
    if not set(replaced) <= set(kept.tolist()):
        raise ValueError("a substituted column is not among those estimated")
    return Coefficients(
        basis=Basis(size, kept, replaced),
        beta=_vector(entry["values"], len(kept)),
        non_estimable=None if non_estimable is None else _non_estimable(non_estimable, size),
        covariance=None if covariance is None else _covariance(covariance, len(kept), size),
        is_on_edge=document["estimation"]["status"] == "boundary",
    )


def _non_estimable(entry: Entry, size: int) -> NonEstimable:
    separating = _sparse(entry["separating_directions"], size)
    return NonEstimable(
        aliased=_indices(entry["aliased"], size),
        null_space=_sparse(entry["null_space"], size),
        separating_directions=separating,
        rays=_sparse(entry["rays"], separating.shape[1]),
    )


def _covariance(entry: Entry, estimated: int, size: int) -> Covariance:
    shape = _vector(entry["group_variance"], estimated + 1) if "group_variance" in entry else None
    return Covariance(
        shape=None if shape is None else ShapeCovariance(shape[:-1], float(shape[-1])),
        matrix=_unpacked(entry["matrix"], estimated),
        df=float(entry["df"]),
        small_sample=df_from_entry(entry.get("function_df"), estimated),
        coefficient_df=floats(entry["coefficient_df"]).reshape(size) if "coefficient_df" in entry else None,
        on_one_cluster=_unpacked(entry["on_one_cluster"], estimated) if "on_one_cluster" in entry else None,
        clusters=None if entry.get("clusters") is None else int(entry["clusters"]),
        within=_unpacked(entry["within_imputations"], estimated) if "within_imputations" in entry else None,
        may_be_negative=bool(entry.get("may_be_negative")),
        method=str(entry.get("method", "")),
    )


def _expression(entry: Entry) -> Expression:
    return replace(
        Expression.parse(entry["source"]),
        label=str(entry["label"]),
        source=entry["source"],
        term=None if entry.get("term") is None else str(entry["term"]),
    )


def _factor(entry: Entry) -> Factor:
    levels = tuple(entry["levels"]) if "levels" in entry else None
    fields = tuple(map(str, entry["fields"] if levels is None else levels))
    return Factor(_expression(entry), fields, levels, int(entry["reference"]), bool(entry["spans"]))


def _terms(document: Entry) -> Terms:
    factors = tuple(map(_factor, document["factors"]))
    terms = tuple(tuple(factors[index].expression for index in term["factors"]) for term in document["terms"])
    sets = tuple(map(str, document.get("sets", ())))
    gaps = document.get("filling")
    filling = None if gaps is None else Filling(dict(gaps["values"]), tuple(gaps["gappy"]))
    structure = Structure(terms, factors, absorbs_constant=bool(sets))
    offsets = tuple(map(_expression, document["offsets"]))
    groupings = tuple(tuple(map(str, grouping)) for grouping in document.get("groupings", ()))
    _check_formula(
        document["formula"], structure, offsets, groupings, filling, document["model"].get("refined", False)
    )
    ranges = {name: _range(ends) for name, ends in document.get("ranges", {}).items()}
    if structure.names.tolist() != document["coefficients"]["columns"]:
        raise ValueError("its terms and the names of its columns do not agree")
    outcome = document["outcome"]
    rows = document["rows"]
    for option in rows["columns"]:
        check_choice("An option", option, ROW_OPTIONS)
    return Terms(
        formula=document["formula"],
        outcome=Outcome(str(outcome["label"]), outcome["event"], tuple(outcome["classes"])),
        encoder=Encoder(structure, dict(document["learned"]), ranges),
        groupings=groupings,
        sets=sets,
        stated=document["stated"],
        filling=filling,
        labels={str(name): str(label) for name, label in document.get("labels", {}).items()},
        offsets=offsets,
        row_options={option: None if name is None else str(name) for option, name in rows["columns"].items()},
        has_sampling_weights=bool(rows["sampling_weights"]),
    )


def _check_formula(
    text: str,
    structure: Structure,
    offsets: tuple[Expression, ...],
    groupings: tuple[Grouping, ...],
    filling: Filling | None,
    is_refined: bool,
) -> None:
    """The formula is what a reader is shown, so the terms and offsets that predict must be its own."""
    if len(structure.terms) > MOST_COEFFICIENTS and all(
        expression.bare for expression in structure.by_expression
    ):
        formula = Formula(text, outcome_of(text), structure.terms)  # a wide matrix
    else:
        formula = parse_formula(text, tuple(structure.terms_by_variable))
    if filling is not None:
        indicators = [term for term in filling.terms if term in structure.columns]
        formula = replace(formula, terms=(*formula.terms, *indicators))
    shown = {(expression.label, expression.source) for expression in (*formula.factors, *formula.offsets)}
    plain = [
        factor
        for term in structure.terms
        if not is_shrunk(term)
        for factor in term
        if not structure.by_expression[factor].admits_new_levels
    ]
    has_same_sources = all(
        (expression.label, expression.source) in shown
        or migration.as_python_reads(expression.label) in (expression.source, f"offset{expression.source}")
        for expression in (*plain, *offsets)
    )
    ours = _outline(structure.terms, groupings, is_refined), [offset.label for offset in offsets]
    theirs = (
        _outline(formula.terms, formula.groupings, is_refined),
        [offset.label for offset in formula.offsets],
    )
    if ours != theirs or not has_same_sources:
        raise ValueError("its formula, terms and offsets do not agree")


def _outline(terms: Sequence[Term], groupings: Sequence[Grouping], is_refined: bool) -> set[frozenset[str]]:
    """Each term as its factors' labels; or as the columns that it reads, if its formula only describes it."""
    outline = {frozenset(["", *grouping]) for grouping in groupings}
    for term in terms:
        is_described = is_refined or is_shrunk(term)
        outline.add(
            frozenset(["", *term_variables(term)] if is_described else [factor.label for factor in term])
        )
    return outline


def _amount(value: Any) -> float:
    if not 0 <= value < np.inf:
        raise ValueError(f"{value} stands where a number from 0 up should")
    return float(value)


def _range(ends: Any) -> tuple[float, float]:
    low, high = _vector(ends, 2).tolist()
    return low, high


def _indices(values: Any, below: int) -> Indices:
    positions = np.array(values, dtype=np.intp)
    if positions.ndim != 1 or (np.diff(positions, prepend=-1, append=below) <= 0).any():
        raise ValueError("column numbers are out of order or out of range")
    return positions


def _vector(values: Any, length: int) -> Vector:
    numbers = floats(values)
    if numbers.shape != (length,) or not np.isfinite(numbers).all():
        raise ValueError(f"{length} finite numbers were expected")
    return read_only(numbers)


def _sparse(entry: dict[str, Any], height: int) -> SparseMatrix:
    if not 0 <= entry["width"] <= max(len(entry["values"]), height):
        raise ValueError("there are more directions than entries")
    places = tuple(np.array(entry[key], dtype=np.intp) for key in ("rows", "columns"))
    return sparse.csc_array(
        (_vector(entry["values"], len(entry["rows"])), places), shape=(height, entry["width"])
    )


def _unpacked(packed: str, size: int) -> Matrix:
    values = unpack(packed, (size * (size + 1) // 2,))
    matrix = np.empty((size, size))
    lower = np.tri(size, dtype=bool)
    matrix[lower] = matrix.T[lower] = values
    return read_only(matrix)
