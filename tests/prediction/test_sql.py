"""Queries run on real databases, against ``predict``."""

import sqlite3
from contextlib import closing
from functools import cache

import duckdb
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import glmstats as gs
from glmstats.cli.commands import main
from glmstats.design.formula.functions import FUNCTIONS
from tests.crossing.cases import KINDS, reloaded, rows

ODD = 'o\'"q"; -- \\ {0}\n%s _gs_1'
FITTED = rows(0, 300).assign(
    whole=lambda frame: frame.site - 5,
    year=lambda frame: frame.year + 1,
    flag=lambda frame: frame.z > 0,
    odd=lambda frame: frame.h.replace("q", ODD),
    prediction=lambda frame: 1 / (1 + np.exp(-frame.x)),
)
NEW = FITTED[:60].drop(columns="grade").assign(row=np.arange(60))
NEW.loc[:6, "x"] = -40, 40, 1e6, -1e6, np.nan, 0, 1e-300
NEW.loc[7:10, "h"] = "new", None, None, "new"
NEW.loc[9:12, "g"] = None, "new", None, "new"
NEW.loc[12:14, "site"] = 99
NEW.loc[15:16, "trials"] = 0
NEW.loc[17:18, "twice"] = 1
NEW.loc[19:21, "prediction"] = 0, 1, np.nan


def scored(model, frame, dialect, table="new", **options):
    query = gs.sql(model, table if isinstance(table, str) else list(table), dialect, **options)
    name = table.removeprefix("main.") if isinstance(table, str) else table[-1]
    if dialect == "duckdb":
        with duckdb.connect() as database:
            database.from_df(frame).create('"' + name.replace('"', '""') + '"')
            return database.execute(query).df()
    with closing(sqlite3.connect(":memory:")) as database:
        frame.to_sql(name, database, index=False)
        return pd.read_sql(query, database)


def assert_agrees(model, frame, dialect):
    result = scored(model, frame, dialect).sort_values("row")
    assert list(result)[:-1] == list(frame)
    expected = model.predict(frame, unseen="missing")
    np.testing.assert_allclose(result.iloc[:, -1].astype(float), expected, rtol=1e-6, atol=1e-7)


def glm(formula, family="binomial", **options):
    return lambda: gs.glm(formula, FITTED, family=family, **options)


def repaired(make, method):
    return lambda: gs.recalibrate(make(), FITTED.assign(y=FITTED.bent)[50:], method=method)


def binned():
    many = pd.DataFrame({"x": np.random.default_rng(0).normal(size=100_000)})
    return gs.ols("wave ~ s(x, k=5)", many.assign(wave=np.sin(2 * many.x)))


def refined_with_levels():
    frame = FITTED.assign(y=FITTED.clumped, site=FITTED.site.astype(str))
    return gs.refine(gs.logit("y ~ x + site + gappy + patchy", frame, missing="indicator"))


MODELS = {
    **{
        kind: lambda kind=kind: KINDS[kind](FITTED)
        for kind in ("aliased", "separated", "penalised", "imputed", "mixed", "linear mixed", "corrected")
    },
    "splines": glm("level ~ rcs(x, 4) + ns(z, 2) * flag + poly(whole, 3) + bs(shift, 4)", "gaussian"),
    "other splines": glm(
        "level ~ cc(x, 4) + cr(z, 3) + bs(whole, 3, degree=0) + poly(w, 2, raw=True)", "gaussian"
    ),
    "bands": glm("y ~ cut(x, [-5, 0, 5], right=False) + qcut(whole, 3) + rule((h == 'q') & (z < 0))"),
    "codings": glm(
        "y ~ C(odd, contr.sum) * scale(x) + C(region) + h:g + I(whole > mean(whole))", alpha=0.001
    ),
    "smooths": glm("cost ~ s(z, k=4, by=h) + h + ti(z, g)", "gamma", link="log"),
    "binned": binned,
    "refined": refined_with_levels,
    "filled": glm("y ~ x + h + g + ns(gappy, 2) + I(patchy == 'a')", missing="indicator"),
    "separated by a number": glm("flag ~ z + h"),
    "exposure": glm("spread ~ x + offset(shift) + (1 | site) + (1 | g:region)", "poisson", exposure="trials"),
    "inverse": glm("cost ~ z + (1 | site)", "gamma", link="inverse"),
    "square root": glm("spread ~ x", "poisson", link="sqrt"),
    "cauchit": glm("y ~ x", link="cauchit"),
    "isotonic": repaired(glm("y ~ x + h", missing="indicator"), "isotonic"),
    "corrected and filled": repaired(glm("y ~ x + h + gappy", missing="indicator"), "refine"),
    "repaired cloglog": repaired(glm("bent ~ z + (1 | site)", link="cloglog"), "intercept"),
    "repaired rates": repaired(glm("spread ~ x", "poisson", exposure="trials"), "isotonic"),
    "outside": lambda: gs.recalibrate(FITTED.bent, FITTED.prediction, FITTED[["z", "h"]], method="refine"),
}


