"""Fits, through arrays, formulas and scikit-learn's interface.

Everyone starts from the data as a user holds it. glmstats is timed through to standard errors, and the
peers only to coefficients. A peer counts if its deviance is within 0.01 of glmstats'.
"""

from importlib.util import find_spec

import numpy as np
import polars
import statsmodels.api as sm
from firthmodels import FirthLogisticRegression
from glum import GeneralizedLinearRegressor
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss
from statsmodels.miscmodels.ordinal_model import OrderedModel
lazy import rustystats

import glmstats as gs
from benchmarks import data
from benchmarks.timing import HEADER, best_time, race, row
from glmstats.models.kinds.glm import problem_of
from glmstats.sklearn import GLMClassifier


def rusty(frame, family):
    """As a peer, where it is installed. It has to be built from its Rust source."""
    if find_spec("rustystats") is None:
        return {}
    table = polars.from_pandas(frame)
    terms = {
        name: {"type": "linear" if frame[name].dtype.kind in "fi" else "categorical"}
        for name in frame.columns.drop("y")
    }
    return {
        "rustystats": (
            lambda: rustystats.glm_dict("y", terms, table, family=family).fit(),
            lambda fit: fit.predict(table),
        )
    }


def newton():
    return LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-6)


def array_peers(x, y, family):
    """For each peer, its fit and its predictions."""
    glum = GeneralizedLinearRegressor(family=family.replace("gaussian", "normal"), alpha=0)
    peers = {"glum": (lambda: glum.fit(x, y), lambda fit: fit.predict(x))}
    if family == "gaussian":
        return peers | {"scikit-learn": (lambda: Ridge(0, solver="cholesky").fit(x, y), peers["glum"][1])}
    return peers | {"scikit-learn": (lambda: newton().fit(x, y), lambda fit: fit.predict_proba(x)[:, 1])}


def exact_race(name, ours, peers):
    seconds, (fit, _) = best_time(lambda: ((fit := ours()), fit.bse))
    exact = {}
    for peer, (call, predict) in peers.items():
        theirs, model = best_time(call)
        deviance = problem_of(fit.sample, fit.family).deviance(
            fit.family.link.predictor(np.asarray(predict(model), dtype=float))
        )
        assert deviance > fit.deviance - 0.01, f"{peer} found a better optimum"
        if deviance < fit.deviance + 0.01:
            exact[peer] = theirs
    return row(name, seconds, exact)


def on_arrays(name, frame, family="binomial", layout=lambda x: x):
    x, y = data.arrays(frame)
    x = layout(x)
    peers = array_peers(x, y, family)
    if len(x) <= 100_000 and x.shape[1] <= 50:  # these two fall far behind on larger input
        padded = sm.add_constant(x)
        peers["statsmodels"] = (lambda: sm.Logit(y, padded).fit(disp=0), lambda fit: fit.predict())
        peers |= rusty(frame, family)
    return exact_race(f"{name}, {len(x):,} × {x.shape[1]}", lambda: gs.glm_arrays(x, y, family=family), peers)


def on_formula(name, frame, family="binomial"):
    formula, offset = data.formula_of(frame), np.log(frame.years) if "years" in frame else None
    options = {"link": "log"} if family == "gamma" else {} if offset is None else {"exposure": "years"}

    def glum():
        model = GeneralizedLinearRegressor(family=family, alpha=0, drop_first=True, formula=formula)
        return model.fit(frame, offset=offset)

    peers = {"glum": (glum, lambda fit: fit.predict(frame, offset=offset))}
    if offset is None and frame.select_dtypes("category").nunique().sum() < 1000:
        peers |= rusty(frame, family)
    return exact_race(
        f"Formula, {name}, {len(frame):,} rows",
        lambda: gs.glm(formula, frame, family=family, **options),
        peers,
    )


def on_sparse(rng, rows):
    x = sparse.random_array((rows, 500), density=0.02, format="csr", rng=rng)
    y = 1.0 * (rng.random(rows) < expit(x @ rng.normal(size=500) - 1))
    return exact_race(
        f"Sparse arrays, {rows:,} × 500, 2% filled",
        lambda: gs.glm_arrays(x, y, family="binomial"),
        array_peers(x, y, "binomial"),
    )


def as_estimator(frame):
    x, y = data.arrays(frame)
    return exact_race(
        f"`GLMClassifier`, {len(x):,} × {x.shape[1]}",
        lambda: GLMClassifier().fit(x, y).fit_,
        array_peers(x, y, "binomial"),
    )


def multinomial(frame):
    x, y = data.arrays(frame)
    ours, (fit, _) = best_time(lambda: ((fit := gs.multinomial(x, y)), fit.bse))
    theirs, model = best_time(lambda: newton().fit(x, y))
    assert abs(log_loss(y, model.predict_proba(x), normalize=False) + fit.llf) < 0.005
    return row(
        f"Multinomial, {len(x):,} × {x.shape[1]}, {y.max() + 1} classes", ours, {"scikit-learn": theirs}
    )


def other_models(rng, scale):
    yield multinomial(data.classes(rng, int(2e5 * scale), 20, 5))
    yield multinomial(data.classes(rng, 1000, 5, 3))
    x, y = data.arrays(data.classes(rng, int(2e4 * scale), 10, 4))
    yield race(
        f"Ordinal, {len(x):,} × 10",
        lambda: gs.ordinal(x, y).bse,
        statsmodels=lambda: OrderedModel(y, x, distr="logit").fit(method="bfgs", disp=0),
    )
    few, events = data.arrays(data.binary(rng, int(2e4 * scale), 20, shift=-4))
    yield race(
        f"Firth, {len(few):,} × 20",
        lambda: gs.glm_arrays(few, events, family="binomial", method="firth").bse,
        firthmodels=lambda: FirthLogisticRegression().fit(few, events),
    )
    for solver in ("gd", "minibatch"):
        yield race(
            f'`solver="{solver}"`, {len(few):,} × 20',
            lambda solver=solver: gs.glm_arrays(few, events, family="binomial", solver=solver).bse,
        )


def table(rng, scale):
    def binary(rows, *columns, **options):
        return data.binary(rng, int(rows * scale), *columns, **options)

    yield HEADER
    for rows, columns in (1e6, 50), (1e5, 500), (2e4, 12), (300, 6):
        yield on_arrays("Logistic", binary(rows, columns))
    yield on_arrays("Least squares", data.linear(rng, scale), "gaussian")
    yield on_arrays("Rows sorted by outcome and x", binary(1e6, 20).sort_values(["y", "x0"]))
    yield on_arrays("Column-major", binary(1e6, 20), layout=np.asfortranarray)
    yield on_arrays("float32", binary(1e6, 20), layout=np.float32)
    yield on_sparse(rng, int(3e5 * scale))
    yield as_estimator(binary(1e6, 20))
    yield as_estimator(binary(1000, 8))
    yield on_formula("two factors", binary(500, 4, (3, 5)))
    yield on_formula("two factors", binary(2e4, 6, (4, 20)))
    yield on_formula("rare events", binary(285e3, 29, shift=-7))
    yield on_formula("text factors", binary(1e6, 5, (4, 50)).astype({"f0": str, "f1": str}))
    yield on_formula("a factor of 5,000 levels", data.binary(rng, 1_000_000, 5, (5000,), shift=0))
    yield on_formula("real flights", data.flights(rng, scale))
    yield on_formula("Poisson claims", data.claims(rng, scale), "poisson")
    yield on_formula("gamma severity", data.severity(rng, scale), "gamma")
    yield from other_models(rng, scale)
