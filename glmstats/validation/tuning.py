"""The call that chooses a penalty by cross-validation."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from glmstats import text
from glmstats.arrays import floats
from glmstats.engine.basis import ExtremeColumnError
from glmstats.engine.penalties import Penalty
from glmstats.engine.threads import serial_blas
from glmstats.errors import InputError, check_choice, check_positive, check_seed
from glmstats.models.estimation import Terms, estimate
from glmstats.models.fit import Fit
from glmstats.models.outcome import FamilyReader
from glmstats.models.plan import Plan
from glmstats.models.reading import read_either
from glmstats.models.sample import ROW_OPTIONS, prepare
from glmstats.storage import Location
from glmstats.tables import Cells, Display, Shown, Table
from glmstats.validation.paths import Curve, Search
from glmstats.validation.scores import Score

#: The most strengths on a path.
_MOST_STEPS = 1000


@dataclass(frozen=True, repr=False)
class CrossValidation(Shown):
    """A penalty path with its cross-validated scores. ``best`` is the fit at the chosen strength."""

    best: Fit
    search: Search
    found: Curve

    @property
    def alpha(self) -> float:
        """The strength that was chosen."""
        return self.best.alpha

    @property
    def alpha_best(self) -> float:
        """The strength with the best mean score."""
        return float(self.found.alphas[self.found.best])

    @property
    def alpha_1se(self) -> float:
        """The strongest penalty whose score is within one standard error of the best."""
        return float(self.found.alphas[self.found.within_one])

    @property
    def path(self) -> pd.DataFrame:
        """The coefficients on all rows, with a row for each strength."""
        names = self.best.encoder.structure.names
        return pd.DataFrame(
            self.found.coefficients.copy(), pd.Index(self.found.alphas, name="alpha"), names.view()
        )

    @property
    def curve(self) -> Table:
        """The mean score at each strength, and how many penalised coefficients are not zero."""
        found = self.found
        columns = {
            "estimate": found.scores,
            "std_error": found.errors,
            "nonzero": np.count_nonzero(found.standardised, axis=1),
        }
        return Table.of(
            pd.DataFrame(columns, pd.Index(found.alphas, name="alpha")),
            f"Cross-validated {self.search.score.label}",
            label_digits=4,
        )

    @property
    def notes(self) -> tuple[str, ...]:
        found, search = self.found, self.search
        notes = [
            "The best score is a little too good, since it was chosen for being best. validate "
            "allows for that."
        ]
        if found.best == len(found.alphas) - 1 and found.best > 0:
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
        found, chosen = self.found, self.search.rule == "1se"
        rows = [
            [
                name + " (chosen)" * is_chosen,
                f"{found.alphas[place]:.4g}",
                text.number(found.scores[place], 4),
                text.number(found.errors[place], 2),
                f"{np.count_nonzero(found.standardised[place]):,}",
            ]
            for name, place, is_chosen in (
                ("Best score", found.best, not chosen),
                ("Within one error", found.within_one, chosen),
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
            f"{text.counted(len(self.found.alphas), 'strength')} (seed {self.search.seed})"
        )
        return Display(title, self.choice_cells(), *self.notes, *self.best.summary(level).parts)

    def with_remarks(self, *remarks: str) -> CrossValidation:
        return replace(self, best=self.best.with_remarks(*remarks))

    def predict(self, data: Any = None, **options: Any) -> Any:
        """Predict with ``best``."""
        return self.best.predict(data, **options)

    def save(self, path: Location) -> None:
        """Save ``best``."""
        self.best.save(path)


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


@serial_blas()
def glm_cv(
    formula: Any,
    data: Any,
    *,
    family: str,
    l1_ratio: float = 1.0,
    alphas: int | Iterable[float] | None = None,
    folds: Any = 5,
    score: str = "deviance",
    threshold: float = 0.5,
    rule: str = "best",
    seed: int = 0,
    event: Any = None,
    intercept: bool = True,
    **options: Any,
) -> CrossValidation:
    """Choose the strength of an elastic net by k-fold cross-validation, and fit all rows with it.

    Each fold standardises, and applies any ``sampling``, on its own training rows. The scores come from
    untouched rows at the real base rate. Folds share out the events evenly, and keep ``groups`` whole.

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
    by_row = {option: options.pop(option, None) for option in ROW_OPTIONS}
    for option in options:
        check_choice("An option of glm_cv", option, ("link", "power", "theta", "sampling"))
    has_labels = isinstance(folds, str) or np.ndim(folds) > 0
    if has_labels and by_row["groups"] is not None:
        raise InputError("Give each row's fold, or groups to keep whole, not both.")
    by_row["groups"] = folds if has_labels else by_row["groups"]
    plan = Plan.of(by_row, family=family, alpha=1.0, l1_ratio=l1_ratio, **options)
    check_choice("rule", rule, ("best", "1se"))
    check_seed(seed)
    scorer = Score(score, threshold)
    scorer.check(plan.family)
    strengths = _strengths(50 if alphas is None else alphas)
    if Fit.is_streamed(data):
        raise InputError(
            "Cross-validation needs its rows in memory. Use a sample of them, or a smaller file."
        )
    given = read_either(formula, data, by_row, intercept, True)
    sample, outcome, evaluator = prepare(
        given.formula, given.columns, given.names, FamilyReader(plan.family, event)
    )
    terms, design = Terms.learn(given, outcome, evaluator, sample.observations(plan.family.is_binomial))
    count = int(sample.groups.max()) + 1 if has_labels and sample.groups is not None else folds
    search, has_intercept = (
        Search(float(l1_ratio), strengths, count, scorer, rule, seed),
        terms.encoder.structure.has_intercept,
    )
    if has_labels:  # they are no clusters
        terms = replace(
            terms,
            row_options={option: name for option, name in terms.row_options.items() if option != "groups"},
        )
    fitted, plan = (
        (replace(sample, groups=None), replace(plan, cov_type="nonrobust")) if has_labels else (sample, plan)
    )
    if plan.sampling is not None and sample.has_shares:
        rows, sample = sample.individuals()
        searched = design.rows(rows)
    else:
        searched = design
    try:
        # Deviances compare only at one theta, so it is held: first at the null model's, then at the
        # chosen one's.
        best = (
            estimate(terms, fitted, design, replace(plan, penalty=Penalty(1e12, 1.0)))
            if plan.estimates_theta
            else None
        )
        for _ in range(1 + plan.estimates_theta):
            found = search.run(
                sample, searched, plan if best is None else replace(plan, family=best.family), has_intercept
            )
            best = estimate(
                terms, fitted, design, replace(plan, penalty=search.penalty(found), tuning=search)
            )
    except ExtremeColumnError as error:
        raise terms.too_extreme(error) from None
    assert best is not None
    return CrossValidation(best, search, found)
