"""Crosses every public function with every kind of fit and row option, since faults gather where two meet."""

import inspect
import warnings
from contextlib import suppress
from functools import cache

import pytest
from matplotlib.figure import Figure

import glmstats as gs
from glmstats.cli.results import plain_data
from tests.crossing import cases, refusals
from tests.crossing.cases import ANALYSES, KINDS, PLOTS, ROW_OPTIONS
from tests.data import repeated

FITTED = cases.rows(0)
NEW = cases.rows(1)
REFUSED = "refused"


def each_of(kinds):
    """The tests of one kind run in one process, where they share its results."""
    cases = [pytest.param(kind, marks=pytest.mark.xdist_group(kind)) for kind in kinds]
    return pytest.mark.parametrize("kind", cases)


@pytest.fixture(autouse=True)
def no_warning_leaks():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        yield


def fitted(kind, data, options, more=None):
    """The model, with those of the options that its kind has, and with all of ``more``."""
    calls = {"multinomial": gs.multinomial, "ordinal": gs.ordinal, "one-vs-one": gs.multiclass}
    call = calls.get(kind.split()[-1], gs.glm)
    options = {name: value for name, value in options.items() if name in inspect.signature(call).parameters}
    if "var_weights" in options and options["var_weights"] == "w" and "groups" not in options:
        options.setdefault("cov_type", "HC0")
    if "mixed" in kind or "matched" in kind:  # which take no robust errors
        robust = ("groups", "cov_type", "survey")
        options = {name: value for name, value in options.items() if name not in robust and value != "w"}
    if "survey" in options and any(word in kind for word in ("sampled", "control", "streamed")):
        options = {}
    if "streamed" in kind and isinstance(options.get("groups"), list):
        options = {}
    return KINDS[kind](data, **options | (more or {}))


def leaves(value, path=()):
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(each, (*path, key))
    else:
        yield path, value


def results(model, new=NEW):
    """What each analysis gives, as numbers and words by their place in it."""
    gathered = {}
    for name, analysis in ANALYSES.items():
        try:
            result = analysis(model, new)
        except gs.InputError:
            gathered[name] = REFUSED
        else:
            assert str(result)
            gathered[name] = dict(leaves(plain_data(result)))
    return gathered


@cache
def crossed(kind, row_option):
    model = fitted(kind, FITTED, ROW_OPTIONS[row_option])
    return model, results(model)


def refused_by(kind, row_option):
    return {name for name, result in crossed(kind, row_option)[1].items() if result == REFUSED}


def differences(first, second, skipped=()):
    """Where two sets of results disagree, in a number or in whether the call applies."""
    for name in ANALYSES.keys() - set(skipped):
        ours, theirs = first[name], second[name]
        if REFUSED in (ours, theirs):
            if ours != theirs:
                yield name, "only one is refused"
            continue
        for place in ours.keys() | theirs.keys():
            pair = ours.get(place), theirs.get(place)
            if any(isinstance(each, str) for each in pair):
                continue
            rel = 1e-3 if "points" in place else 1e-5  # the search for strengths stops at about four digits
            if pair[0] != pair[1] and (None in pair or pair[0] != pytest.approx(pair[1], rel=rel, abs=1e-7)):
                yield name, place, *pair


