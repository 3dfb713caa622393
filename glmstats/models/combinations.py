"""The one table of which features of a fit are not built to go together."""

from collections.abc import Collection, Iterator
from enum import Enum, auto

from glmstats.core.errors import InputError
from glmstats.core.spelling import option
from glmstats.design.formula.parsing import Formula, is_shrunk, term_label
from glmstats.design.formula.shrunk_terms import grouping_term
from glmstats.engine.descent import GradientDescent
from glmstats.models.plan import Plan
from glmstats.models.rows.terms import Terms


class Feature(Enum):
    SMOOTHS = auto()
    RANDOM_INTERCEPTS = auto()
    MATCHED_SETS = auto()
    MANY_CLASSES = auto()
    PENALTY = auto()
    FIRTH = auto()
    DESCENT = auto()
    ROBUST_ERRORS = auto()
    SAMPLING = auto()
    IMPUTATION = auto()
    INDICATORS = auto()
    #: A survey, a subset, or clusters two ways.
    WHOLE_DESIGN = auto()
    #: A Dask frame of any size; and one that is too large to fit in memory.
    DASK = auto()
    STREAMING = auto()


_SOLVERS = (Feature.PENALTY, Feature.FIRTH, Feature.DESCENT)
_SHRUNK = (Feature.SMOOTHS, Feature.RANDOM_INTERCEPTS)
#: For each feature, those that it is not built for.
_NOT_BUILT: dict[Feature, tuple[Feature, ...]] = {
    Feature.PENALTY: (Feature.FIRTH, Feature.DESCENT),
    Feature.FIRTH: (Feature.DESCENT,),
    Feature.SMOOTHS: _SOLVERS,
    Feature.RANDOM_INTERCEPTS: (*_SOLVERS, Feature.ROBUST_ERRORS, Feature.SAMPLING),
    Feature.MATCHED_SETS: (*_SHRUNK, *_SOLVERS, Feature.ROBUST_ERRORS, Feature.SAMPLING),
    Feature.MANY_CLASSES: (*_SHRUNK, Feature.MATCHED_SETS),
    Feature.IMPUTATION: (*_SHRUNK, Feature.MATCHED_SETS, Feature.PENALTY, Feature.DESCENT),
    Feature.DASK: (
        *_SHRUNK,
        Feature.MATCHED_SETS,
        Feature.IMPUTATION,
        Feature.INDICATORS,
        Feature.WHOLE_DESIGN,
    ),
    Feature.STREAMING: (*_SOLVERS, Feature.SAMPLING),
}


def _clashes(features: Collection[Feature]) -> Iterator[tuple[Feature, Feature]]:
    for feature, others in _NOT_BUILT.items():
        if feature in features:
            yield from ((feature, other) for other in others if other in features)


def features_of(terms: Formula | Terms, plan: Plan) -> set[Feature]:
    """Those that a formula and a plan show by themselves."""
    solver = plan.solver
    is_present = {
        Feature.SMOOTHS: bool(_smooths(terms)),
        Feature.RANDOM_INTERCEPTS: bool(terms.groupings),
        Feature.MATCHED_SETS: bool(terms.sets),
        Feature.PENALTY: solver.penalty is not None,
        Feature.FIRTH: solver.method == "firth",
        Feature.DESCENT: isinstance(solver.algorithm, GradientDescent),
        Feature.ROBUST_ERRORS: plan.variance.is_robust,
        Feature.SAMPLING: plan.sampling is not None,
        Feature.IMPUTATION: plan.imputation is not None,
    }
    return {feature for feature, present in is_present.items() if present}


def are_built(features: Collection[Feature]) -> bool:
    return not any(_clashes(features))


def check_built(terms: Formula | Terms, plan: Plan, *more: Feature) -> None:
    """Refuse a fit that has two features which do not go together, and say how to do without each."""
    for first, second in _clashes(features_of(terms, plan).union(more)):
        (name, remedy), (other_name, other_remedy) = _words(first, terms), _words(second, terms)
        raise InputError(
            f"A fit with {name} is not built for {other_name}. Either {other_remedy}; or {remedy}."
        )


def _smooths(terms: Formula | Terms) -> list[str]:
    fixed = terms.terms if isinstance(terms, Formula) else terms.structure.terms
    return list(map(term_label, filter(is_shrunk, fixed)))


def _words(feature: Feature, terms: Formula | Terms) -> tuple[str, str]:
    """What a feature is called, and how to do without it."""
    match feature:
        case Feature.SMOOTHS:
            return f"smooths such as {_smooths(terms)[0]}", "use ns(x, 4) for a curve"
        case Feature.RANDOM_INTERCEPTS:
            term = grouping_term(terms.groupings[0])
            return f"random intercepts such as {term}", f"take {term} out of the formula"
        case Feature.MATCHED_SETS:
            return f"matched sets, as in strata({terms.sets[0]})", "take strata() out of the formula"
        case Feature.MANY_CLASSES:
            return "many classes", "model one class against the rest"
        case Feature.PENALTY:
            return "a penalty (lasso or ridge)", f"fit without {option('alpha')} or cross-validation"
        case Feature.FIRTH:
            return "Firth's method", f"leave out {option('method')}"
        case Feature.DESCENT:
            return "gradient descent", f"leave out {option('solver')}"
        case Feature.ROBUST_ERRORS:
            options = f"{option('cov_type')}, {option('groups')} and any survey"
            return "robust errors, clusters or surveys", f"leave out {options}"
        case Feature.SAMPLING:
            return "resampled rows", f"leave out {option('sampling')}"
        case Feature.IMPUTATION:
            return "imputed values", f"leave out {option('missing')}"
        case Feature.INDICATORS:
            return "filled values", f"leave out {option('missing')}"
        case Feature.WHOLE_DESIGN:
            return "a survey, a subset or clusters two ways", "leave that out"
        case Feature.DASK | Feature.STREAMING:
            return "streamed data (Dask)", "fit a frame or a sample that is in memory"
