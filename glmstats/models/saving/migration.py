"""Brings a saved model of an earlier format version up to the present one."""

from collections.abc import Callable
from typing import Any

from glmstats.design.formula.expressions import Expression, Masked

#: Version 1 kept its notes as sentences. These are how its warnings began.
_VERSION_1_WARNINGS = (
    "Separation",
    "Boundary",
    "Aliased",
    "Overdispersion",
    "Stopped",
    "The odds may not",
    "With only",
)
_VERSION_1_RESAMPLING = ("Undersampled", "Oversampled")


def as_python_reads(source: str) -> str:
    """Version 1 read ``a == 1 | b`` as ``a == (1 | b)``. Brackets keep that meaning."""
    return Masked(source).bracketed() if "&" in source or "|" in source else source


def _version_1_note(sentence: str) -> dict[str, Any]:
    return {
        "code": "resampling_remark" if sentence.startswith(_VERSION_1_RESAMPLING) else "remark",
        "severity": "warning" if sentence.startswith(_VERSION_1_WARNINGS) else "information",
        "values": {"words": sentence},
    }


def _version_1_kind(old: dict[str, Any]) -> dict[str, Any]:
    if old["kind"] in ("glm", "recalibrated"):
        return {
            "kind": "glm",
            "family": old["family"],
            "link": old["link"],
            "parameters": old["family_parameters"],
        }
    return {
        key: old[key] for key in ("kind", "strategy", "codes", "decoding", "power", "accuracy") if key in old
    }


def _from_version_1(old: dict[str, Any]) -> dict[str, Any]:
    kind = _version_1_kind(old)
    limits = old["limits"]
    covariance = old["covariance"]
    cov_type = "CR1" if old["cov_type"] == "cluster" else old["cov_type"]
    has_known_scale = kind.get("family") in (None, "binomial", "poisson", "negative_binomial")
    has_single_trials = bool(old["event"] or old.get("classes"))
    return {
        "version": 2,
        "requires": [],
        "model": kind,
        "formula": old["formula"],
        "outcome": {"label": old["outcome"], "event": old["event"], "classes": old.get("classes", [])},
        "factors": [factor | {"source": as_python_reads(factor["source"])} for factor in old["factors"]],
        "terms": [{"factors": term} for term in old["terms"]],
        "learned": {as_python_reads(call): state for call, state in old["learned"].items()},
        "offsets": [
            offset | {"source": f"({as_python_reads(offset['source'][1:-1])})"}
            for offset in old["offset_terms"]
        ],
        "rows": {
            "columns": old["row_options"],
            "sampling_weights": cov_type != "nonrobust"
            and "var_weights" in old["row_options"]
            and has_single_trials,
        },
        "estimation": {
            **{key: old[key] for key in ("status", "nobs", "df_resid")},
            "cov_type": cov_type,
            "method": old.get("method", "ml"),
            "penalty": old.get("penalty"),
            "scale": old.get("scale", 1.0),
            "inflation": old.get("inflation", 1.0),
            "base_rate": old.get("base_rate"),
        },
        "notes": list(map(_version_1_note, old["notes"])),
        "repairs": old["repairs"] if old["kind"] == "recalibrated" else None,
        "coefficients": {
            "columns": old["names"],
            "estimated": old["kept"],
            "substitutes": old["replaced"],
            "values": old["beta"],
        },
        "non_estimable": limits
        and {
            "aliased": limits["aliased"],
            "null_space": limits["flat"],
            "separating_directions": limits["loose"],
            "rays": limits["rays"],
        },
        "covariance": None
        if covariance is None
        else {
            "matrix": covariance,
            "df": "inf" if has_known_scale or cov_type != "nonrobust" else old["df_resid"],
        },
    }


def _from_version_2(old: dict[str, Any]) -> dict[str, Any]:
    """A repair of outside outputs is known by its form: no predictors, and their log-odds as its offset."""
    stated = None
    if old["repairs"] is not None and not old["factors"] and len(old["offsets"]) == 1:
        offset = Expression.parse(old["offsets"][0]["source"])
        stated = offset.variables[0] if offset.calls("log_odds") else None
    return old | {"version": 3, "stated": stated}


#: By version, the step to the next.
STEPS: dict[int, Callable[[dict[str, Any]], dict[str, Any]]] = {1: _from_version_1, 2: _from_version_2}
