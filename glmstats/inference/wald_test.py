"""Joint Wald tests of linear hypotheses."""

import re
from collections.abc import Sequence

import numpy as np
from scipy import linalg
lazy from formulaic.errors import FormulaicError
lazy from formulaic.utils.constraints import LinearConstraints

from glmstats.core.arrays import Matrix, Vector, floats
from glmstats.core.errors import InputError, listing
from glmstats.core.intervals import FTest, Test
from glmstats.models.capabilities import ERRORS, NO_REPAIRS, TESTS, needs
from glmstats.models.model import Model

#: A hypothesis adds nothing to the others if they leave less than this share of it.
_REPEATED = 1e-8


@needs(ERRORS, NO_REPAIRS, TESTS)
def wald_test(fit: Model, *hypotheses: str) -> Test:
    """Test some linear hypotheses together, with the model's own covariance.

    The result has ``statistic``, ``df`` and ``p_value``. The statistic is chi-square; or, where the
    coefficients have t tests or are corrected for overdispersion, it is F, with ``df_denominator``.

    Parameters
    ----------
    hypotheses
        Equations in the coefficients' names, such as ``"a = b"`` or ``"2 * a - b = 1"``. A name alone
        is tested against 0.

    Examples
    --------
    >>> import glmstats as gs
    >>> fit = gs.logit("vote ~ age + party", gs.datasets.election())
    >>> gs.wald_test(fit, "party[T.Independent] = party[T.Republican]", "age = 0").df
    2
    """
    if not hypotheses or not all(isinstance(each, str) for each in hypotheses):
        raise InputError("Give each hypothesis as a text, as in wald_test(fit, 'a = b', 'c = 0').")
    covariance = fit.coefs.covariance
    if (
        covariance
        and covariance.coefficient_df is not None
        and (covariance.clusters or not covariance.small_sample)
    ):
        raise InputError(
            "This saved model keeps too little to give a joint test its degrees of freedom. Refit it."
        )
    names = list(map(str, fit.likelihood.names(fit.terms)))
    functions, values = (
        np.concatenate(parts) for parts in zip(*(_parsed(each, names) for each in hypotheses), strict=True)
    )
    if len(independent_rows(np.column_stack([functions, values]))) > len(
        kept := independent_rows(functions)
    ) or not len(kept):
        raise InputError(
            "These hypotheses contradict each other, or say nothing of a coefficient. Correct them."
        )
    test = joint_test(fit, functions[kept], values[kept])
    if np.isnan(test.p_value) or functions[:, fit.coefs.redundant].any():
        return Test(np.nan, len(kept), np.nan, "aliasing, separation or too few clusters leave no test")
    return test


def _parsed(hypothesis: str, names: Sequence[str]) -> tuple[Matrix, Vector]:
    """Coefficients' names hold brackets and operators, so each is masked before the equation is read."""
    present = sorted((name for name in names if name in hypothesis), key=len, reverse=True)
    masks = {name: f"coefficient_{number}_" for number, name in enumerate(present)}
    pattern = rf"`?(?<![\w.])({'|'.join(map(re.escape, present))})(?![\w.])`?"
    try:
        masked = re.sub(pattern, lambda match: masks[match[1]], hypothesis)
        parsed = LinearConstraints.from_spec(masked, variable_names=list(masks.values()))
    except FormulaicError, ArithmeticError, LookupError, RuntimeError, TypeError, ValueError:
        raise InputError(
            f"Cannot read {hypothesis!r} as a linear equation in the coefficients, which are "
            f"{listing(names, 12)}."
        ) from None
    functions = np.zeros((parsed.n_constraints, len(names)))
    functions[:, list(map(names.index, present))] = parsed.constraint_matrix
    return functions, floats(parsed.constraint_values)


def independent_rows(functions: Matrix) -> list[int]:
    """The positions of some rows that span them all."""
    sizes = np.abs(functions).max(axis=0, initial=0)
    if not sizes.any():
        return []
    triangle, order = linalg.qr((functions[:, sizes > 0] / sizes[sizes > 0]).T, mode="r", pivoting=True)
    heights = np.abs(triangle.diagonal())
    return sorted(order[: int((heights > _REPEATED * heights[0]).sum())].tolist())


def joint_test(model: Model, functions: Matrix, values: Vector | float = 0.0) -> Test:
    """That independent functions have these values. For one function, it is the test in the tables."""
    test = model.coefs.wald_test(functions, values)
    if isinstance(test, FTest) or model.coefs.covariance is None or np.isnan(test.statistic):
        return test
    df = model.coefs.covariance.df if model.inflation == 1 else model.df_resid
    return test if np.isinf(df) else FTest.of(test.statistic / model.inflation / test.df, test.df, df)
