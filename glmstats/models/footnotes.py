"""What a table says of how a fit's estimates and tests were made. Its ``notes`` say what may be wrong."""

from collections.abc import Iterator

from glmstats.core import text
from glmstats.models.fit import Fit


def on_estimates(fit: Fit) -> Iterator[str]:
    """For a table that is read without the fit's summary."""
    if fit.cov_type == "survey":
        yield "Estimates and errors allow for the survey's design. Counts are of the sample."
    elif fit.variance.is_robust and fit.coefs.covariance is not None:
        yield f"Errors are robust: {fit.coefs.covariance.method}."
    if fit.imputations:
        yield f"Estimates are pooled over {len(fit.imputations)} imputations."
    if fit.terms.filling is not None and fit.terms.filling.indicators:
        yield "Missing values are filled in, with an indicator. Their rows count at none of the levels."
    if fit.rows.missing:
        yield (
            f"{text.counted(fit.rows.missing, 'row')} with a missing value "
            f"{'is' if fit.rows.missing == 1 else 'are'} left out."
        )


def on_averages(fit: Fit) -> Iterator[str]:
    """For a table of averages over the rows."""
    if fit.sample.strata is not None and fit.coefs.covariance is not None:
        yield "The errors allow for the survey's sampling of the predictors."


def name_of_tests(fit: Fit, *, by_likelihood: bool) -> str:
    """What the joint tests of its terms are called, within a title."""
    if by_likelihood:
        return "penalised likelihood-ratio tests" if fit.method == "firth" else "likelihood-ratio tests"
    if fit.imputations:
        return "pooled Wald tests (D1)"
    return f"Wald tests, with {fit.cov_type} errors," if fit.variance.is_robust else "Wald tests"
