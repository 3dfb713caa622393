"""Reasons and scorecards at the command line."""

import pandas as pd
from click.testing import CliRunner

import glmstats as gs
from glmstats.cli.commands import main


def test_reasons_and_the_scorecard_are_those_of_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    voters = gs.datasets.election()
    voters.to_csv("voters.csv", index=False)
    fit = gs.logit("vote ~ age + party", voters)
    fit.save("model.json")
    run = CliRunner().invoke
    assert run(main, "predict model.json voters.csv -o out.csv --reasons 2 --against age=60").exit_code == 0
    expected = gs.explain(fit, voters, reasons=2, against={"age": 60}).filter(like="reason")
    pd.testing.assert_frame_equal(pd.read_csv("out.csv").filter(like="reason"), expected)
    printed = run(main, "scorecard model.json --at age=30,60 --double 10").stdout
    assert printed.strip() == str(gs.scorecard(fit, at={"age": [30, 60]}, double=10))
    assert "--reasons" in run(main, "predict model.json voters.csv --against age=60").stderr
