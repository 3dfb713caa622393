"""Adds repairs to a generalized linear model."""

from dataclasses import replace

from glmstats.arrays import read_only
from glmstats.families.registry import for_calibration, has_exposure
from glmstats.models.parts import Parts, Repair


def repaired(model: Parts, *repairs: Repair) -> Parts:
    """The model with its outputs mapped through these, in order. It has no errors: these are uncertain too.

    Where the link is the scale of the repairs, straight repairs become part of the coefficients.
    """
    repairs = (*model.repairs, *repairs)
    coefs = replace(model.coefs, covariance=None)
    if _can_fold(model, repairs):
        beta = coefs.beta.copy()
        for repair in repairs:
            beta *= repair.slope
            beta[0] += repair.intercept
        coefs = replace(coefs, beta=read_only(beta))
        repairs = ()
    return Parts(**model.as_arguments(coefs=coefs, repairs=repairs, is_recalibrated=True))


def _can_fold(model: Parts, repairs: tuple[Repair, ...]) -> bool:
    family = model.likelihood.glm_family
    terms = model.terms
    if family is None:
        return False
    scales_offset = terms.has_offset and not has_exposure(family)
    are_straight = not any(repair.points or (repair.slope != 1 and scales_offset) for repair in repairs)
    has_intercept = terms.structure.has_intercept and 0 in model.coefs.basis.kept
    return (
        family.link == for_calibration(family).link
        and not model.likelihood.shrinks
        and has_intercept
        and are_straight
    )