def assert_same(first, second, skipped=()):
    unequal = sorted(differences(first, second, skipped), key=str)
    assert not unequal, "\n".join(map(str, unequal[:: len(unequal) // 12 + 1]))


def test_every_public_function_is_crossed():
    functions = {name for name in gs.__all__ if inspect.isfunction(getattr(gs, name))}
    assert functions - ANALYSES.keys() - cases.MAKERS == {"report"}


def test_the_manual_s_table_is_made_from_the_recorded_refusals():
    assert refusals.manual_table() in refusals.MANUAL.read_text("utf-8")


@pytest.mark.parametrize("row_option", ROW_OPTIONS)
@each_of(KINDS)
def test_each_call_gives_a_result_or_a_refusal(kind, row_option, tmp_path, monkeypatch):
    model, gathered = crossed(kind, row_option)
    assert refused_by(kind, row_option) == refusals.recorded(kind, row_option)
    assert REFUSED not in (gathered["summary"], gathered["predict"], gathered["load"])
    assert gathered["load"] == gathered["predict"]
    if gathered["crosscheck"] != REFUSED and kind != "stopped":
        assert gathered["crosscheck"]["agrees",] is not False
    if row_option not in ("plain", "survey", "all"):  # which hold the other options between them
        return
    axes = cases.new_axes()
    for draw in PLOTS.values():
        with suppress(gs.InputError):
            assert draw(model, ax=axes) is axes.figure
            axes = cases.new_axes()
    # Other tests render the pictures and run the bootstrap, which take most of a report's time.
    monkeypatch.setattr(Figure, "savefig", lambda _, image, **options: image.write(b"<svg></svg>"))
    monkeypatch.setattr("glmstats.reporting.subject._MOST_WORK", 1e5)
    page = gs.report(model, tmp_path / "report.md").read_text("utf-8")
    assert "## Methods" in page
    if row_option == "all" and gathered["effects"] != REFUSED and "only" not in kind:
        page += gs.report(model, tmp_path / "focus.md", focus="x").read_text("utf-8")
    assert " nan" not in page.lower()


SAME_DRAWS = [kind for kind in KINDS if kind not in cases.RANDOM_KINDS]


@each_of(SAME_DRAWS)
@pytest.mark.parametrize("row_option", ["frequencies", "all"])
def test_frequencies_are_repeated_rows(kind, row_option):
    options = {name: value for name, value in ROW_OPTIONS[row_option].items() if name != "freq_weights"}
    long = results(fitted(kind, repeated(FITTED), options), repeated(NEW))
    by_row = {
        "predict",
        "predict with limits",
        "predict a new level",
        "load",
        "drift",
        "recalibrate",
        "refine",
        *cases.BY_ROW,
    }
    assert_same(crossed(kind, row_option)[1], long, by_row | cases.RANDOM_ANALYSES | {"crosscheck"})


@each_of(KINDS)
def test_the_scale_of_sampling_weights_changes_nothing(kind):
    model = fitted(kind, FITTED.assign(w=FITTED.w * 4096), ROW_OPTIONS["sampling weights"])
    assert_same(crossed(kind, "sampling weights")[1], results(model, NEW.assign(w=NEW.w / 64)))


@each_of(
    [
        "logit",
        "separated",
        "penalised",
        "overdispersed",
        "ordinal",
        "isotonic",
        "corrected",
        "smooths by level",
        "mixed",
        "crossed mixed",
    ],
)
@pytest.mark.parametrize("row_option", ROW_OPTIONS)
def test_a_saved_model_answers_as_the_live_one(kind, row_option):
    model, live = crossed(kind, row_option)
    saved = results(cases.reloaded(model))
    needs_rows = {name for name, result in saved.items() if result == REFUSED}
    assert_same(live, saved, needs_rows)


def grouped(frame):
    cells = frame.assign(x=frame.x.round()).groupby(["x", "h", "site"], as_index=False)
    return cells.agg(events=("y", "sum"), trials=("y", "size"), share=("y", "mean"))


@pytest.mark.parametrize("outcome", ["cbind(events, trials - events)", "share"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"link": "probit"},
        {"method": "firth"},
        {"alpha": 0.02},
        {"sampling": gs.CaseControl(0.05)},
        {"groups": "site"},
    ],
    ids=str,
)
def test_grouped_trials_are_single_ones(outcome, options):
    single = gs.logit(f"y ~ {cases.TERMS}", FITTED.assign(x=FITTED.x.round()), **options)
    trials = {"var_weights": "trials"} if outcome == "share" else {}
    table = gs.logit(f"{outcome} ~ {cases.TERMS}", grouped(FITTED), **trials, **options)
    # A deviance is measured from the saturated model, which grouping changes.
    by_row = {
        "predict",
        "predict with limits",
        "predict a new level",
        "load",
        "drift",
        "recalibrate",
        "refine",
        *cases.BY_ROW,
    }
    skipped = by_row | cases.RANDOM_ANALYSES | {"compare", "crosscheck", "goodness_of_fit"}
    assert_same(results(single, NEW.assign(x=NEW.x.round())), results(table, grouped(NEW)), skipped)


#: Each size at which the code changes path, with a value that puts these few rows beyond it.
LOWERED = {
    "design.columns.SHARED_FROM": 10,
    "engine.mixed.laplace._COSTLY_FROM": 0,
    "engine.mixed.system._DENSE_NUMBERS": 10,
    "engine.mixed.quadrature.BLOCK_ROWS": 40,
    "models.outputs._ROWS_AT_ONCE": 20,
    "design.products._AT_ONCE_FROM": 10,
    "engine.cholesky._DIAGONAL_FROM": 2,
    "engine.passes.BLOCK_ROWS": 40,
    "engine.passes._FEW_ROWS": 10,
    "engine.problem.PLAIN_BELOW": 10,
    "design.matrix._ONE_BY_ONE": 1,
    "engine.problem._BUNDLE_FROM": 10,
    "engine.glm._TYPICAL_FROM": 10,
    "engine.penalised.losses._COPIED_UP_TO": 10,
    "engine.penalised.losses._GRAM_UP_TO": 1,
    "engine.starts.SUBSAMPLE_ROWS": 20,
    "engine.starts.SUBSAMPLE_ROWS_EACH": 2,
    "models.kinds.multiclass._ROWS_AT_ONCE": 40,
    "engine.threads._FEW_ROWS": 10,
    "design.assembly._FEW_NUMBERS": 0,
    "design.splines.basis._CELLS": 16,
    "models.variance.cluster_leverage._BATCH_NUMBERS": 100,
    "models.variance.cluster_leverage._LARGE_CLUSTER": 12,
}


@pytest.mark.parametrize("row_option", ["plain", "all"])
@each_of(KINDS)
def test_the_paths_for_large_data_give_the_same_results(kind, row_option, monkeypatch):
    _, expected = crossed(kind, row_option)
    for name, value in LOWERED.items():
        monkeypatch.setattr(f"glmstats.{name}", value)
    assert_same(expected, results(fitted(kind, FITTED, ROW_OPTIONS[row_option])), {"crosscheck"})


#: The sizes beyond which a sample or a cheaper method stands in, so that results differ a little.
SAMPLED = {
    "auditing.rows._MOST_ROWS": 100,
    "inference.crosscheck.glm.MOST_ROWS": 100,
    "inference.crosscheck.shrunk._MOST_ROWS": 100,
    "inference.interpretation.settings._MOST_ROWS": 100,
    "models.strongest_predictors._ROWS": 100,
    "models.streaming.partitions._NUMBERS_AT_ONCE": 200,
    "models.variance.clusters.ALL_ADJUSTED_UP_TO": 5,
}


@pytest.mark.parametrize("row_option", ["plain", "all"])
@each_of(KINDS)
def test_every_call_works_where_a_sample_stands_in(kind, row_option, monkeypatch):
    _, expected = crossed(kind, row_option)
    for name, value in SAMPLED.items():
        monkeypatch.setattr(f"glmstats.{name}", value)
    sampled = results(fitted(kind, FITTED, ROW_OPTIONS[row_option]))
    assert [name for name in ANALYSES if (sampled[name] == REFUSED) != (expected[name] == REFUSED)] == []
    assert_same(expected, sampled, ANALYSES.keys() - {"predict"})
    assert (
        sampled["crosscheck"] == REFUSED or kind == "stopped" or sampled["crosscheck"]["agrees",] is not False
    )
