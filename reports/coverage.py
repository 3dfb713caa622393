"""How often 95% limits hold the truth, for every kind of fit in every analysis that gives limits.

Each kind of fit gets data of the sort that it is meant for. In all of them ``z`` confounds ``x`` and
``treated``.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import special, stats

import glmstats as gs

DRAWS, ROWS = 200, 600
SLOPE, TREATMENT = 0.4, 0.5
TERMS = "x + treated + z + sex"
POINT = pd.DataFrame({"x": [1.0], "treated": [1], "z": [0.5], "sex": ["f"], "site": [-1]})
NODES, NODE_WEIGHTS = special.roots_hermitenorm(20)


def people(rng, size=ROWS, sites=20, sites_differ=0.0):
    site = np.arange(size) % sites
    z = sites_differ * rng.normal(size=sites)[site] + (1 - sites_differ**2) ** 0.5 * rng.normal(size=size)
    treated = 1 * (rng.logistic(size=size) < z)
    x = z / 2 + rng.normal(size=size)
    return pd.DataFrame(
        {"x": x, "treated": treated, "z": z, "sex": rng.choice(["f", "m"], size), "site": site}
    )


def straight(rows):
    return -0.7 + SLOPE * rows.x + TREATMENT * rows.treated + 0.4 * rows.z


def curved(rows):
    return straight(rows) + 0.8 * np.cos(1.5 * rows.z)


def binary(rng, eta):
    return 1 * (rng.logistic(size=len(eta)) < eta)


def overdispersed(rng, eta):
    return rng.poisson(rng.gamma(2, np.exp(eta) / 2))


@dataclass(frozen=True)
class Study:
    """A fit, beside the truth that made its rows."""

    fit: object
    #: The rows that its averages are about.
    rows: pd.DataFrame
    predictor: Callable = straight
    link: Callable = special.expit
    #: Draws outcomes for new rows from their linear predictor, where those can judge the fit.
    outcomes: Callable | None = binary
    #: The true random intercepts, and their deviation.
    intercepts: np.ndarray | None = None
    deviation: float = 0.0

    def mean(self, rows):
        eta = self.predictor(rows).to_numpy()[:, None] + self.deviation * NODES
        return self.link(eta) @ NODE_WEIGHTS / NODE_WEIGHTS.sum()


# The kinds of fit


def independent(rng, outcomes=binary, link=special.expit, size=ROWS, family="binomial", **options):
    rows = people(rng, size)
    rows["y"] = outcomes(rng, straight(rows))
    fit = gs.glm(f"y ~ {TERMS}", rows, family=family, link="log" if link is np.exp else None, **options)
    return Study(fit, rows, link=link, outcomes=outcomes)


def case_control(rng):
    def rare(rows):
        return straight(rows) - 2

    everyone = people(rng, 5000)
    everyone["y"] = binary(rng, rare(everyone))
    rows = everyone[(everyone.y == 1) | (rng.random(5000) < 0.1)]
    fit = gs.logit(f"y ~ {TERMS}", rows, sampling=gs.CaseControl(everyone.y.mean()))
    return Study(fit, everyone, rare)


def correlated_binary(rng, eta, *clusterings):
    """Outcomes that go together within clusters, while each row's chance stays that of ``eta``."""
    noise = sum(0.4 * rng.normal(size=each.max() + 1)[each] for each in clusterings)
    noise = noise + (1 - 0.16 * len(clusterings)) ** 0.5 * rng.normal(size=len(eta))
    return 1 * (stats.norm.cdf(noise) < special.expit(eta))


def clustered(rng):
    rows = people(rng, sites=15, sites_differ=0.7)
    rows["y"] = correlated_binary(rng, straight(rows), rows.site)
    return Study(gs.logit(f"y ~ {TERMS}", rows, groups="site"), rows, outcomes=None)


