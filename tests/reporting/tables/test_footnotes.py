"""Counts, limits and sentences say what they are of."""

import numpy as np
import pandas as pd
import pytest

import glmstats as gs
from glmstats.core import text


@pytest.fixture(scope="module")
def gappy():
    voters = gs.datasets.election()
    return voters.assign(
        rich=(1.0 * (voters.income > 20)).mask(voters.index % 3 == 0),
        news=voters.tv_news.mask(voters.index % 4 == 0),
    )


def test_filled_rows_count_at_no_level_and_in_no_subgroup(gappy):
    fit = gs.logit("vote ~ age + rich + cut(news, [-1, 3, 7])", gappy, missing="indicator")
    counts = gs.effects(fit).set_index("variable")["n"]
    assert counts["rich"].tolist() == [(gappy.rich == value).sum() for value in (0, 1)]
    assert counts["cut(news, [-1, 3, 7])"].tolist() == [(gappy.news <= 3).sum(), (gappy.news > 3).sum()]
    for by, sizes in (
        ("news > 5", [(gappy.news <= 5).sum(), (gappy.news > 5).sum()]),
        ("rich", counts["rich"]),
    ):
        within = gs.subgroups(fit, "age", by=by)
        assert within["n"].tolist()[1:] == list(sizes)
        assert within["estimate"].notna().all()


def test_a_separated_subgroup_is_named_as_one():
    voters = gs.datasets.election().assign(rich=lambda frame: frame.income > 20)
    voters.loc[voters.rich & (voters.party == "Republican"), "vote"] = "Dole"
    fit = gs.logit("vote ~ rich + party", voters)
    assert "comes from separation" in str(gs.subgroups(fit, "rich", by="party"))


def test_limits_that_are_corrected_say_so(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=500), "z": rng.normal(size=500), "g": ["a", "b"] * 250})
    rows["y"] = rng.poisson(np.exp(1 + rows.z))
    whole, lacking = (gs.glm(f"y ~ {terms}", rows, family="poisson") for terms in ("x + z", "x + g"))
    assert "Crude limits are corrected" in str(gs.table(whole, crude=True))
    assert "already corrected" in str(gs.subgroups(lacking, "x", by="g"))
    report = gs.report(lacking, tmp_path / "report.md", focus="x").read_text("utf-8")
    assert f"multiplied by {text.number((lacking.pearson_chi2 / lacking.df_resid) ** 0.5)}" in report


def test_a_sentences_risks_are_pooled(gappy):
    fit = gs.logit("vote ~ rich + news + conservatism", gappy, missing=gs.Impute(m=5))
    low, high = gs.adjusted_risks(fit, "rich")["estimate"][:2]
    assert f"from {text.chance(low)} to {text.chance(high)}" in str(gs.interpret(fit))


@pytest.mark.parametrize("noise", [3e-17, -3e-17])
def test_a_computed_zero_prints_as_zero(noise):
    assert text.interval(noise, -0.16, 0.16) == "0.00 (-0.16 to 0.16)"


def test_a_crude_effect_keeps_its_limits_beside_one_that_is_corrected():
    generator = np.random.default_rng(0)
    rows = pd.DataFrame(generator.normal(size=(300, 2)), columns=["strong", "idle"])
    rows["y"] = generator.poisson(np.exp(1 + rows.strong))
    fit = gs.glm("y ~ strong + idle", rows, family="poisson")
    printed = gs.table(fit, crude=True, per=1, digits=3)["Crude (95% CI)"]
    low, high = np.exp(gs.glm("y ~ strong", rows, family="poisson").conf_int().loc["strong"])
    assert printed["strong, per 1"].endswith(f"({low:.3f} to {high:.3f})")
    low, high = np.exp(gs.glm("y ~ idle", rows, family="quasipoisson").conf_int().loc["idle"])
    assert printed["idle, per 1"].endswith(f"({low:.3f} to {high:.3f})")
