"""Every step after a fit, on each shape of input: its milliseconds, and its growth from a tenth of the size.

The size is the rows of a long input, and both the rows and the levels of one with many levels. A wide input
grows in columns, so its fit grows a hundredfold in arithmetic. A blank is a refusal.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import glmstats as gs
from benchmarks.timing import best_time, milliseconds


def rows(rng, size, columns=6, levels=5):
    frame = pd.DataFrame(rng.standard_t(8, (size, columns)) * rng.lognormal(0, 1, columns)).add_prefix("x")
    eta = (frame / frame.std()).to_numpy() @ rng.normal(0, columns**-0.5, columns) - 1
    shares = np.arange(1, levels + 1) ** -0.7
    codes = rng.choice(levels, size, p=shares / shares.sum())
    latent = eta + rng.normal(0, 0.5, levels)[codes] + rng.logistic(size=size)
    return frame.assign(
        g=pd.Series(codes).map("level {}".format),
        h=rng.choice(["north", "south", "west"], size),
        site=rng.integers(0, max(size // 50, 8), size),
        y=1 * (latent > 0),
        sure=1 * (eta > -1),
        count=rng.poisson(np.exp(np.clip(latent / 3, None, 4))),
        grade=pd.cut(latent, [-np.inf, -2, -0.5, 1, np.inf], labels=list("abcd")),
    )


def terms(frame):
    return " + ".join([*frame.filter(regex=r"^x\d"), "g", "h"])


def logit(frame, outcome="y", more="", **options):
    return gs.logit(f"{outcome} ~ {terms(frame)}{more}", frame, **options)


def long(rng, size):
    return rows(rng, int(200_000 * size))


def middling(rng, size):
    return rows(rng, int(50_000 * size))


#: For each shape: its rows at some share of the full size, and its fit.
SHAPES = {
    "small": (lambda rng, size: rows(rng, 300), logit),
    "long": (long, logit),
    "wide": (lambda rng, size: rows(rng, 5000, columns=int(200 * size)), logit),
    "levels": (lambda rng, size: rows(rng, int(50_000 * size), levels=int(1000 * size)), logit),
    "separated": (middling, lambda frame: logit(frame, "sure")),
    "clustered": (middling, lambda frame: logit(frame, groups="site")),
    "counts": (long, lambda frame: gs.glm(f"count ~ {terms(frame)}", frame, family="negative_binomial")),
    "smooth": (middling, lambda frame: gs.logit("y ~ x0 + s(x1) + s(x2) + g + h", frame)),
    "mixed": (middling, lambda frame: logit(frame, more=" + (1 | site)")),
    "classes": (middling, lambda frame: gs.multinomial(f"grade ~ {terms(frame)}", frame)),
}


def drawn(plot, *arguments):
    plot(*arguments, ax=Figure().add_subplot()).draw_without_rendering()


def steps(fit, frame, new, folder):
    alone = (
        *(gs.actual_expected, gs.anova, gs.calibration, gs.crosscheck, gs.decision_curve, gs.dfbetas),
        *(gs.effects, gs.goodness_of_fit, gs.importance, gs.influence, gs.interpret, gs.marginal_effects),
        *(gs.random_effects, gs.refine, gs.residuals, gs.table, gs.thresholds, gs.vif),
    )
    return {each.__name__: lambda each=each: str(each(fit)) for each in alone} | {
        "summary": lambda: str(fit.summary()),
        "predict": lambda: fit.predict(new),
        "predict, limits": lambda: fit.predict(new, interval="confidence"),
        "save, load": lambda: (fit.save(folder / "model.json"), gs.load(folder / "model.json")),
        "adjusted_risks": lambda: gs.adjusted_risks(fit, "g"),
        "audit": lambda: str(gs.audit(fit)),
        "audit, new rows": lambda: str(gs.audit(fit, new)),
        "compare, new rows": lambda: gs.compare(fit, fit, data=new),
        "contrast": lambda: gs.contrast(fit, {"x0": 1}, {"x0": 0}),
        "describe": lambda: gs.describe(frame.drop(columns="site"), by="y"),
        "drift": lambda: gs.drift(fit, new),
        "effects, crude": lambda: gs.effects(fit, crude=True),
        "profile_intervals": lambda: gs.profile_intervals(fit, names=["x0"]),
        "recalibrate": lambda: gs.recalibrate(fit, new, method="isotonic"),
        "subgroups": lambda: gs.subgroups(fit, "x0", by="h"),
        "validate, 20 + 5": lambda: gs.validate(fit, resamples=20, folds=5),
        "wald_test": lambda: gs.wald_test(fit, "x0 = 0"),
        "plot.effect": lambda: drawn(gs.plot.effect, fit, "x1"),
        "plot.forest": lambda: drawn(gs.plot.forest, fit),
        "report": lambda: gs.report(fit, folder / "report.html"),
    }


def times(rng, shape, size):
    """Each step's seconds, or NaN where it is refused."""
    make, fitter = SHAPES[shape]
    frame = make(rng, size)
    new = frame.sample(frac=0.9, random_state=0)
    seconds, fit = best_time(lambda: fitter(frame), 0.2)
    result = {"fit": seconds}
    with tempfile.TemporaryDirectory() as folder:
        for name, step in steps(fit, frame, new, Path(folder)).items():
            try:
                result[name] = best_time(step, 0)[0]
            except gs.InputError:
                result[name] = np.nan
    return pd.Series(result)


def table(rng, scale):
    columns = {}
    for shape in SHAPES:
        full = times(rng, shape, scale)
        growth = "" if shape == "small" else (full / times(rng, shape, scale / 10)).map(" ({:.0f}×)".format)
        columns[shape] = (full.map(milliseconds) + growth).where(full.notna(), "")
    yield f"| Step | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}"
    for name, cells in pd.DataFrame(columns).iterrows():
        yield f"| {name} | {' | '.join(cells)} |"
