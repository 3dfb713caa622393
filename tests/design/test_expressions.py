"""What is written inside a formula's term means what it does in R."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import glmstats as gs
from glmstats.design.formula.evaluation import Evaluator
from glmstats.design.formula.expressions import Expression
from glmstats.design.frames import Frame
from tests.data import R_ROBUST

#: R's operators, from the loosest binding up, as its ?Syntax lists them.
LEVELS = [
    {"|": np.logical_or},
    {"&": np.logical_and},
    {"==": np.equal, "!=": np.not_equal, "<": np.less, ">=": np.greater_equal},
    {"+": np.add, "-": np.subtract},
    {"*": np.multiply, "/": np.divide},
]
COMPARISONS, SIGN, POWER, ATOM = 2, 5, 6, 7
CALLS = {"abs": np.abs, "tanh": np.tanh, "floor": np.floor, "pmax": np.maximum, "pmin": np.minimum}


def random_expression(rng, rows, depth):
    """A text with only the brackets that R needs, the values of its tree, and how tightly it binds."""

    def operand(least):
        text, values, level = random_expression(rng, rows, depth - 1)
        return (f"({text})" if level < least else text), values

    kind = rng.integers(9) if depth else -1
    if kind < 0:
        name = rng.choice([*rows, "1", "2", "0.5"])
        return name, rows[name].to_numpy(float) if name in rows else np.full(len(rows), float(name)), ATOM
    if kind < len(LEVELS):
        symbol = rng.choice(list(LEVELS[kind]))
        (left, a), (right, b) = operand(kind + (kind == COMPARISONS)), operand(kind + 1)
        if symbol == "/":
            right, b = f"(1 + abs({right}))", 1 + np.abs(b)
        return f"{left} {symbol} {right}", 1.0 * LEVELS[kind][symbol](a, b), kind
    if kind == SIGN:
        text, values = operand(SIGN)
        return f"-{text}", -values, SIGN
    if kind == POWER:
        text, values = operand(ATOM)
        return f"{text}^2", values**2, POWER
    if kind == 7:
        (test, t), (yes, a), (no, b) = operand(0), operand(0), operand(0)
        return f"ifelse({test}, {yes}, {no})", np.where(t != 0, a, b), ATOM
    name = rng.choice(list(CALLS))
    texts, values = zip(*(operand(0) for _ in range(CALLS[name].nin)), strict=True)
    return f"{name}({', '.join(texts)})", CALLS[name](*values), ATOM


@pytest.mark.parametrize("seed", range(8))
def test_random_expressions_have_their_tree_s_values(seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"s": rng.integers(0, 2, 40), "t": rng.integers(0, 3, 40), "x": rng.normal(size=40)})
    evaluator = Evaluator(Frame(rows).read(rows), {})
    for _ in range(100):
        text, expected, _ = random_expression(rng, rows, 4)
        expression = Expression.parse(f"I({text})")
        for each in (expression, Expression.parse(expression.source)):
            assert_allclose(evaluator.values(each.node, text), expected, rtol=1e-12, err_msg=text)


def test_a_term_with_or_keeps_its_name_and_is_saved(table, tmp_path):
    fit = gs.logit("y ~ I(x > 1 | g == 'b')", table)
    expected = gs.logit("y ~ either", table.assign(either=(table.x > 1) | (table.g == "b")))
    assert fit.params.index[1] == "I(x > 1 | g == 'b')"
    fit.save(tmp_path / "model.json")
    assert_allclose(gs.load(tmp_path / "model.json").predict(table), expected.fittedvalues)


@pytest.mark.parametrize("twice", ["x + I(x)", "I(x) + z + x", "x + g + I(I(x))"])
def test_a_second_spelling_of_a_column_is_aliased(table, twice):
    fit = gs.logit(f"y ~ {twice}", table)
    once = gs.logit(f"y ~ {twice}".replace("I(I(x))", "x").replace("I(x)", "x"), table)
    assert np.isnan(fit.params.iloc[-1])
    assert_allclose(fit.params.iloc[:-1], once.params)
    assert_allclose(fit.predict(table), once.fittedvalues)


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]"])
@pytest.mark.parametrize(("term", "expected"), [("dose > 0.1", [0, 1, 1]), ("floor(10 * dose)", [1, 3, 7])])
def test_steps_fall_where_they_do_in_single_precision(dtype, term, expected):
    rows = pd.DataFrame({"dose": [0.1, 0.3, 0.7], "y": expected}).astype({"dose": dtype})
    assert_allclose(gs.ols(f"y ~ 0 + I({term})", rows).fittedvalues, expected, atol=1e-12)


def test_standardize_takes_centre_and_rescale(table):
    for arguments, values in (
        ("size, False", table["size"] / np.sqrt(np.mean(table["size"] ** 2))),
        ("size, rescale=False", table["size"] - table["size"].mean()),
        ("size, ddof=1", (table["size"] - table["size"].mean()) / table["size"].std()),
    ):
        expected = gs.ols("level ~ v", table.assign(v=values)).params
        assert_allclose(gs.ols(f"level ~ standardize({arguments})", table).params, expected)


@pytest.mark.parametrize(
    "term", ["relevel(factor(n), ref=2)", "relevel(as.factor(n), '2')", "C(factor(n), ref=2)"]
)
def test_factor_calls_nest(table, term):
    assert_allclose(gs.logit(f"y ~ {term}", table).params, gs.logit("y ~ C(n, ref=2)", table).params)


@pytest.mark.parametrize("case", R_ROBUST["knots"])
def test_harrells_knots_are_those_of_rms(births, case):
    x = {
        "small": births.bwt[:60],
        "heaped": births.bwt.clip(2200),
        "heaped_twice": births.bwt.clip(2200, 3800),
    }.get(case, births.lwt)
    rows, knots = pd.DataFrame({"x": x, "y": births.age}), R_ROBUST["knots"][case]
    by_default = gs.ols(f"y ~ rcs(x, {len(knots)})", rows)
    assert_allclose(by_default.params, gs.ols(f"y ~ rcs(x, {knots})", rows).params, rtol=1e-8)


def test_rcs_has_rms_s_coefficients_and_is_straight_beyond_its_knots(births):
    fit = gs.logit("low ~ rcs(lwt, 4)", births)
    assert_allclose(fit.params, R_ROBUST["spline"], rtol=1e-7)
    far = fit.predict({"lwt": [1e3, 1e6, 2e6 - 1e3]}, which="linear")
    assert far[2] - far[1] == pytest.approx(far[1] - far[0], rel=1e-10)


def declared(words, order):
    categorical = pd.Categorical(words, order, ordered=True)
    return {
        "categorical": categorical,
        "index": pd.CategoricalIndex(categorical),
        "frame": pd.DataFrame({"state": categorical}),
        "polars": pl.Series(list(words), dtype=pl.Enum(order)),
        "arrow": pa.array(categorical),
        "arrow in pandas": pd.Series(pd.arrays.ArrowExtensionArray(pa.array(categorical))),
    }


@pytest.mark.parametrize("kind", declared(["a"], ["a"]))
def test_a_declared_order_survives_any_container(table, kind):
    y = declared(np.where(table.y, "ill", "well"), ["well", "ill"])[kind]
    assert gs.glm_arrays(table[["x"]], y, family="binomial").event == "ill"
    if kind != "frame":
        assert gs.logit("y ~ x", {"y": y, "x": table.x}).event == "ill"


@pytest.mark.parametrize("convert", [pa.Table.from_pandas, pl.from_pandas])
def test_a_dictionary_with_no_order_is_plain_text(table, convert):
    rows = table.assign(g=pd.Categorical(table.g, table.g.unique()))
    assert gs.logit("y ~ x + g", convert(rows)).params.to_dict() == pytest.approx(
        gs.logit("y ~ x + g", table).params.to_dict()
    )


def test_unusual_numeric_columns_are_numbers(table):
    mixed = np.array([True, 1.5, 2], object)[table.index % 3]
    expected = gs.logit("y ~ v", table.assign(v=mixed.astype(float))).params
    assert_allclose(gs.logit("y ~ v", table.assign(v=mixed)).params, expected)
    wide = pl.from_pandas(table).with_columns(pl.col("n").cast(pl.Int128))
    assert_allclose(gs.logit("y ~ n", wide).params, gs.logit("y ~ n", table).params)


def test_a_dot_names_every_unusable_column_at_once(table):
    rows = table[["y", "x"]].assign(
        id=[f"p{row}" for row in table.index], day=pd.date_range("2020-01-01", periods=len(table))
    )
    with pytest.raises(gs.InputError, match="end the formula with: - id - day"):
        gs.logit("y ~ .", rows)
    assert list(gs.logit("y ~ . - id - day", rows).params.index) == ["Intercept", "x"]
