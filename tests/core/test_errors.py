"""The hints in errors."""

import pytest

import glmstats as gs


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        *(("y ~ x", {"cov_type": name}) for name in ("HAC", "HC4", "CR3", "robust")),
        *(("y ~ x", {"link": name}) for name in ("loglog", "tobit", "logc")),
        *(("y ~ x", {"family": name}) for name in ("betabinomial", "genpoisson")),
        *(("y ~ x", {"score": name}) for name in ("mape", "msle", "rmse")),
        *((f"y ~ {name}(x)", {}) for name in ("cosh", "arccos", "arctanh", "lag")),
    ],
    ids=str,
)
def test_a_real_method_is_not_taken_for_a_misspelling_of_another(table, formula, options):
    fitter = gs.glm_cv if "score" in options else gs.glm
    with pytest.raises(gs.InputError, match=r"cannot be|no function") as refusal:
        fitter(formula, table, **{"family": "binomial"} | options)
    assert "Did you mean" not in str(refusal.value)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("binomail", "binomial"), ("Gamma", "gamma"), ("inverse.gaussian", "inverse_gaussian")],
)
def test_a_slip_is_still_corrected(table, typed, meant):
    with pytest.raises(gs.InputError, match=f"Did you mean '{meant}'"):
        gs.glm("y ~ x", table, family=typed)
