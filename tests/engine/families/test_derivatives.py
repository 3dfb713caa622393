"""Every likelihood against numerical derivatives and SciPy's distributions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from glmstats import InputError
from glmstats.engine.families.base import Information
from glmstats.engine.families.links import LINKS
from glmstats.engine.families.registry import FAMILY_NAMES, find_family

GENERAL = ["identity", "log", "inverse", "sqrt", "inverse_squared"]
PAIRS = [
    (name, link)
    for name in FAMILY_NAMES
    for link in (LINKS if name.endswith("ibinomial") or name == "binomial" else GENERAL)
]
Y, MU = np.array([0.1, 0.5, 0.9, 0.3]), np.array([0.3, 0.45, 0.6, 0.85])


def family_of(name, link=None):
    return find_family(
        name, link, 1.4 if name == "tweedie" else None, 2.5 if name == "negative_binomial" else None
    )


def slope_of(function, at):
    step = 1e-5 * np.maximum(np.abs(at), 0.1)
    return (function(at + step) - function(at - step)) / (2 * step)


@pytest.mark.parametrize(("name", "link"), PAIRS)
def test_score_and_information(name, link):
    family = family_of(name, link)
    eta = family.link.predictor(MU)
    _, score, observed = family.terms(Y, eta, Information.OBSERVED)
    assert_allclose(family.link.mean(eta), MU)
    assert_allclose(-slope_of(lambda e: family.terms(Y, e, Information.NONE).loss, eta), score, rtol=1e-6)
    assert_allclose(
        -slope_of(lambda e: family.score_and_information(Y, e)[0], eta), observed, rtol=1e-6, atol=1e-8
    )
    expected = family.score_and_information(Y, eta)[1]
    assert_allclose(expected, slope_of(family.link.mean, eta) ** 2 / family.variance(MU), rtol=1e-6)
    growth = slope_of(lambda e: np.log(family.score_and_information(Y, e)[1]), eta)
    assert_allclose(family.information_growth(eta), growth, rtol=1e-6, atol=1e-8)
    assert_allclose(family.unit_deviance(MU, eta), 0, atol=1e-14)


@pytest.mark.parametrize(
    ("name", "y", "weight", "distribution"),
    [
        ("gaussian", 1.5, 2, stats.norm(0.4, 0.15**0.5)),
        ("gamma", 1.5, 2, stats.gamma(1 / 0.15, scale=0.4 * 0.15)),
        ("inverse_gaussian", 1.5, 2, stats.invgauss(0.4 * 0.15, scale=1 / 0.15)),
        ("poisson", 3, 1, stats.poisson(0.4)),
        ("negative_binomial", 3, 1, stats.nbinom(2.5, 2.5 / 2.9)),
        ("binomial", 0.3, 10, stats.binom(10, 0.4)),
    ],
)
def test_densities_and_distribution_functions(name, y, weight, distribution):
    family, ones = family_of(name), np.ones(1)
    value = round(y * weight) if name == "binomial" else y
    is_discrete = hasattr(distribution, "pmf")
    density = distribution.logpmf(value) if is_discrete else distribution.logpdf(value)
    eta = family.link.predictor(0.4 * ones)
    assert_allclose(family.log_density(y * ones, eta, weight * ones, 0.3), density, rtol=1e-12)
    below, at, above = family.cdf(y * ones, 0.4 * ones, weight * ones, 0.3)
    assert_allclose([below + at, above], [[distribution.cdf(value)], [distribution.sf(value)]], rtol=1e-8)
    assert_allclose(at, np.exp(density) * is_discrete, rtol=1e-12)


def test_far_tails_are_not_clipped():
    eta = np.array([-300.0, -40.0, 40.0, 300.0])
    assert_allclose(LINKS["probit"].tails(eta).log_p, special.log_ndtr(eta), rtol=1e-13)
    logit = family_of("binomial").terms(np.ones(4), eta, Information.EXPECTED)
    assert_allclose([logit.loss, logit.score], [-special.log_expit(eta), special.expit(-eta)], rtol=1e-13)
    with np.errstate(divide="ignore"):
        assert_allclose(LINKS["cloglog"].tails(eta).log_p[:2], eta[:2], rtol=1e-13)


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"name": "poison"}, "Did you mean 'poisson'"),
        ({"name": "poisson", "link": "logit"}, "needs the binomial"),
        ({"name": "tweedie"}, "power=1.5"),
        ({"name": "gamma", "power": 2}, "Leave it out"),
        ({"name": "negative_binomial", "theta": -1}, "must be positive"),
    ],
)
def test_impossible_families_are_refused(options, remedy):
    with pytest.raises(InputError, match=remedy):
        find_family(**options)
