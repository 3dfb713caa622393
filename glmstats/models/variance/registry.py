"""The estimators of the covariance, by their ``cov_type``."""

from glmstats.core.errors import InputError, check_choice
from glmstats.core.spelling import option
from glmstats.models.variance.base import ModelBased, Variance
from glmstats.models.variance.clusters import BiasReducedClusters, ClassicalClusters, TwoWayClusters
from glmstats.models.variance.heteroskedastic import HC_TYPES, Heteroskedastic
from glmstats.models.variance.survey import Linearised

_UNCLUSTERED = (ModelBased(), *map(Heteroskedastic, HC_TYPES))
_CLUSTERED = (BiasReducedClusters, ClassicalClusters)
VARIANCES: dict[str, Variance] = {
    variance.name: variance for variance in (*_UNCLUSTERED, BiasReducedClusters(), ClassicalClusters())
}
VARIANCES["CR2"] = VARIANCES["cluster"]
_BY_LOWER_CASE = {name.lower(): name for name in VARIANCES}
#: With those that follow from other options, and that only a saved file names.
SAVED_VARIANCES = VARIANCES | {variance.name: variance for variance in (Linearised(), TwoWayClusters())}


def find_variance(
    cov_type: str | None, has_groups: bool, *, is_two_way: bool = False, is_survey: bool = False
) -> Variance:
    """The estimator that the options ask for, in any letter case."""
    if is_survey:
        if cov_type is not None:
            raise InputError(f"A survey's design sets its errors. Leave out {option('cov_type')}.")
        return Linearised()
    name = cov_type or ("cluster" if has_groups else "nonrobust")
    name = _BY_LOWER_CASE.get(str(name).lower(), name)
    check_choice("cov_type", name, VARIANCES)
    if has_groups != isinstance(VARIANCES[name], _CLUSTERED):
        raise InputError(
            f"{option('groups')} goes with {option('cov_type', 'cluster')} or {option('cov_type', 'CR1')}, "
            "and they with it. Give both, or neither."
        )
    if is_two_way and name == "CR2":
        raise InputError(
            f"CR2 is for clusters one way. Leave out {option('cov_type')}, or one of the groups."
        )
    return TwoWayClusters() if is_two_way else VARIANCES[name]
