"""Penalty paths on all rows and on each fold, and the scores that choose among their strengths."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from glmstats.core.arrays import Matrix, Vector, count, floats, mean
from glmstats.core.errors import InputError, check_choice, check_share
from glmstats.core.progress import with_progress
from glmstats.engine.families.base import Family
from glmstats.engine.penalised.elastic_net import ROUGH, Path, Penalty
from glmstats.engine.penalised.losses import CopiedLoss, LeastSquaresSums, Loss, SquaresLoss, centred, loss_of
from glmstats.engine.problem import fastest_form
from glmstats.engine.threads import in_parallel
from glmstats.models.estimation import as_drawn, estimate
from glmstats.models.fit import Fit
from glmstats.models.kinds.base import Likelihood, Solver
from glmstats.models.kinds.glm import Glm, problem_of
from glmstats.models.plan import Plan
from glmstats.models.rows import folds as splits
from glmstats.models.rows.sample import Sample
from glmstats.models.rows.terms import Terms
from glmstats.prediction.scored import Scored

#: The weakest penalty on a path, as a share of the one that removes every term: with more rows than columns,
#: and without.
_TALL_END = 1e-4
_WIDE_END = 1e-2
#: With fewer columns, a path is mostly Python's own work, which threads cannot share.
_THREADED_FROM = 300
_LOSSES = ("deviance", "mse", "mae", "brier")
_AT_CUTOFF = ("accuracy", "recall", "precision", "f1")
_BINARY = ("brier", "auc", *_AT_CUTOFF)


class Curve(NamedTuple):
    """By falling strength: the mean score over the folds, its error, and the coefficients on all rows."""

    alphas: Vector
    scores: Vector
    errors: Vector
    coefficients: Matrix
    standardised: Matrix
    #: The places of the best score, and of the strongest penalty within one error of it.
    best: int
    within_one: int


@dataclass(frozen=True)
class PenaltySearch:
    """The settings of a cross-validation. ``alphas`` is the strengths, or how many of them."""

    l1_ratio: float
    alphas: tuple[float, ...] | int
    folds: int
    score: Score
    rule: str
    seed: int

    @property
    def is_constrained(self) -> bool:
        return False

    def penalty(self, curve: Curve) -> Penalty:
        return Penalty(
            float(curve.alphas[curve.best if self.rule == "best" else curve.within_one]), self.l1_ratio
        )

    def refit(self, terms: Terms, sample: Sample, likelihood: Likelihood, plan: Plan) -> Fit:
        assert likelihood.glm_family is not None
        curve = self.run(sample, likelihood.glm_family, plan, terms.structure.has_intercept, with_path=False)
        plan = replace(plan, solver=Solver(penalty=self.penalty(curve)))
        return estimate(terms, sample, likelihood, plan, with_errors=False)

    def unshrunk(self, fit: Fit) -> Fit:
        """A penalty was asked for, so the effects keep it, and have no limits."""
        return fit

    def _strengths(self, path: Path, is_tall: bool) -> Vector:
        if not isinstance(self.alphas, int):
            return floats(sorted(set(self.alphas), reverse=True))
        if np.isinf(path.steepest):
            raise InputError(
                "Under this link no penalty removes every predictor of a model with no intercept, so the "
                "path has no start. Keep the intercept, or list the alphas to try."
            )
        if not path.steepest > 0:
            raise InputError(
                "No predictor varies together with the outcome, so there is no penalty to choose."
            )
        return floats(
            np.geomspace(path.alpha_max, path.steepest * (_TALL_END if is_tall else _WIDE_END), self.alphas)
        )

    def run(
        self, sample: Sample, family: Family, plan: Plan, has_intercept: bool, with_path: bool = True
    ) -> Curve:
        """``sample`` is from ``folds.for_resampling``."""
        design = sample.design
        with np.errstate(all="ignore"):
            basis = centred(design, sample.weights, has_intercept)
            folds = _Folds(sample.on(fastest_form(basis.apply(design))), family, plan, has_intercept)
            folds.deal(list(splits.held_out(sample, self.folds, self.seed, family.support[0] == 0)))
            whole = Path(folds.whole(), self.l1_ratio, ROUGH)
            alphas = self._strengths(whole, design.size > design.width)
            paths = folds.paths(whole, alphas, self.l1_ratio, with_path)
            standardised = next(paths)
            by_fold = list(with_progress(folds.scores(paths, self.score), "Folds", self.folds))
        coefficients = basis.expand(
            floats([whole.loss.scaling.original(each) for each in standardised]).reshape(-1, design.width).T
        ).T
        scores, errors = _pooled(
            floats([each for each, _ in by_fold]), floats([size for _, size in by_fold]), self.score
        )
        best = int((self.score.sign * scores).argmin())
        within_one = int((self.score.sign * (scores - scores[best]) <= errors[best]).argmax())
        return Curve(
            alphas=alphas,
            scores=scores,
            errors=errors,
            coefficients=coefficients,
            standardised=standardised * whole.loss.is_penalised,
            best=best,
            within_one=min(within_one, best),
        )


def _pooled(scores: Matrix, sizes: Vector, score: Score) -> tuple[Vector, Vector]:
    known = ~np.isnan(scores).any(axis=1)
    if known.sum() < 2:
        raise InputError(
            f"Fewer than two folds have a {score.label}, because they lack a class. Use fewer folds or "
            f"another score."
        )
    with np.errstate(all="ignore"):
        means = np.average(scores[known], axis=0, weights=sizes[known])
        return means, np.sqrt(
            np.average((scores[known] - means) ** 2, axis=0, weights=sizes[known]) / (known.sum() - 1)
        )


class _Folds:
    """Each fold's training loss, which standardises by its own rows, and its held-out rows."""

    def __init__(self, sample: Sample, family: Family, plan: Plan, has_intercept: bool) -> None:
        self.sample = sample
        self.design = sample.design
        self.family = family
        self.plan = plan
        self.has_intercept = has_intercept
        self.held: list[Vector] = []
        self.sums: list[LeastSquaresSums] = []
        self.level = SquaresLoss.level(problem_of(sample, family), has_intercept)

    def deal(self, held: list[Vector]) -> None:
        """For least squares, each fold's sums are taken once, and serve every other fold's training."""
        self.held = [each for each in held if each.any()]
        if SquaresLoss.suits(problem_of(self.sample, self.family)):
            problems = (problem_of(self.sample.repeated(each), self.family) for each in self.held)
            self.sums = [LeastSquaresSums.of(problem, self.level) for problem in problems]

    def _loss(self, sample: Sample, plan: Plan) -> Loss:
        return loss_of(problem_of(as_drawn(sample, Glm(self.family), plan), self.family), self.has_intercept)

    def _from_sums(self, but: int | None) -> Loss:
        return SquaresLoss(
            LeastSquaresSums.total([each for fold, each in enumerate(self.sums) if fold != but]),
            self.level,
            self.has_intercept,
        )

    def whole(self) -> Loss:
        return self._from_sums(None) if self.sums else self._loss(self.sample, self.plan)

    def _training(self, fold: int) -> Loss:
        """Sampling touches only the training rows."""
        if self.sums:
            return self._from_sums(fold)
        plan = self.plan
        sampling = self.plan.sampling
        sample = self.sample.repeated(self.sample.or_ones(self.sample.frequencies) - self.held[fold])
        if self.family.support[0] == 0 and (
            not sample.y.any() or (self.family.is_binomial and sample.y.min() == 1)
        ):
            raise InputError(
                "A fold has only one outcome to train on. The events are too few to cross-validate."
            )
        return self._loss(sample, replace(plan, sampling=sampling and sampling.reseeded(fold)))

    def paths(self, whole: Path, alphas: Vector, l1_ratio: float, with_whole: bool) -> Iterator[Matrix]:
        """The standardised coefficients on all rows, and then each fold's own, a row for each strength."""

        def follow(fold: int) -> Matrix:
            with np.errstate(all="ignore"):
                if fold < 0:
                    return floats(list(whole.along(alphas if with_whole else ()))).reshape(
                        -1, self.design.width
                    )
                loss = self._training(fold)
                values = floats(
                    [loss.scaling.original(each) for each in Path(loss, l1_ratio, ROUGH).along(alphas)]
                )
            return values - loss.start if self.sums else values

        # A long design keeps every thread busy within a fold. A wide one needs a fold for each thread.
        if isinstance(whole.loss, CopiedLoss) and self.design.width >= _THREADED_FROM:
            return in_parallel(follow, range(-1, len(self.held)))
        return map(follow, range(-1, len(self.held)))

    def scores(self, paths: Iterator[Matrix], score: Score) -> Iterator[tuple[Vector, float]]:
        """Each fold's scores along its path, and its size."""
        sampling = self.plan.sampling
        population = self.sample if sampling is None else sampling.population(self.sample)
        for fold, (held, betas) in enumerate(zip(self.held, paths, strict=True)):
            if self.sums and score.name in ("deviance", "mse"):
                yield self.sums[fold].mean_squares(betas), self.sums[fold].size
                continue
            tested = population.repeated(held)
            etas = (
                tested.design.times_each(betas)
                + (0 if tested.offset is None else tested.offset)
                + (self.level if self.sums else 0)
            )
            scored = (
                Scored(sample=tested, eta=eta, family=self.family, outcome="", is_held_out=True)
                for eta in etas
            )
            yield floats([score.of(each) for each in scored]), count(tested.y, tested.weights)


