"""``method="refine"`` for models of ours, against known means."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import log_loss

import glmstats as gs
from tests.crossing.cases import reloaded
from tests.data import drawn, linear


def rows_of(seed, bend, size=1500):
    """Outcomes of each family, whose linear predictor has this much of a curve in b."""
    rows = drawn(seed, size, linear)
    rng = np.random.default_rng([seed, 1])
    site = rng.integers(0, 20, size)
    eta = 0.5 * rows.a + 0.3 * (rows.g == "q") + bend * np.cos(1.5 * rows.b)
    years = rng.uniform(0.5, 3, size)
    mean = np.exp(eta)
    y = 1 * (rng.logistic(size=size) < 2 * eta)
    return rows.assign(
        site=site,
        years=years,
        gappy=rows.c.mask(np.arange(size) % 7 == 0),
        y=y,
        flag=(np.arange(size) % 40 == 0) & ((y == 1) | (bend > 0)),  # it separates only the early rows
        p=expit(2 * eta),
        eta=eta,
        level=eta + rng.normal(size=size),
        rate=mean,
        expected=mean * years,
        count=rng.poisson(mean * years),
        spread=rng.poisson(rng.gamma(3, mean * years / 3)),
        cost=rng.gamma(5, mean / 5),
        loss=rng.gamma(rng.poisson(mean).astype(float), 1),
    )


EARLY, LATER, NEW = rows_of(0, 0), rows_of(1, 0.8), rows_of(2, 0.8, 600)


def fitted(outcome, family, more="", **options):
    return gs.glm(f"{outcome} ~ a + b + g{more}", EARLY, family=family, **options)


#: Each has a model and the column of its true mean.
MODELS = {
    "logit": (lambda: fitted("y", "binomial"), "p"),
    "probit": (lambda: fitted("y", "binomial", link="probit"), "p"),
    "quasibinomial": (lambda: fitted("y", "quasibinomial"), "p"),
    "gaussian": (lambda: fitted("level", "gaussian"), "eta"),
    "poisson": (lambda: fitted("count", "poisson", exposure="years"), "expected"),
    "offset": (lambda: fitted("count", "poisson", " + offset(log(years))"), "expected"),
    "quasipoisson": (lambda: fitted("spread", "quasipoisson", exposure="years"), "expected"),
    "negative binomial": (lambda: fitted("spread", "negative_binomial", exposure="years"), "expected"),
    "gamma": (lambda: fitted("cost", "gamma", link="log"), "rate"),
    "inverse gaussian": (lambda: fitted("cost", "inverse_gaussian", link="log"), "rate"),
    "tweedie": (lambda: fitted("loss", "tweedie", power=1.5), "rate"),
    "separated": (lambda: fitted("y", "binomial", " + flag"), "p"),
    "mixed": (lambda: fitted("y", "binomial", " + (1 | site)"), "p"),
    "coded": (lambda: fitted("y", "binomial", " + C(site)"), "p"),
    "filled": (lambda: fitted("y", "binomial", " + gappy", missing="indicator"), "p"),
    "refined": (lambda: gs.refine(fitted("y", "binomial")), "p"),
    "loaded": (lambda: reloaded(fitted("count", "poisson", exposure="years")), "expected"),
}


@pytest.mark.parametrize("kind", MODELS)
def test_a_curve_that_came_later_is_learned(kind):
    make, true = MODELS[kind]
    model = make()
    repaired = gs.recalibrate(model, LATER, method="refine")
    predicted = repaired.predict(NEW)
    assert predicted.notna().all()
    assert (predicted - NEW[true]).abs().mean() < (model.predict(NEW) - NEW[true]).abs().mean() / 3
    assert_allclose(reloaded(repaired).predict(NEW), predicted)
    unseen = NEW.assign(g="new", site=99)
    assert_allclose(repaired.predict(unseen, unseen="average").mean(), predicted.mean(), rtol=0.1, atol=0.05)


def test_an_exposure_still_multiplies_the_rate():
    repaired = gs.recalibrate(MODELS["poisson"][0](), LATER, method="refine")
    assert_allclose(repaired.predict(NEW, exposure=1) * NEW.years, repaired.predict(NEW))
    assert repaired.predict(LATER).sum() == pytest.approx(LATER["count"].sum(), rel=1e-4)


@pytest.mark.parametrize("unseen", ["missing", "average"])
def test_unseen_levels_among_the_rows_of_the_repair(unseen):
    later = LATER.assign(g=LATER.g.mask(LATER.index % 10 == 0, "new"))
    repaired = gs.recalibrate(fitted("y", "binomial"), later, method="refine", unseen=unseen)
    assert (repaired.predict(NEW) - NEW.p).abs().mean() < 0.05
    assert repaired.predict(later, unseen=unseen).isna().sum() == (150 if unseen == "missing" else 0)
    with pytest.raises(gs.InputError, match="does not know"):
        repaired.predict(later)


def test_the_rows_fitted_are_refused():
    with pytest.raises(gs.InputError, match=r"gs\.refine"):
        gs.recalibrate(fitted("y", "binomial"), EARLY, method="refine")


@pytest.mark.parametrize("kind", ["logit", "outside"])
def test_a_repaired_model_is_judged_as_any_other(kind, tmp_path):
    model = fitted("y", "binomial")
    later, new = (rows.assign(stated=model.predict(rows)) for rows in (LATER, NEW))
    if kind == "outside":
        repaired = gs.recalibrate(later.y, later.stated, later[["a", "b", "g"]])
    else:
        repaired = gs.recalibrate(model, later, method="refine")
    repaired = reloaded(repaired)
    assert gs.audit(model, new).verdict == "refuted" != gs.audit(repaired, new).verdict
    loss = log_loss(new.y, repaired.predict(new))
    assert gs.calibration(repaired, new).scores["score"].iloc[1] == pytest.approx(loss)
    assert gs.compare(model, repaired, data=new)["log_loss"].iloc[1] == pytest.approx(loss)
    shifts = gs.drift(repaired, later.assign(b=later.b + 1))["shift"]
    assert (shifts["a"], shifts["b"]) == ("small", "large")
    gs.report(repaired, tmp_path / "report.md", data=new)
    assert "It has a curve for b." in (tmp_path / "report.md").read_text("utf-8")
