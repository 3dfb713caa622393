"""What users of R, statsmodels and scikit-learn type first, and what does that job here."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import NoReturn

from glmstats.core.arguments import naming_wrong_kinds
from glmstats.core.errors import InputError
from glmstats.models.rows.options import kinds_of_weight

_WEIGHTS = ("weights", "weight", "sample_weight", "w", "pweights", "fweights", "aweights")
_OPTIONS = {
    "cov_kwds": "Give the clusters as groups=.",
    "cluster": "Give the clusters as groups=.",
    "clusters": "Give the clusters as groups=.",
    "vcov": "Use cov_type=, or groups= for clusters.",
    "na_action": 'Use missing="drop", "impute" or "indicator".',
    **dict.fromkeys(
        ("design", "strata", "psu"), "Use survey=gs.Survey(...), or strata(set) for matched sets."
    ),
    "class_weight": "Move the threshold, as gs.thresholds shows, or use sampling=gs.Undersample().",
    "C": "Use alpha = 1 / (C * rows), with l1_ratio=0 for ridge.",
    "penalty": "Use alpha= for its strength, and l1_ratio= for the lasso's share.",
    "L1_wt": "Use l1_ratio=.",
    "fit_intercept": "Write '- 1' in the formula, or pass intercept=False with a matrix.",
    "exog": "Pass the rows as the first argument.",
    "newdata": "Pass the rows as the first argument.",
    "type": 'Use which="linear" for the link scale. The default is the mean.',
    "linear": 'Use which="linear".',
    "se_fit": 'Use interval="confidence".',
}
_ATTRIBUTES = {
    "fit": "It is already fitted: leave out .fit(), and pass options such as cov_type= with the formula.",
    "fit_regularized": "Pass alpha= and l1_ratio= with the formula, or use gs.glm_cv.",
    "get_margeff": "Use gs.marginal_effects(fit).",
    "get_prediction": 'Use fit.predict(data, interval="confidence").',
    "get_influence": "Use gs.influence(fit).",
    "get_robustcov_results": "Pass cov_type= or groups= with the formula.",
    "rsquared": "Use gs.goodness_of_fit(fit).r_squared.",
    "rsquared_adj": "Use gs.goodness_of_fit(fit).adjusted_r_squared.",
    "prsquared": "Use gs.goodness_of_fit(fit).mcfadden.",
    "pseudo_rsquared": "Use gs.goodness_of_fit(fit), which has mcfadden, cox_snell and nagelkerke.",
    **dict.fromkeys(("fvalue", "f_pvalue"), "Use gs.goodness_of_fit(fit).f_test."),
    **dict.fromkeys(("llr", "llr_pvalue"), "Use gs.goodness_of_fit(fit).likelihood_ratio."),
    **dict.fromkeys(("resid", "resid_response", "residuals"), 'Use gs.residuals(fit, "response").'),
    "resid_pearson": 'Use gs.residuals(fit, "pearson").',
    **dict.fromkeys(("resid_deviance", "resid_dev"), 'Use gs.residuals(fit, "deviance").'),
    **dict.fromkeys(("wald_test_terms", "anova"), "Use gs.anova(fit), or gs.compare."),
    **dict.fromkeys(("wald_test", "f_test"), 'Use gs.wald_test(fit, "a = b"), or gs.anova(fit).'),
    "t_test": "Use gs.contrast(fit, weights).",
    "pred_table": "Use gs.thresholds(fit).",
    "summary2": "Use fit.coefficients().",
    **dict.fromkeys(("coef", "coef_", "intercept_"), "Use fit.params."),
    "confint": "Use fit.conf_int(), or gs.profile_intervals(fit).",
    "vcov": "Use fit.cov_params().",
    "mu": "Use fit.fittedvalues.",
    "converged": "Use fit.status. A fit that does not converge raises ConvergenceError.",
    "predict_proba": "Use fit.predict(data), which gives probabilities wherever the model has them.",
}


def check_options(options: Mapping[str, object]) -> None:
    """Refuse another package's option, by the name of its counterpart."""
    for name in options:
        if name in _WEIGHTS:
            raise InputError(
                f"There is no option {name}, since it would not say what they mean. {kinds_of_weight()}"
            )
        if name in _OPTIONS:
            raise InputError(f"There is no option {name}. {_OPTIONS[name]}")


def naming_counterparts[**Parameters, Result](
    function: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """Decorates a public function with ``check_options``, and has it name an argument of a wrong kind."""

    @wraps(function)
    def checked(*arguments: Parameters.args, **options: Parameters.kwargs) -> Result:
        check_options(options)
        return function(*arguments, **options)

    return naming_wrong_kinds(checked)


def add_signposts(model_type: type) -> None:
    """Make another package's attributes raise an ``AttributeError`` that names the counterpart."""

    def signpost(name: str) -> property:
        def refuse(model: object) -> NoReturn:
            raise AttributeError(f"A glmstats model has no {name}. {_ATTRIBUTES[name]}")

        return property(refuse)

    for name in _ATTRIBUTES:
        setattr(model_type, name, signpost(name))