def two_way(rng):
    rows = people(rng, 900, sites=30, sites_differ=0.7).assign(year=np.arange(900) // 30)
    rows["y"] = correlated_binary(rng, straight(rows), rows.site, rows.year)
    return Study(gs.logit(f"y ~ {TERMS}", rows, groups=["site", "year"]), rows, outcomes=None)


def survey(rng):
    """The chance of being sampled follows the outcome, so an unweighted fit would be biased."""
    rows = people(rng, 3 * ROWS, sites=40, sites_differ=0.7)
    rows["y"] = correlated_binary(rng, straight(rows), rows.site)
    chance = 0.15 + 0.4 * rows.y * (rows.x > 0) + 0.2 * rows.treated
    sampled = rows.assign(weight=1 / chance, stratum=rows.site // 4)[rng.random(len(rows)) < chance]
    fit = gs.logit(f"y ~ {TERMS}", sampled, survey=gs.Survey("weight", strata="stratum", psu="site"))
    return Study(fit, people(rng, 50_000), outcomes=None)


def matched(rng):
    rows = people(rng, sites=ROWS // 4)
    rows["y"] = binary(rng, straight(rows) + rng.normal(0, 1.5, ROWS // 4)[rows.site])
    return Study(gs.logit(f"y ~ {TERMS} + strata(site)", rows), rows)


def mixed(rng, outcomes=binary, link=special.expit, family="binomial"):
    """Whole sites are treated, and there are only ten."""
    rows = people(rng, sites=10).assign(treated=lambda rows: rows.site % 2)
    intercepts = rng.normal(0, 0.5, 10)
    rows["y"] = outcomes(rng, straight(rows) + intercepts[rows.site])
    fit = gs.glm(f"y ~ {TERMS} + (1 | site)", rows, family=family)
    return Study(fit, rows, link=link, outcomes=None, intercepts=intercepts, deviation=0.5)


def bent(rng, fit_to):
    rows = people(rng, 2 * ROWS)
    rows["y"] = binary(rng, curved(rows))
    return Study(fit_to(rows), rows, curved)


def imputed(rng, outcomes=binary, link=special.expit, family="binomial", **options):
    """A third of x is missing, more often where the outcome is high."""
    rows = people(rng)
    rows["y"] = outcomes(rng, straight(rows))
    gappy = rows.assign(x=rows.x.mask(rng.random(ROWS) < 0.2 + 0.3 * (rows.y > rows.y.mean())))
    fit = gs.glm(f"y ~ {TERMS}", gappy, family=family, missing=gs.Impute(m=5), **options)
    return Study(fit, rows, link=link, outcomes=outcomes)


def ordinal(rng):
    """The truths are those of the highest class."""
    rows = people(rng)
    rows["y"] = np.digitize(straight(rows) + rng.logistic(size=ROWS), [-1.5, 0])
    return Study(gs.ordinal(f"y ~ {TERMS}", rows), rows)


def multinomial(rng):
    """The truths are those of the last class. The other two are equally likely."""
    rows = people(rng)
    rows["y"] = np.where(binary(rng, straight(rows)), 2, rng.integers(0, 2, ROWS))
    return Study(gs.multinomial(f"y ~ {TERMS}", rows), rows)


def normal(rng, eta):
    return eta + rng.normal(size=len(eta))


def fanning(rng, eta):
    return eta + np.exp(eta) * rng.normal(size=len(eta))


def amounts(rng, eta):
    return rng.gamma(2, np.exp(eta) / 2)


def claims(rng, eta):
    return rng.gamma(rng.poisson(np.exp(eta / 2)), np.exp(eta / 2))


LINEAR = {"link": np.positive, "family": "gaussian"}
KINDS = {
    "Logistic": independent,
    "Firth, 100 rows": partial(independent, size=100, method="firth"),
    "Undersampled": partial(independent, sampling=gs.Undersample()),
    "Case-control": case_control,
    "Linear": partial(independent, outcomes=normal, **LINEAR),
    "Unequal variances, HC3": partial(independent, outcomes=fanning, **LINEAR, cov_type="HC3"),
    "Overdispersed Poisson, HC1": partial(
        independent, outcomes=overdispersed, link=np.exp, family="poisson", cov_type="HC1"
    ),
    "Overdispersed Poisson, corrected": partial(
        independent,
        outcomes=lambda rng, eta: rng.poisson(rng.gamma(np.exp(eta), 1)),
        link=np.exp,
        family="poisson",
    ),
    "Negative binomial": partial(
        independent, outcomes=overdispersed, link=np.exp, family="negative_binomial"
    ),
    "Gamma": partial(independent, outcomes=amounts, link=np.exp, family="gamma"),
    "Tweedie": partial(independent, outcomes=claims, link=np.exp, family="tweedie", power=1.5),
    "15 clusters": clustered,
    "Clusters two ways, 30 by 30": two_way,
    "Survey, 10 strata of 4 units": survey,
    "Matched sets of 4": matched,
    "Mixed logistic, 10 sites": mixed,
    "Mixed linear, 10 sites": partial(mixed, outcomes=normal, **LINEAR),
    "Smooth": partial(bent, fit_to=partial(gs.logit, "y ~ x + treated + s(z) + sex")),
    "Refined": partial(bent, fit_to=lambda rows: gs.refine(gs.logit(f"y ~ {TERMS}", rows))),
    "Imputed logistic": imputed,
    "Imputed overdispersed Poisson, HC1": partial(
        imputed, outcomes=overdispersed, link=np.exp, family="poisson", cov_type="HC1"
    ),
    "Ordinal": ordinal,
    "Multinomial": multinomial,
}


# The analyses. Each gives a row with limits, and the truth.


def last(table, name):
    """The row of a predictor; of many classes, that of the last."""
    return table[table.index.map(str).str.contains(name)].iloc[-1]


def as_effect(study, difference):
    return difference if study.link is np.positive else np.exp(difference)


def coefficient(study, rng):
    return last(study.fit.coefficients(), "treated"), TREATMENT


def effect(study, rng):
    return gs.effects(study.fit, variables="treated").iloc[-1], as_effect(study, TREATMENT)


def profile(study, rng):
    return gs.profile_intervals(study.fit, names="x").iloc[0], SLOPE


def contrast(study, rng):
    return gs.contrast(study.fit, {"x": 1}, {"x": -1}).iloc[0], 2 * SLOPE


def subgroup(study, rng):
    return gs.subgroups(study.fit, "x", by="sex").iloc[-1], as_effect(study, SLOPE)


def prediction(study, rng):
    found = study.fit.predict(POINT, interval="confidence").iloc[0]
    return found.unstack().iloc[:, -1] if found.index.nlevels > 1 else found, study.mean(POINT)[0]


def marginal_effect(study, rng):
    rows = study.rows
    rise = study.mean(rows.assign(x=rows.x + 1e-4)) - study.mean(rows)
    return gs.marginal_effects(study.fit, "x").iloc[-1], rise.mean() / 1e-4


def adjusted_mean(study, rng):
    return gs.adjusted_risks(study.fit, "treated").iloc[1], study.mean(study.rows.assign(treated=1)).mean()


def adjusted_difference(study, rng):
    without, under = (study.mean(study.rows.assign(treated=each)).mean() for each in (0, 1))
    return gs.adjusted_risks(study.fit, "treated").iloc[2], under - without


def random_intercept(study, rng):
    return gs.random_effects(study.fit).iloc[0], study.intercepts[0]


def observed_over_expected(study, rng):
    """On new rows, and so given the fit."""
    if study.outcomes is None or study.link is np.positive:
        return None
    new = people(rng)
    found = gs.calibration(study.fit, new.assign(y=study.outcomes(rng, study.predictor(new))))
    return pd.Series(found.observed_over_expected._asdict()), study.mean(new).sum() / study.fit.predict(
        new
    ).sum()


ANALYSES = {
    "Coefficient": coefficient,
    "Effect": effect,
    "Profile": profile,
    "Contrast": contrast,
    "Subgroup": subgroup,
    "Prediction": prediction,
    "Marginal effect": marginal_effect,
    "Adjusted mean": adjusted_mean,
    "Adjusted difference": adjusted_difference,
    "Random intercept": random_intercept,
    "Observed over expected": observed_over_expected,
}


def held(kind, draw):
    """By analysis, whether its limits hold the truth. Blank limits do not. A refusal is left out."""
    rng = np.random.default_rng(draw)
    study = KINDS[kind](rng)
    results = {}
    for name, analysis in ANALYSES.items():
        with suppress(gs.InputError):
            if found := analysis(study, rng):
                row, truth = found
                low, high = (row.get(f"corrected_{end}", row[end]) for end in ("low", "high"))
                results[name] = float(low <= truth <= high)
    return results


def coverage(kind, draws):
    return pd.DataFrame([held(kind, draw) for draw in range(draws)]).mean()


def page(scale):
    draws = max(int(DRAWS * scale), 1)
    shares = pd.DataFrame({kind: coverage(kind, draws) for kind in KINDS}).reindex(ANALYSES).T
    every = shares.stack().dropna()
    return (
        gs.Page("Coverage of 95% limits")
        .text(
            f"In {len(every)} pairs of a fit and an analysis, the limits held the truth in {every.min():.0%} "
            f"to {every.max():.0%} of {draws:,} seeded draws, with a median of {every.median():.0%}. The "
            f"Monte Carlo error is {100 * (0.95 * 0.05 / draws) ** 0.5:.1f} points.",
            is_key=True,
        )
        .text(
            f"Most draws have {ROWS} rows, in which a third variable confounds the two whose effects are "
            "estimated. The smooth and the refined fit must find a curve in it. A third of one predictor is "
            "imputed, and its gaps follow the outcome. Where a Poisson fit prints corrected limits, those "
            "count. A blank cell is an analysis that does not apply."
        )
        .table(shares.map(lambda share: "" if np.isnan(share) else f"{share:.0%}"))
    )
