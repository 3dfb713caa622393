"""Smooths and random intercepts. Peers in R are timed inside R, after the data are read."""

import numpy as np
import pandas as pd
from gpboost import GPModel
from scipy.special import expit

import glmstats as gs
from benchmarks.timing import HEADER, best_time, in_r, race, row


def curved(rng, rows, numbers=5, groups=()):
    x = rng.normal(size=(rows, numbers))
    frame = pd.DataFrame(x).add_prefix("x")
    eta = np.sin(2 * x[:, 0]) + 0.4 * np.abs(x[:, 1]) + 0.3 * x[:, 2] * x[:, 3] + 0.5 * x[:, 4] - 1
    for name, size in zip("gh", groups, strict=False):
        frame[name] = rng.integers(0, size, rows)
        eta += rng.normal(0, 0.7, size)[frame[name]]
    return frame.assign(y=1.0 * (rng.random(rows) < expit(eta)))


def against_r(name, formula, frame, **calls):
    once = "system.time({})[['elapsed']]"
    timed = f"cat(min(replicate({5 if len(frame) < 10_000 else 1}, {once})))"
    peers = {
        peer: in_r(f"library({peer}); f <- {formula}; {timed.format(call)}", frame)[0]
        for peer, call in calls.items()
    }
    return row(name, best_time(lambda: gs.logit(formula, frame).bse)[0], peers)


def crossed(frame):
    """GPBoost only approximates the determinant that Laplace's method needs."""
    return race(
        f"Random intercepts, 2,000 × 2,000 groups, {len(frame):,} rows",
        lambda: gs.logit("y ~ x0 + x4 + (1 | g) + (1 | h)", frame).bse,
        GPBoost=lambda: GPModel(group_data=frame[["g", "h"]], likelihood="bernoulli_logit").fit(
            y=frame.y, X=frame[["x0", "x4"]].assign(intercept=1.0)
        ),
    )


def table(rng, scale):
    yield HEADER
    for rows in (1000, int(300_000 * scale)):
        smooths = "y ~ s(x0) + s(x1) + s(x2) + s(x3) + x4"
        bam = "bam(f, binomial, data, discrete = TRUE)"
        yield against_r(f"Four smooths, {rows:,} rows", smooths, curved(rng, rows), mgcv=bam)
    laplace = {"lme4": "glmer(f, data, binomial)", "glmmTMB": "glmmTMB(f, data, binomial)"}
    for rows, groups in ((1000, (50,)), (int(100_000 * scale), (5000,)), (int(50_000 * scale), (1000, 100))):
        formula = " + ".join(["y ~ x0 + x4", *(f"(1 | {name})" for name in "gh"[: len(groups)])])
        name = f"Random intercepts, {' × '.join(f'{size:,}' for size in groups)} groups, {rows:,} rows"
        yield against_r(name, formula, curved(rng, rows, groups=groups), **laplace)
    yield crossed(curved(rng, int(40_000 * scale), groups=(2000, 2000)))
