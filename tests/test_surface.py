"""The public names: their types, what they show, and what they say to users of other packages."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import glmstats as gs
from tests.crossing.cases import KINDS, rows

ROOT = Path(__file__).parents[1]
FUNCTIONS = {
    prefix + name: member
    for prefix, module in {"": gs, "plot.": gs.plot}.items()
    for name in module.__all__
    if inspect.isfunction(member := getattr(module, name))
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_no_public_signature_has_any(name):
    assert not re.search(r"\bAny\b", str(inspect.signature(FUNCTIONS[name])))


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_shows_only_what_is_documented_and_works(kind):
    model = KINDS[kind](rows(0))
    model = getattr(model, "best", model)
    manual = "".join(page.read_text("utf-8") for page in (ROOT / "docs").glob("*.md"))
    assert len(dir(model)) < 40
    assert [name for name in dir(model) if not re.search(rf"[`.]{name}\b", manual)] == []
    assert all(hasattr(model, name) for name in dir(model))


@pytest.mark.parametrize(
    ("name", "counterpart"),
    [("fit", "already fitted"), ("get_margeff", "marginal_effects"), ("rsquared", "r_squared")],
)
def test_a_statsmodels_attribute_names_its_counterpart(table, name, counterpart):
    with pytest.raises(AttributeError, match=counterpart):
        getattr(gs.ols("level ~ x", table), name)


def test_nothing_above_the_models_asks_a_fit_s_class():
    below = {"models"}
    kinds = {"Fit", "Model", "Glm", "Multinomial", "Ordinal", "OutputCodes", "ClassLikelihood"}
    asking = [
        f"{path.name}:{node.lineno}"
        for path in (ROOT / "glmstats").rglob("*.py")
        if not below & set(path.parts)
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "isinstance"
        if kinds & set(re.findall(r"\w+", ast.unparse(node.args[1])))
    ]
    assert asking == []