@cache
def made(kind):
    return reloaded(MODELS[kind]())


@pytest.fixture(params=["duckdb", "sqlite"])
def dialect(request):
    return request.param


@pytest.mark.parametrize("kind", MODELS)
def test_a_database_predicts_as_the_model_does(kind, dialect):
    assert_agrees(made(kind), NEW, dialect)


def test_every_function_of_a_formula_is_written(dialect):
    frame = FITTED.assign(p=np.arange(1, 301) % 9 / 10 + 0.1, half=FITTED.whole / 2, row=np.arange(300))
    calls = [
        f"{name}({', '.join(['p', 'half + 0.25', 'z'][: each.arity])})" for name, each in FUNCTIONS.items()
    ]
    calls += [
        "round(half)",
        "I(whole / 4)",
        "I(whole // -4)",
        "I(whole % 4)",
        "I(whole % 0.1)",
        "I(whole ** 3)",
    ]
    calls += ["maximum(log(abs(whole)), -1)", "I(h == odd)"]
    assert_agrees(gs.ols(f"level ~ {' + '.join(calls)}", frame, alpha=0.1, l1_ratio=0), frame, dialect)


def test_a_row_that_predict_refuses_is_null(dialect):
    formula = "spread ~ log(cost) + sqrt(w) + I(1 / year) + exp(z) + x:shift + whole"
    fit = gs.glm(formula, FITTED, family="poisson", exposure="trials")
    frame = NEW[30:39].reset_index(drop=True).astype({"whole": str})
    wrong = [
        ("cost", 0),
        ("cost", -1),
        ("w", -1),
        ("year", 0),
        ("z", 1e4),
        ("x", np.inf),
        ("trials", -1),
        ("whole", "a"),
    ]
    for row, (name, value) in enumerate(wrong):
        frame.loc[row, name] = value
    assert scored(fit, frame, dialect, name="mean")["mean"].isna().tolist() == [True] * 8 + [False]


@pytest.mark.parametrize("table", ["main.new", 'it\'s "new"', ("main", "new.rows")])
def test_names_stay_text(table, dialect):
    frame = FITTED.rename(columns={"x": ODD})
    fit = gs.logit(f"y ~ Q({ODD!r}) + odd", frame)
    np.testing.assert_allclose(scored(fit, frame, dialect, table, name="p'")["p'"], fit.predict(frame))


def test_a_repair_keeps_the_prediction_that_it_reads(dialect):
    assert list(scored(made("outside"), NEW, dialect)) == [*NEW, "repaired"]


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (glm("y ~ x", link="probit"), "probit"),
        (glm("y ~ x", offset=FITTED["shift"].to_numpy()), "array"),
        (glm("y ~ poly(x, 13)", "gaussian"), "degree"),
        (lambda: KINDS["multinomial"](FITTED), "multinomial"),
    ],
)
def test_what_sql_cannot_say_is_refused(make, named):
    with pytest.raises(gs.InputError, match=named):
        gs.sql(make(), "new")


def test_the_command_prints_the_query(tmp_path):
    made("aliased").save(path := tmp_path / "model.json")
    command = ["sql", str(path), "--table", "risk.loans", "--dialect"]
    assert (
        CliRunner().invoke(main, [*command, "postgres"]).output
        == gs.sql(made("aliased"), "risk.loans", "postgres") + "\n"
    )
    assert CliRunner().invoke(main, [*command, "postgress"]).exit_code == 2
