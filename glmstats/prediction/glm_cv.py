"""The call that chooses a penalty by cross-validation."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, Unpack, cast

import numpy as np
import pandas as pd

from glmstats.core import text
from glmstats.core.arguments import ByRow, Data, Predictors, Values
from glmstats.core.arrays import floats
from glmstats.core.documents.model import Cells
from glmstats.core.errors import InputError, check_choice, check_names, check_positive, check_seed
from glmstats.core.storage import Location
from glmstats.core.tables import Display, Layout, Shown, Table
from glmstats.engine.families.base import Family
from glmstats.engine.penalised.elastic_net import Penalty
from glmstats.engine.threads import serial_blas
from glmstats.models.combinations import Feature, check_built
from glmstats.models.estimation import Request, estimate, naming_extreme_columns, prepared
from glmstats.models.fit import Fit
from glmstats.models.kinds.base import Solver
from glmstats.models.kinds.glm import Glm
from glmstats.models.model import PredictOptions
from glmstats.models.other_packages import naming_counterparts
from glmstats.models.plan import FamilyOptions, Plan
from glmstats.models.rows.folds import for_resampling
from glmstats.models.rows.missing import Impute
from glmstats.models.rows.reading import is_streamed, read_either
from glmstats.models.rows.sample import Sample
from glmstats.models.rows.terms import Terms
from glmstats.prediction.penalty_paths import Curve, PenaltySearch, Score

#: The most strengths on a path.
_MOST_STEPS = 1000
_REMOVES_ALL = Penalty(1e12, 1.0)


@dataclass(frozen=True, repr=False)
class CrossValidation(Shown):
    """A penalty path with its cross-validated scores. ``best`` is the fit at the chosen strength.

    It works wherever that fit does.
    """

    best: Fit
    search: PenaltySearch
    scores: Curve

    @property
    def alpha(self) -> float:
        """The strength that was chosen."""
        return self.best.alpha

    @property
    def alpha_best(self) -> float:
        """The strength with the best mean score."""
        return float(self.scores.alphas[self.scores.best])

    @property
    def alpha_1se(self) -> float:
        """The strongest penalty whose score is within one standard error of the best."""
        return float(self.scores.alphas[self.scores.within_one])

    @property
    def path(self) -> pd.DataFrame:
        """The coefficients on all rows, with a row for each strength."""
        names = self.best.terms.structure.names
        return pd.DataFrame(
            self.scores.coefficients.copy(), pd.Index(self.scores.alphas, name="alpha"), names.view()
        )

    @property
    def curve(self) -> Table:
        """The mean score at each strength, and how many penalised coefficients are not zero."""
        curve = self.scores
        columns = {
            "estimate": curve.scores,
            "std_error": curve.errors,
            "nonzero": np.count_nonzero(curve.standardised, axis=1),
        }
        return Table.of(
            pd.DataFrame(columns, pd.Index(curve.alphas, name="alpha")),
            f"Cross-validated {self.search.score.label}",
            layout=Layout(label_digits=4),
        )

    @property
    def notes(self) -> tuple[str, ...]:
        curve = self.scores
        search = self.search
        notes = [
            "The best score is a little too good, since it was chosen for being best. validate "
            "allows for that."
        ]
        if curve.best == len(curve.alphas) - 1 and curve.best > 0:
            notes.append(
                "The weakest penalty scored best, so these rows may need none. Try smaller alphas, or an "
                "ordinary fit."
            )
        if search.score.name not in ("deviance", "brier", "mse") and self.best.family.is_binomial:
            notes.append(
                f"The {search.score.label} does not reward true probabilities. Audit the outputs before "
                f"you read them as such."
            )
        return tuple(notes)

    def choice_cells(self) -> Cells:
        curve = self.scores
        chosen = self.search.rule == "1se"
        rows = [
            [
                f"{name} (chosen)" if is_chosen else name,
                f"{curve.alphas[place]:.4g}",
                text.number(curve.scores[place], 4),
                text.number(curve.errors[place], 2),
                f"{np.count_nonzero(curve.standardised[place]):,}",
            ]
            for name, place, is_chosen in (
                ("Best score", curve.best, not chosen),
                ("Within one error", curve.within_one, chosen),
            )
        ]
        return Cells(
            ["", "alpha", self.search.score.label, "std error", "nonzero"],
            rows,
            [False, True, True, True, True],
        )

    def summary(self, level: float = 0.95) -> Display:
        title = (
            f"{self.search.folds}-fold cross-validation of "
            f"{text.counted(len(self.scores.alphas), 'strength')} (seed {self.search.seed})"
        )
        return Display(title, self.choice_cells(), *self.notes, *self.best.summary(level).parts)

    @property
    def params(self) -> pd.Series:
        return self.best.params

    def predict(self, data: Predictors | None = None, **options: Unpack[PredictOptions]) -> pd.Series:
        """Predict with ``best``."""
        return self.best.predict(data, **options)

    def save(self, path: Location) -> None:
        """Save ``best``."""
        self.best.save(path)

    if not TYPE_CHECKING:  # so that a type checker still catches a misspelt attribute

        def __getattr__(self, name: str) -> Any:
            if name == "best" or name.startswith("_"):
                raise AttributeError(name)
            return getattr(self.best, name)


def _strengths(alphas: int | Iterable[float]) -> tuple[float, ...] | int:
    given = list(alphas) if isinstance(alphas, Iterable) else alphas
    steps = len(given) if isinstance(given, list) else given
    if not isinstance(steps, Integral) or not 1 <= steps <= _MOST_STEPS:
        raise InputError(
            f"alphas must be a list of strengths, or a number of steps from 1 to {_MOST_STEPS:,}."
        )
    if not isinstance(given, list):
        return int(steps)
    for alpha in given:
        check_positive("Each of alphas", alpha)
    return tuple(floats(given).tolist())


@naming_counterparts
@serial_blas()
def glm_cv(
    formula: str | Predictors,
    data: Data | Values,
    *,
    family: str,
    l1_ratio: float = 1.0,
    alphas: int | Iterable[float] | None = None,
    folds: int | ByRow = 5,
    score: str = "deviance",
    threshold: float = 0.5,
    rule: str = "best",
    seed: int = 0,
    intercept: bool = True,
    **options: Unpack[FamilyOptions],
) -> CrossValidation:
    """Choose the strength of an elastic net by k-fold cross-validation, and fit all rows with it.

    Each fold standardises, and applies any ``sampling``, on its own training rows. The scores come from
    untouched rows at the real base rate. Folds keep ``groups`` whole, and otherwise share out the
    individuals.

    Parameters
    ----------
    formula, data
        A formula and a frame; or a matrix and its outcome, with ``intercept`` as in ``glm_arrays``.
    l1_ratio
        1 for the lasso, 0 for ridge, or a share between.
    alphas
        The strengths to try, or how many: by default 50, from the one that removes every predictor.
    folds
        How many; or each row's fold, as a column's name or an array.
    score, threshold
        deviance, mse or mae; or, for a binomial model, brier, auc, or the accuracy, recall, precision or
        f1 of flagging at the ``threshold``.
    rule
        ``"best"``, or ``"1se"`` for the strongest penalty within one standard error of the best.
    options
        Those of ``glm``.

    References
    ----------
    Friedman, Hastie and Tibshirani (2010), Journal of Statistical Software 33(1).

    Examples
    --------
    >>> import glmstats as gs
    >>> found = gs.glm_cv("vote ~ age + income + party", gs.datasets.election(), family="binomial")
    >>> found.path.shape, found.alpha_1se > found.alpha
    ((50, 5), True)
    """
    check_names(options, FamilyOptions.__optional_keys__)
    request = Request.of_glm({**options, "family": family, "alpha": 1.0, "l1_ratio": l1_ratio})
    by_row = request.by_row
    plan = request.plan
    has_labels = isinstance(folds, str) or np.ndim(folds) > 0  # type: ignore[arg-type]
    if not has_labels:
        check_positive("folds", folds, whole=True)
        folds = int(cast(float, folds))
    if has_labels and by_row["groups"] is not None:
        raise InputError("Give each row's fold, or groups to keep whole, not both.")
    check_choice("rule", rule, ("best", "1se"))
    check_seed(seed)
    scorer = Score(score, threshold)
    strengths = _strengths(50 if alphas is None else alphas)
    if is_streamed(data):
        raise InputError(
            "Cross-validation needs its rows in memory. Use a sample of them, or a smaller file."
        )
    given = read_either(
        formula, data, {**by_row, "groups": folds} if has_labels else by_row, intercept, is_wide=True
    )
    check_built(given.formula, plan, *([Feature.IMPUTATION] if isinstance(request.missing, Impute) else []))
    terms, sample = prepared(given, request)
    likelihood = cast("Glm", request.likelihood(terms))
    scorer.check(likelihood.family)
    searched = for_resampling(sample, likelihood.family)
    if has_labels:  # they are no clusters
        folds = len(sample.cluster_labels)
        terms = replace(
            terms,
            row_options={name: column for name, column in terms.row_options.items() if name != "groups"},
        )
        sample = replace(sample, clusters=None)
    search = PenaltySearch(
        l1_ratio=float(l1_ratio), alphas=strengths, folds=cast(int, folds), score=scorer, rule=rule, seed=seed
    )
    with naming_extreme_columns(terms):
        return _run(
            search,
            terms=terms,
            sample=sample,
            searched=searched,
            likelihood=likelihood,
            plan=replace(plan, tuning=search),
        )


def _run(
    search: PenaltySearch, terms: Terms, sample: Sample, searched: Sample, likelihood: Glm, plan: Plan
) -> CrossValidation:
    def fit_with(penalty: Penalty) -> Fit:
        return estimate(terms, sample, likelihood, replace(plan, solver=Solver(penalty=penalty)))

    def choose(family: Family) -> CrossValidation:
        curve = search.run(searched, family, plan, terms.structure.has_intercept)
        return CrossValidation(fit_with(search.penalty(curve)), search, curve)

    if not likelihood.estimates_theta:
        return choose(likelihood.family)
    # Deviances compare only at one theta, so it is held: first at the null model's, then at the chosen one's.
    return choose(choose(fit_with(_REMOVES_ALL).family).best.family)
