"""The one path from a design to a model's outputs."""

import numpy as np

from glmstats.arrays import Matrix, Vector
from glmstats.design.matrix import Design
from glmstats.families.base import Family
from glmstats.families.links import Link
from glmstats.families.registry import for_calibration, has_exposure
from glmstats.models.parts import Parts


def outputs(model: Parts, design: Design, offset: Vector | None, which: str) -> Matrix:
    """What ``which`` asks for, after any repairs: a row for each output, and a column for each row."""
    with np.errstate(all="ignore"):
        if not model.repairs:
            return model.likelihood.predict(model.coefs, design, offset, which)
        repaired = stated(model, design, offset)
        family = model.likelihood.glm_family
        assert family is not None
        link = for_calibration(family).link
        if which != "linear":
            return link.mean(repaired)[None]
        return (repaired if family.link == link else family.link.predictor(link.mean(repaired)))[None]


def to_calibration_scale(family: Family, link: Link, eta: Vector) -> Vector:
    """The means that ``link`` gives a family, on the scale of their calibration."""
    if family.is_binomial:
        return link.logits(eta)
    scale = for_calibration(family).link
    return eta if link == scale else scale.predictor(link.mean(eta))


def stated(model: Parts, design: Design, offset: Vector | None) -> Vector:
    """A model's means after any repairs, on the scale of their calibration. For probabilities, log-odds."""
    likelihood = model.likelihood
    family = likelihood.glm_family
    assert family is not None
    with np.errstate(all="ignore"):
        eta = likelihood.predictors(model.coefs, design, offset)[0]
        infinite = model.coefs.infinite_part(design)
        values = to_calibration_scale(
            family, likelihood.mean_link, eta if infinite is None else eta + infinite
        )
        exposure = offset if offset is not None and has_exposure(family) else 0.0
        for repair in model.repairs:
            values = np.where(np.isinf(exposure), values, repair(values - exposure) + exposure)
    return values


def settled_predictor(model: Parts, design: Design, offset: Vector | None) -> Vector:
    """A generalized linear model's predictor, with its finite part wherever the data leave it open."""
    eta: Vector = model.likelihood.predictors(model.coefs, design, offset)[0]
    infinite = model.coefs.infinite_part(design)
    return eta if infinite is None else eta + np.where(np.isnan(infinite), 0, infinite)
