"""Files that are read in chunks give what they give when read whole."""

import io
import json
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmstats as gs
from glmstats.files import chunks
from glmstats.models.streaming import first_pass
from tests.data import drawn, linear

FORMULA = "y ~ a + b + g"


@pytest.fixture
def rows(run, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 40_000)
    monkeypatch.setattr(first_pass, "SAMPLE_ROWS", 600)
    frame = drawn(0, 2400, linear).sort_values("g", ignore_index=True).assign(remark='two\nlines, "quoted"')
    frame.to_csv("plain.csv", index=False)
    Path("typed.csv").write_text("Loans\n\n" + frame.to_csv(index=False, sep=";", decimal=","))
    frame.to_csv("packed.csv.gz", index=False)
    frame.to_parquet("hive", partition_cols=["g"], index=False)
    Path("folder").mkdir()
    for level, part in frame.groupby("g"):
        part.to_parquet(f"folder/{level}.parquet", index=False)
    return frame


@pytest.mark.parametrize(
    "source",
    ["plain.csv --stream", "typed.csv --scheduler=threads", "packed.csv.gz --stream", "folder", "hive"],
)
def test_a_streamed_fit(run, rows, source):
    name, *flags = source.split()
    run("fit", name, FORMULA, *flags, "--cov-type=HC1", "--show=goodness,audit", "--save=model.json")
    found, expected = gs.load("model.json"), gs.logit(FORMULA, rows, cov_type="HC1")
    assert_allclose(found.params, expected.params, atol=1e-8)
    assert_allclose(found.bse, expected.bse, atol=1e-8)


def test_a_streamed_report_says_what_rests_on_a_sample(run, rows):
    run("report", "folder", FORMULA, "-o", "report.md")
    assert "sample of" in Path("report.md").read_text("utf-8")


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_streamed_scoring(run, rows, ending):
    gs.logit(FORMULA, rows).save("model.json")
    run("predict", "model.json", "plain.csv", "-o", f"whole.{ending}")
    run("predict", "model.json", "plain.csv", "--stream", "-o", f"chunks.{ending}")
    read = getattr(pd, f"read_{ending}")
    pd.testing.assert_frame_equal(read(f"chunks.{ending}"), read(f"whole.{ending}"))


@pytest.mark.parametrize("remark", ["plain", "two\nlines", '"\n' * 5])
def test_a_late_fault_is_named_by_its_row_and_nothing_is_written(run, rows, remark):
    gs.logit(FORMULA, rows).save("model.json")
    faulty = rows.assign(remark=remark).astype({"a": object})
    faulty.loc[2300, "a"] = "twelve"
    faulty.to_csv("faulty.csv", index=False)
    for command in ("predict", "model.json", "faulty.csv", "-o", "out.csv"), ("fit", "faulty.csv", FORMULA):
        message = run(*command, "--stream", code=2).stderr
        assert "twelve" in message
        assert "--missing" in message
        assert "2302" in message.replace(",", "")
    assert not Path("out.csv").exists()


@pytest.mark.parametrize("content", ["", "\n \n"])
def test_an_empty_file_is_named(run, content):
    Path("empty.csv").write_text(content)
    assert "empty.csv is empty" in run("fit", "empty.csv", FORMULA, "--stream", code=2).stderr


def test_an_inch_mark_does_not_move_the_cuts(run, rows):
    gs.logit(FORMULA, rows).save("model.json")
    content = Path("plain.csv").read_text().replace('"two\nlines, ""quoted"""', '5" nail', 1)
    Path("inches.csv").write_text(content)
    streamed, whole = (
        pd.read_csv(io.StringIO(run("predict", "model.json", "inches.csv", *flags).stdout))
        for flags in (["--stream"], [])
    )
    # Some BLAS kernels round a row's product by its place in the block.
    pd.testing.assert_frame_equal(streamed, whole, rtol=1e-14, atol=0)


def test_later_chunks_may_omit_cells_only_if_the_first_does(run, rows):
    lines = rows.assign(remark="seen").to_csv(index=False).splitlines()
    lines[2000] = lines[2000].removesuffix(",seen")
    Path("short.csv").write_text("\n".join(lines))
    assert "Row 2001 of short.csv has" in run("fit", "short.csv", FORMULA, "--stream", code=2).stderr
    lines[5] = lines[5].removesuffix(",seen")
    Path("short.csv").write_text("\n".join(lines))
    result = json.loads(run("fit", "short.csv", FORMULA, "--stream", "--json").stdout)
    assert result["nobs"] == len(rows)
    assert "fewer cells than the header" in " ".join(result["notes"])


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_scoring_a_folder_keeps_the_order_of_parts_and_matches_columns_by_name(run, rows, ending):
    fit = gs.logit(FORMULA, rows)
    fit.save("model.json")
    Path("parts").mkdir()
    for number in range(12):
        part = rows[200 * number : 200 * (number + 1)]
        part[part.columns[:: (-1) ** number]].to_parquet(f"parts/part.{number}.parquet")
    run("predict", "model.json", "parts", "-o", f"scored.{ending}")
    scored = getattr(pd, f"read_{ending}")(f"scored.{ending}")
    assert list(scored) == [*rows, "prediction"]
    assert_allclose(scored[["a", "b"]], rows[["a", "b"]])
    assert_allclose(scored.prediction, fit.fittedvalues)
