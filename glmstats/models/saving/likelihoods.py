"""What each kind of model puts in a saved file, beside its terms and coefficients."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from glmstats.core.arrays import floats, pack, unpack
from glmstats.core.errors import check_choice
from glmstats.core.text import json_number
from glmstats.design.groupings import Groups
from glmstats.engine.families.registry import find_family
from glmstats.engine.mixed.doubt import Doubt
from glmstats.engine.mixed.integral import Atoms, Posterior
from glmstats.models.kinds.additive import Additive, ShrunkTerm
from glmstats.models.kinds.base import Likelihood
from glmstats.models.kinds.classes import ClassLikelihood
from glmstats.models.kinds.conditional import Conditional
from glmstats.models.kinds.glm import Glm
from glmstats.models.kinds.mixed import Mixed
from glmstats.models.kinds.multiclass import DECODINGS, STRATEGIES, Decoder, OutputCodes, check_code_matrix
from glmstats.models.kinds.multinomial import Multinomial
from glmstats.models.kinds.ordinal import Ordinal
from glmstats.models.kinds.random_intercepts import RandomIntercept
from glmstats.models.rows.outcome import Outcome

#: By the name that stands in a file.
KINDS: dict[str, type[Likelihood]] = {
    each.kind: each for each in (Glm, Conditional, Additive, Mixed, Multinomial, Ordinal, OutputCodes)
}


def likelihood_entry(likelihood: Likelihood) -> dict[str, Any]:
    entry: dict[str, Any] = {"kind": likelihood.kind}
    if (family := likelihood.glm_family) is not None:
        entry["family"] = family.name
        entry["link"] = family.link.name
        entry["parameters"] = {name: json_number(value) for name, value in family.parameters.items()}
    if isinstance(likelihood, Additive):
        entry["refined"] = likelihood.is_refined
        entry["shrunk_terms"] = list(map(asdict, likelihood.shrunk_terms))
    if isinstance(likelihood, Mixed):
        entry["random_intercepts"] = list(map(_intercept_entry, likelihood.intercepts))
        entry["clusters"] = likelihood.clusters
        entry["centre"] = pack(likelihood.centre)
    if isinstance(likelihood, OutputCodes):
        decoder = likelihood.decoder
        entry["strategy"] = likelihood.strategy
        entry["codes"] = decoder.codes.astype(int).tolist()
        entry["decoding"] = decoder.decoding
        entry["power"] = decoder.power
        entry["accuracy"] = None if decoder.accuracy is None else decoder.accuracy.tolist()
    return entry


def likelihood_from(entry: Mapping[str, Any], outcome: Outcome) -> Likelihood:
    kind = KINDS[entry["kind"]]
    if issubclass(kind, ClassLikelihood):
        return kind(kind.family_type(len(outcome.classes)))
    if not issubclass(kind, Glm):
        return _output_codes(entry, outcome)
    shape = {name: float(value) for name, value in entry["parameters"].items()}
    family = find_family(entry["family"], entry["link"], **shape)
    if not issubclass(kind, Additive):
        return kind(family)
    is_refined = bool(entry["refined"])
    terms = tuple(
        ShrunkTerm(
            label=str(each["label"]), edf=float(each["edf"]), level_variance=float(each["level_variance"])
        )
        for each in entry["shrunk_terms"]
    )
    if kind is Additive:
        return Additive(family, is_refined=is_refined, shrunk_terms=terms)
    intercepts = tuple(map(_intercept, entry["random_intercepts"]))
    return Mixed(
        family,
        is_refined=is_refined,
        shrunk_terms=terms,
        groupings=tuple(intercept.groups.variables for intercept in intercepts),
        intercepts=intercepts,
        clusters=range(len(intercepts))[entry["clusters"]],
        centre=unpack(entry["centre"], (-1,)),
    )


def _output_codes(entry: Mapping[str, Any], outcome: Outcome) -> OutputCodes:
    check_choice("decoding", entry["decoding"], DECODINGS)
    check_choice("strategy", entry["strategy"], STRATEGIES)
    codes = check_code_matrix(entry["codes"], list(outcome.classes))
    accuracy = entry["accuracy"] and floats(entry["accuracy"]).reshape(len(codes))
    return OutputCodes(entry["strategy"], Decoder(codes, entry["decoding"], float(entry["power"]), accuracy))


def _intercept_entry(intercept: RandomIntercept) -> dict[str, Any]:
    groups = intercept.groups
    means, variances, atoms = intercept.posterior
    return {
        "variables": groups.variables,
        "levels": groups.levels,
        "cells": groups.cells.T.tolist() if len(groups.variables) > 1 else None,
        "sizes": pack(intercept.sizes),
        "sd": intercept.sd,
        "sd_error": None if np.isnan(intercept.sd_error) else intercept.sd_error,
        "means": pack(means),
        "variances": pack(variances),
        "atoms": None if atoms is None else {name: pack(values) for name, values in atoms._asdict().items()},
        "doubt": {name: pack(values) for name, values in intercept.doubt._asdict().items()},
    }


def _intercept(entry: Mapping[str, Any]) -> RandomIntercept:
    levels = tuple(map(tuple, entry["levels"]))
    cells = np.array(entry["cells"] or [range(len(levels[0]))], dtype=np.intp).T
    if (cells < 0).any() or (cells >= list(map(len, levels))).any() or len(levels) != len(entry["variables"]):
        raise ValueError("its groups and their levels do not agree")
    size = len(cells)
    atoms = None
    if (packed := entry["atoms"]) is not None:
        nodes = unpack(packed["nodes"], (-1,))
        modes, spreads = (unpack(packed[name], (size,)) for name in ("modes", "spreads"))
        atoms = Atoms(modes, spreads, nodes, unpack(packed["weights"], (size, len(nodes))))
    sd = float(entry["sd"])
    posterior = Posterior(unpack(entry["means"], (size,)), unpack(entry["variances"], (size,)), atoms)
    doubt = Doubt.none(sd, posterior.means, posterior.variances)
    if "doubt" in entry:
        doubt = _doubt(entry["doubt"], size)
    return RandomIntercept(
        groups=Groups(tuple(map(str, entry["variables"])), levels, cells),
        sizes=unpack(entry["sizes"], (size,)),
        sd=sd,
        sd_error=np.nan if entry["sd_error"] is None else float(entry["sd_error"]),
        posterior=posterior,
        doubt=doubt,
    )


def _doubt(packed: Mapping[str, str], groups: int) -> Doubt:
    sds = unpack(packed["sds"], (-1,))
    doubt = Doubt(
        sds=sds,
        deviances=unpack(packed["deviances"], sds.shape),
        noise=float(unpack(packed["noise"], ())),
        means=unpack(packed["means"], (len(sds), groups)),
        variances=unpack(packed["variances"], (len(sds), groups)),
        excess=unpack(packed["excess"], (groups,)),
    )
    is_finite = all(np.isfinite(values).all() for values in doubt)
    if not (is_finite and len(sds) and doubt.noise > 0 and (np.diff(sds) > 0).all()):
        raise ValueError("the profile of its groups' deviation is not one")
    return doubt
