"""What a caller asks for reaches every part of a table, a plot or a report."""

import pytest
from matplotlib.figure import Figure

import glmstats as gs
from glmstats.core import text


@pytest.fixture(scope="module")
def voters():
    return gs.datasets.election()


@pytest.mark.parametrize("figures", [(0.5, 0.002, 1.0), (9.3e-9, 1e-9, 2e-8), (0.04, 0.0004, 0.08)])
def test_digits_do_not_depend_on_the_sign(figures):
    assert text.figures(*(-each for each in figures)) == ["-" + each for each in text.figures(*figures)]


def test_a_bar_in_a_right_aligned_cell_splits_no_column(voters, tmp_path):
    fits = [gs.logit(f"{outcome} ~ party", voters) for outcome in ("I((age > 60) | (income < 5))", "vote")]
    gs.table(fits).save(tmp_path / "table.md")
    rows = [line for line in (tmp_path / "table.md").read_text("utf-8").splitlines() if line.startswith("|")]
    assert len({row.replace("\\|", "").count("|") for row in rows}) == 1


def test_every_limit_in_a_report_has_its_level(voters, tmp_path):
    report = gs.report(gs.logit("vote ~ age", voters), tmp_path / "report.md", level=0.8).read_text("utf-8")
    assert "80% limits" in report
    assert "95% limits" not in report


def test_firths_limits_have_one_name(voters):
    fit = gs.logit("vote ~ age", voters, method="firth")
    for table in (gs.table, gs.effects):
        assert "penalised profile-likelihood" in table(fit, interval="profile").title


def test_a_new_title_keeps_a_tables_layout(voters, tmp_path):
    effects = gs.effects(gs.logit("vote ~ age + party", voters))
    own, renamed = (
        gs.Page("Page").table(effects, title).save(tmp_path / "page.md").read_text("utf-8")
        for title in (None, "Mine")
    )
    assert renamed == own.replace(effects.title, "Mine")


@pytest.mark.parametrize("fitter", [gs.ols, gs.logit])
def test_a_band_is_whole_through_its_reference(voters, fitter):
    ax = Figure().add_subplot()
    gs.plot.effect(fitter("I(income > 15) ~ age", voters), "age", ax, reference=55.0)
    assert len(ax.collections[0].get_paths()) == 1


def test_a_long_axis_label_stays_in_its_figure(voters):
    figure = Figure((3.25, 2.6), layout="constrained")
    fit = gs.logit("vote ~ age", voters)
    gs.plot.effect(
        fit, "age", figure.add_subplot(), labels={"vote": "The candidate that they mean to vote for"}
    )
    figure.draw_without_rendering()
    assert figure.axes[0].yaxis.label.get_window_extent().height < figure.bbox.height
