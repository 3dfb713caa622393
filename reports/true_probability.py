"""When is the output a true probability? Simulated, so that the truth is known."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit, rel_entr

import glmstats as gs

LINEAR = "y ~ a + b"


def straight(rows):
    return -2.5 + rows.a - 0.7 * rows.b


def curved(rows):
    return straight(rows) + 0.4 * rows.a**2


def draw(rng, size, log_odds, skewed=False):
    """Thirty predictors, of which only a and b matter."""
    values = rng.exponential(size=(size, 30)) - 1 if skewed else rng.normal(size=(size, 30))
    rows = pd.DataFrame(values).add_prefix("noise").rename(columns={"noise0": "a", "noise1": "b"})
    return rows.assign(y=rng.random(size) < expit(log_odds(rows)))


def true_error(model, rows, log_odds):
    """The audit's measure, from the known probabilities: a KL divergence, put as a factor on the odds."""
    stated, truth = model.predict(rows), expit(log_odds(rows))
    divergence = (rel_entr(truth, stated) + rel_entr(1 - truth, 1 - stated)).sum()
    return float(np.exp(np.sqrt(2 * divergence / (stated * (1 - stated)).sum())))


def judged(model, new, log_odds, own_rows=True):
    found = gs.audit(model) if own_rows else gs.audit(model, new)
    return {
        "verdict": found.verdict,
        "cause": found.findings[0].cause.replace("_", " ") if found.findings else "none",
        "audit's error": found.error.estimate,
        "true error": true_error(model, new, log_odds),
    }


def defects(rng, size):
    """For each: the truth, the model, what repairs it, and the repaired model."""
    rows, bent, few = draw(rng, size, straight), draw(rng, size, curved), draw(rng, 400, straight)
    wrong, crowded = gs.logit(LINEAR, bent), gs.logit("y ~ .", few)
    balanced = gs.logit(LINEAR, rows, sampling=gs.Undersample(correct=False))
    ridge, formula = gs.logit(LINEAR, rows, alpha=0.1, l1_ratio=0), gs.audit(wrong).findings[0].formula
    return {
        "Right model": (straight, gs.logit(LINEAR, rows), None, None),
        "Wrong form": (curved, wrong, formula, gs.logit(formula, bent)),
        "Overfitting": (straight, crowded, "uniform shrinkage", gs.recalibrate(crowded, method="shrinkage")),
        "Undersampling": (
            straight,
            balanced,
            "known prevalence",
            gs.recalibrate(balanced, prevalence=rows.y.mean()),
        ),
        "Heavy penalty": (
            straight,
            ridge,
            "intercept and slope",
            gs.recalibrate(ridge, draw(rng, size, straight)),
        ),
    }


def five_models(page, rng, size):
    cases, new = defects(rng, size), {form: draw(rng, size, form) for form in (straight, curved)}
    before = pd.DataFrame({name: judged(fit, new[form], form) for name, (form, fit, *_) in cases.items()}).T
    after = pd.DataFrame(
        {
            name: {"repair": how, **judged(repaired, new[form], form, own_rows=False)}
            for name, (form, _, how, repaired) in cases.items()
            if how
        }
    ).T
    errors = before["true error"]
    page.section("Five models").text(
        f"All five give outputs between 0 and 1. The right model's odds are off by a factor of "
        f"{errors.iloc[0]:.2f}, and the others' by {errors.iloc[1:].min():.2f} to {errors.max():.2f}.",
        is_key=True,
    ).text(
        f"Each is fitted to {size:,} simulated rows, except the overfitted one, which has "
        f"{cases['Overfitting'][1].nobs} rows for {cases['Overfitting'][1].df_model} predictors. The "
        f"audit sees "
        f"only those rows. The true error is measured against the known probabilities of new ones."
    ).table(before.infer_objects(), "As fitted")
    for name in list(cases)[1:]:
        form, fit, *_ = cases[name]
        page.plot(
            f"Reliability on new rows: {name.lower()}",
            lambda ax, fit=fit, form=form, name=name: (
                gs.plot.reliability(fit, ax, data=new[form]),
                ax.set_title(name, loc="left"),
            ),
            (3.6, 3.3),
        )
    left = after["true error"]
    page.section("Their repairs").table(
        after.drop(columns="cause").infer_objects(), "Repaired, and audited on new rows"
    ).text(
        f"Overfitting is the hard one: shrinkage takes its error from {errors['Overfitting']:.2f} only to "
        f"{left['Overfitting']:.2f}, because it cannot take the noise out of each coefficient. The other "
        f"repairs leave at most {left.drop('Overfitting').max():.2f}."
    )


def distributions(page, rng, size):
    cases = {
        "Skewed predictors, right form": (straight, True),
        "Normal predictors, right form": (straight, False),
        "Normal predictors, wrong form": (curved, False),
    }
    found = pd.DataFrame(
        {
            name: judged(gs.logit(LINEAR, draw(rng, size, form, skewed)), draw(rng, size, form, skewed), form)
            for name, (form, skewed) in cases.items()
        }
    ).T.infer_objects()
    skewed, _, wrong = found["true error"]
    page.section("Must the predictors be normal?").text(
        f"No. Exponential predictors with the right form are off by {skewed:.2f}, and normal ones with the "
        f"wrong form by {wrong:.2f}. The model describes the outcome given the predictors, and "
        f"assumes nothing "
        f"about how they are spread.",
        is_key=True,
    ).table(found)


def gaussian_classes(page, rng, size):
    covariance, shift, share = np.array([[1, 0.5], [0.5, 2]]), np.array([1.0, -1.0]), 0.3
    y = rng.random(size) < share
    noise = rng.multivariate_normal([0, 0], covariance, size)
    fit, unequal = (
        gs.logit(
            LINEAR,
            pd.DataFrame(
                noise * np.where(y, spread, 1)[:, None] + np.outer(y, shift), columns=["a", "b"]
            ).assign(y=y),
        )
        for spread in (1, 1.6)
    )
    slopes = np.linalg.solve(covariance, shift)
    exact = np.array([logit(share) - slopes @ shift / 2, *slopes])
    page.section("Where the claim comes from").text(
        f"If each class is Gaussian and the two share a covariance, Bayes' rule gives log-odds that "
        f"are exactly "
        f"linear. That is enough for the logistic form, but it is not needed. Here the fit is within "
        f"{(abs(fit.params - exact) / fit.bse).max():.1f} standard errors of Bayes' rule, and the verdict is "
        f"{gs.audit(fit).verdict}. With unequal covariances the log-odds are quadratic, and the verdict on a "
        f"linear model is {gs.audit(unequal).verdict}."
    ).table(pd.DataFrame({"Bayes' rule": exact, "estimate": fit.params, "std error": fit.bse}))


def page(scale):
    found, rng = gs.Page("When is the output a true probability?"), np.random.default_rng(0)
    for section in (five_models, distributions, gaussian_classes):
        section(found, rng, int(50_000 * scale))
    return found
