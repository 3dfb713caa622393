"""Saved models: versioned JSON that holds no rows and from which no code is run."""

from __future__ import annotations

import base64
import json
import math
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from glmstats.arrays import Indices, Matrix, SparseMatrix, Vector, floats, read_only
from glmstats.design.encoder import Encoder, Structure
from glmstats.design.expressions import Call, Expression, walk
from glmstats.design.formula import MOST_COEFFICIENTS, Formula, outcome_of, parse_formula
from glmstats.design.functions import SUMMARIES
from glmstats.design.layout import Factor
from glmstats.design.transforms import TRANSFORMS
from glmstats.engine.basis import Basis
from glmstats.engine.classes import stack_for
from glmstats.engine.penalties import Penalty
from glmstats.engine.separation import Limits
from glmstats.errors import InputError, check_choice
from glmstats.families.classes import Cumulative, Softmax
from glmstats.families.registry import find_family
from glmstats.models.classes.code_matrices import DECODINGS, Decoder, own
from glmstats.models.classes.code_model import STRATEGIES, CodeModel
from glmstats.models.classes.model import ClassModel
from glmstats.models.estimates import Estimates
from glmstats.models.model import Model
from glmstats.models.outcome import Outcome
from glmstats.models.recalibrated import Recalibrated, Repair
from glmstats.storage import Location, replacing

FORMAT, VERSION = "glmstats-model", 1
_KINDS = ("glm", "recalibrated", "multinomial", "ordinal", "multiclass")


