"""Five folds and 50 lasso strengths, then the fit at the best one.

All get standardised columns, and the same strengths and folds. Each peer's objective at the strength
that it chose must be no lower than glmstats' at that strength.
"""

import numpy as np
import pandas as pd
from glum import GeneralizedLinearRegressorCV
from scipy.special import expit
from sklearn.linear_model import LassoCV, LogisticRegressionCV
from sklearn.model_selection import PredefinedSplit

import glmstats as gs
from benchmarks.timing import PATIENCE, best_time, in_r, milliseconds, patiently


def glum(x, y, family, alphas, folds):
    name = family.replace("gaussian", "normal")
    fit = GeneralizedLinearRegressorCV(family=name, l1_ratio=1, alphas=alphas, cv=folds).fit(x, y)
    return fit.alpha_, fit.intercept_, fit.coef_


def scikit_learn(x, y, family, alphas, folds):
    if family == "gaussian":
        fit = LassoCV(alphas=alphas, cv=folds).fit(x, y)
        return fit.alpha_, fit.intercept_, fit.coef_
    strengths = 1 / (alphas * len(y))
    fit = LogisticRegressionCV(
        Cs=strengths, cv=folds, l1_ratios=[1], solver="liblinear", scoring="neg_log_loss"
    )
    fit.fit(x, y)
    return 1 / (np.ravel(fit.C_)[0] * len(y)), fit.intercept_[0], fit.coef_[0]


def glmnet(x, y, family, alphas):
    script = f"""library(glmnet); x <- as.matrix(data[-1]); folds <- (seq_len(nrow(x)) - 1) %% 5 + 1
    lambda <- c({", ".join(map(str, alphas))})
    spent <- system.time(cv.glmnet(x, data$y, family = "{family}", lambda = lambda, foldid = folds))
    cat(spent[["elapsed"]])"""
    return in_r(script, pd.concat([pd.Series(y, name="y"), pd.DataFrame(x).round(6)], axis=1))[0]


def objective(x, y, family, alpha, intercept, slopes):
    eta = intercept + x @ slopes
    losses = (y - eta) ** 2 / 2 if family == "gaussian" else np.logaddexp(0, eta) - y * eta
    return losses.mean() + alpha * np.abs(slopes).sum()


def workload(rng, rows, columns, family):
    x = rng.normal(size=(rows, columns))
    x[:, 1:] += 0.6 * x[:, :-1].copy()
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    eta = x[:, rng.choice(columns, 20, replace=False)] @ rng.normal(0, 0.5, 20)
    y = eta + rng.normal(size=rows) if family == "gaussian" else 1.0 * (rng.random(rows) < expit(eta))
    folds = np.arange(rows) % 5
    ours, found = best_time(lambda: gs.glm_cv(x, y, family=family, folds=folds))
    alphas, cells, times = found.curve.index.to_numpy(), [], []
    for peer in (glum, scikit_learn):
        seconds, result = patiently(peer, x, y, family, alphas, PredefinedSplit(folds))
        times.append(seconds)
        cells.append(f"over {PATIENCE * 1000:,}" if result is None else milliseconds(seconds))
        if result is not None:
            own = gs.glm_arrays(x, y, family=family, alpha=result[0]).params.to_numpy()
            assert (
                objective(x, y, family, result[0], own[0], own[1:])
                <= objective(x, y, family, *result) + 1e-12
            )
    return (
        f"| {family}, {rows:,} × {columns:,} | {milliseconds(ours)} | {' | '.join(cells)} | "
        f"{min(times) / ours:.1f} | {milliseconds(glmnet(x, y, family, alphas))} |"
    )


def table(rng, scale):
    yield "| Lasso | glmstats, ms | glum | scikit-learn | Ratio | R's glmnet |\n|---|--:|--:|--:|--:|--:|"
    for rows, columns in (int(1e5 * scale), 100), (500, int(2000 * scale)):
        for family in ("gaussian", "binomial"):
            yield workload(rng, rows, columns, family)