@dataclass(frozen=True)
class Score:
    name: str
    threshold: float = 0.5

    def check(self, family: Family) -> None:
        check_choice("score", self.name, dict.fromkeys((*_LOSSES, *_BINARY)))
        check_share("threshold", self.threshold)
        if self.name in _BINARY and not family.is_binomial:
            raise InputError(f"The score {self.name} is for a binomial model. Use deviance, mse or mae.")

    @property
    def sign(self) -> int:
        """1 if lower is better, and -1 if higher is."""
        return 1 if self.name in _LOSSES else -1

    @property
    def label(self) -> str:
        names = {
            "deviance": "mean deviance",
            "auc": "AUC",
            "f1": "F1",
            "brier": "Brier score",
            "mse": "mean squared error",
            "mae": "mean absolute error",
        }
        name = names.get(self.name, self.name)
        return f"{name} at {self.threshold:g}" if self.name in _AT_CUTOFF else name

    def of(self, scored: Scored) -> float:
        """The score of some held-out rows. It is NaN if they lack the class that it needs."""
        if self.name == "deviance":
            return np.inf if np.isnan(deviance := scored.mean_deviance) else deviance
        if self.name in ("mse", "mae"):
            return mean(np.abs(scored.y - scored.means) ** (2 if self.name == "mse" else 1), scored.weights)
        if self.name not in _AT_CUTOFF:
            return float(getattr(scored.ranked, self.name))
        value = float(getattr(scored.ranked.confusion(np.array([self.threshold])), self.name)[0])
        return 0.0 if self.name == "precision" and np.isnan(value) else value