def save(model: Estimates, path: Location) -> None:
    """Write a model. The file appears whole or not at all."""
    structure, basis, limits = model.encoder.structure, model.basis, model.limits
    position = {factor.expression: index for index, factor in enumerate(structure.factors)}
    document = {
        "format": FORMAT,
        "version": VERSION,
        **_particulars(model),
        "formula": model.formula,
        "outcome": model.outcome.label,
        "event": model.outcome.event,
        "classes": model.outcome.classes,
        "status": model.status,
        "penalty": model.penalty and asdict(model.penalty),
        "cov_type": model.cov_type,
        "nobs": model.nobs,
        "df_resid": model.df_resid,
        "notes": model.notes,
        "factors": [_factor_entry(factor) for factor in structure.factors],
        "terms": [[position[expression] for expression in term] for term in structure.terms],
        "learned": model.encoder.state,
        "offset_terms": [_expression_entry(term) for term in model.offset_terms],
        "row_options": dict(model.row_options),
        "names": structure.names.tolist(),
        "kept": basis.kept.tolist(),
        "replaced": [{"column": column, "by": mix.tolist()} for column, mix in basis.replaced.items()],
        "beta": model.beta.tolist(),
        "limits": limits
        and {
            "aliased": limits.aliased.tolist(),
            **{key: _entries(getattr(limits, key)) for key in ("flat", "loose", "rays")},
        },
        "covariance": None if model.covariance is None else _packed(model.covariance),
    }
    lines = (f"{json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in document.items())
    with replacing(path) as stream:
        stream.write(("{\n" + ",\n".join(lines) + "\n}\n").encode())


def _particulars(model: Estimates) -> dict[str, Any]:
    """The model's kind, and what only that kind has."""
    if isinstance(model, ClassModel):
        return {"kind": model.family.name}
    if isinstance(model, CodeModel):
        decoder = model.decoder
        return {
            "kind": "multiclass",
            "strategy": model.strategy,
            "codes": decoder.codes.astype(int).tolist(),
            "decoding": decoder.decoding,
            "power": decoder.power,
            "accuracy": None if decoder.accuracy is None else decoder.accuracy.tolist(),
        }
    assert isinstance(model, Model)
    repairs = {"repairs": list(map(asdict, model.repairs))} if isinstance(model, Recalibrated) else {}
    return {
        "kind": "recalibrated" if repairs else "glm",
        "family": model.family.name,
        "link": model.family.link.name,
        "family_parameters": {name: json_number(value) for name, value in model.family.parameters.items()},
        "method": model.method,
        "scale": json_number(model.scale),
        "inflation": model.inflation,
        "base_rate": model.base_rate,
        **repairs,
    }


def json_number(value: float) -> float | str:
    """JSON has no infinity or NaN, so those are spelled out."""
    return float(value) if math.isfinite(value) else str(float(value))


def _expression_entry(expression: Expression) -> dict[str, Any]:
    return {"label": expression.label, "source": expression.source}


def _factor_entry(factor: Factor) -> dict[str, Any]:
    shape = {"fields": factor.fields} if factor.levels is None else {"levels": factor.levels}
    return (
        _expression_entry(factor.expression) | shape | {"reference": factor.reference, "spans": factor.spans}
    )


def _entries(matrix: SparseMatrix) -> dict[str, Any]:
    found = matrix.tocoo()
    return {
        "width": matrix.shape[1],
        "rows": found.row.tolist(),
        "columns": found.col.tolist(),
        "values": found.data.tolist(),
    }


def _packed(symmetric: Matrix) -> str:
    """The lower triangle, row by row, as little-endian doubles in base64."""
    return base64.b64encode(symmetric[np.tri(len(symmetric), dtype=bool)].astype("<f8").tobytes()).decode()


def load(path: Location) -> Any:
    """Read a model that ``save`` wrote. It predicts exactly as the fit did.

    The file is only data: its formula and terms pass the same allow-list as any other formula.

    Examples
    --------
    >>> import glmstats as gs, tempfile
    >>> fit = gs.ols("y ~ x", {"x": [0, 1, 2], "y": [1, 3, 8]})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fit.save(f"{folder}/model.json")
    ...     gs.load(f"{folder}/model.json").predict({"x": [4]}).round(6).tolist()
    [14.5]
    """
    try:
        document = json.loads(Path(path).expanduser().read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(
            f"{path} is not a whole glmstats model. Write one with fit.save or glmstats fit --save."
        )
    if document.get("version") != VERSION or document.get("kind") not in _KINDS:
        raise InputError(
            f"{path} holds a {document.get('kind')} model in format version {document.get('version')}, which "
            f"this glmstats cannot read: it reads version {VERSION}. Upgrade glmstats."
        )
    try:
        return _model(document)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        reason = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}."
        raise InputError(f"{path} is damaged or was edited. {reason} Save the model again.") from None


def _model(document: dict[str, Any]) -> Estimates:
    encoder, kind = _encoder(document), document["kind"]
    width, classes = len(encoder.structure.names), list(document.get("classes", ()))
    if kind in ("multinomial", "ordinal"):
        family = (Softmax if kind == "multinomial" else Cumulative)(len(classes))
        return ClassModel(**_shared(document, encoder, stack_for(family, width).size), family=family)
    if kind == "multiclass":
        codes, accuracy = own(document["codes"], classes), document["accuracy"]
        check_choice("decoding", document["decoding"], DECODINGS)
        check_choice("strategy", document["strategy"], STRATEGIES)
        accuracy = accuracy and _vector(accuracy, len(codes))
        decoder = Decoder(codes, document["decoding"], float(document["power"]), accuracy)
        shared = _shared(document, encoder, width * codes.shape[1])
        return CodeModel(**shared, strategy=document["strategy"], decoder=decoder)
    parameters = {name: float(value) for name, value in document["family_parameters"].items()}
    fields: dict[str, Any] = _shared(document, encoder, width) | {
        "family": find_family(document["family"], document["link"], **parameters),
        "method": str(document["method"]),
        "scale": float(document["scale"]),
        "base_rate": document.get("base_rate") and float(document["base_rate"]),
        "saved_inflation": float(document["inflation"]),
    }
    return (
        Model(**fields)
        if kind == "glm"
        else Recalibrated(**fields, repairs=tuple(map(_repair, document["repairs"])))
    )


def _repair(entry: dict[str, Any]) -> Repair:
    intercept, slope = _vector([entry["intercept"], entry["slope"]], 2).tolist()
    points = tuple((x, y) for x, y in (_vector(point, 2).tolist() for point in entry["points"]))
    return Repair(str(entry["method"]), intercept, slope, points)


def _shared(document: dict[str, Any], encoder: Encoder, width: int) -> dict[str, Any]:
    """The fields of ``Estimates``, for a model with so many coefficients."""
    kept = _indices(document["kept"], width)
    replaced = {
        int(_indices([each["column"]], width)[0]): _vector(each["by"], width) for each in document["replaced"]
    }
    if not set(replaced) <= set(kept.tolist()):
        raise ValueError("a replaced column is not among those kept")
    limits = document["limits"]
    if limits is not None:
        flat, loose = (_sparse(limits[key], width) for key in ("flat", "loose"))
        limits = Limits(
            _indices(limits["aliased"], width), flat, loose, _sparse(limits["rays"], loose.shape[1])
        )
    penalty, covariance = document.get("penalty"), document["covariance"]
    return {
        "formula": document["formula"],
        "outcome": Outcome(str(document["outcome"]), document["event"], tuple(document.get("classes", ()))),
        "status": str(document["status"]),
        "cov_type": str(document["cov_type"]),
        "penalty": penalty and Penalty(float(penalty["alpha"]), float(penalty["l1_ratio"])),
        "nobs": document["nobs"] + 0,
        "df_resid": document["df_resid"] + 0,
        "encoder": encoder,
        "offset_terms": tuple(map(_expression, document["offset_terms"])),
        "row_options": {option: name and str(name) for option, name in document["row_options"].items()},
        "basis": Basis(width, kept, replaced),
        "beta": _vector(document["beta"], len(kept)),
        "covariance": None if covariance is None else _unpacked(covariance, len(kept)),
        "limits": limits,
        "saved_notes": tuple(map(str, document["notes"])),
    }


def _expression(entry: dict[str, Any]) -> Expression:
    return replace(Expression.parse(entry["source"]), label=str(entry["label"]), source=entry["source"])


def _encoder(document: dict[str, Any]) -> Encoder:
    factors = []
    for entry in document["factors"]:
        levels = tuple(entry["levels"]) if "levels" in entry else None
        fields = tuple(map(str, entry["fields"] if levels is None else levels))
        factors.append(
            Factor(_expression(entry), fields, levels, int(entry["reference"]), bool(entry["spans"]))
        )
    terms = tuple(tuple(factors[index].expression for index in term) for term in document["terms"])
    structure = Structure(terms, tuple(factors))
    if len(terms) > MOST_COEFFICIENTS and all(factor.expression.bare for factor in factors):
        formula = Formula(document["formula"], outcome_of(document["formula"]), terms)  # a wide matrix
    else:
        formula = parse_formula(document["formula"], tuple(structure.holding))
    if (
        set(map(frozenset, formula.terms)) != set(map(frozenset, terms))
        or structure.names.tolist() != document["names"]
    ):
        raise ValueError("its formula, terms and names do not agree")
    state = dict(document["learned"])
    for expression in (*formula.factors, *formula.offsets):
        for node in walk(expression.node):
            if isinstance(node, Call) and node.function in SUMMARIES:
                float(state[node.text]["value"])
            elif isinstance(node, Call) and node.function in TRANSFORMS:
                _check_transform(node, state[node.text], structure.by_expression.get(expression))
    return Encoder(structure, state)


def _check_transform(node: Call, state: dict[str, Any], factor: Factor | None) -> None:
    """A damaged state must fail now, with the file's name, and not in the middle of scoring."""
    transform = TRANSFORMS[node.function]
    with np.errstate(all="ignore"):
        values = transform.apply(np.ones(1), state)
    if transform.is_basis and (factor is None or len(values) != len(factor.fields)):
        raise ValueError(f"{node.text} does not have the columns that it should")


def _indices(values: Any, below: int) -> Indices:
    found = np.array(values, dtype=np.intp)
    if found.ndim != 1 or (np.diff(found, prepend=-1, append=below) <= 0).any():
        raise ValueError("column numbers are out of order or out of range")
    return found


def _vector(values: Any, length: int) -> Vector:
    found = floats(values)
    if found.shape != (length,) or not np.isfinite(found).all():
        raise ValueError(f"{length} finite numbers were expected")
    return read_only(found)


def _sparse(entry: dict[str, Any], height: int) -> SparseMatrix:
    from scipy import sparse

    if not 0 <= entry["width"] <= max(len(entry["values"]), height):
        raise ValueError("there are more directions than entries")
    places = tuple(np.array(entry[key], dtype=np.intp) for key in ("rows", "columns"))
    return sparse.csc_array((floats(entry["values"]), places), shape=(height, entry["width"]))


def _unpacked(packed: str, size: int) -> Matrix:
    values = np.frombuffer(base64.b64decode(packed, validate=True), "<f8")
    if len(values) != size * (size + 1) // 2:
        raise ValueError("the covariance has the wrong size")
    matrix, lower = np.empty((size, size)), np.tri(size, dtype=bool)
    matrix[lower] = matrix.T[lower] = values
    return read_only(matrix)
