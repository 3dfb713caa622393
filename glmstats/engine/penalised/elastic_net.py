"""The elastic net, on any loss: warm-started paths by proximal Newton steps on screened columns.

Coordinate descent on a quadratic with an L1 penalty: the step of a penalised fit.
Sweeps bring coefficients into the active set. Once the signs are known the rest is a linear system, and
solving it replaces the hundreds of sweeps that correlated columns would need.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
lazy from scipy.optimize import Bounds, minimize

from glmstats.core.arrays import Indices, Mask, Matrix, Vector, count, floats
from glmstats.core.errors import ConvergenceError
from glmstats.engine.basis import Basis
from glmstats.engine.cholesky import Cholesky
from glmstats.engine.driver import Solution
from glmstats.engine.penalised.losses import Loss, centred, loss_of
from glmstats.engine.problem import Problem, compacted

#: A fit ends when a step predicts a decrease below this share of the null loss. The step is still taken,
#: so this leaves about eight digits in the coefficients.
EXACT = 1e-17
#: The same for cross-validation. It leaves about five digits.
ROUGH = 1e-8
#: The same for a stronger penalty that only gives a start.
_WARM_START = 1e-4
#: Up to this many columns, screening saves nothing.
_ALL_UP_TO = 150
#: Beyond this many candidates a Hessian costs more than the gradient passes that can replace it.
_MOST_CANDIDATES = 1500
#: An old Hessian is kept while each step's predicted decrease is below this share of the one before.
_REUSE_BELOW = 0.02
_MOST_STEPS = 300
#: Ridge has no strength that zeroes a coefficient, so its path starts where this little lasso would.
_LEAST_L1_RATIO = 1e-3
#: A perfect fit's loss counts as this, so that it can serve as a unit.
_LEAST_LOSS = 1e-300
#: A strength within this share of the one that gives the null model is that one, but for rounding.
_SAME_STRENGTH = 1e-12
#: A step is rounding below this share of the largest coefficient, which counts as at least the second.
_STEP_NOISE = 1e-14
_LEAST_COEFFICIENT = 1e-2
#: A decrease below this share of the objective is too small to measure, so the step is trusted.
_VALUE_NOISE = 1e-11
#: A step must achieve this share of its predicted decrease.
_SUFFICIENT_DECREASE = 0.01
_MOST_HALVINGS = 50
#: The candidates include this many columns beyond one and a half times the active ones.
_SPARE_CANDIDATES = 50
#: A quadratic loss takes more, because its Hessian is computed again only when the candidates change.
_SPARE_IF_QUADRATIC = 150
#: L-BFGS-B needs finite values, so an impossible point gets this multiple of the starting loss.
_IMPOSSIBLE_LOSS = 1e6
#: An entry of the gradient below this share of the largest is rounding.
_ZERO_GRADIENT = 1e-11
#: A pivot this small means dependent columns, which more columns than rows always bring.
_DEPENDENT = 1e-11
#: Added to a diagonal, so that a column of zeros still has a positive pivot.
_LEAST_DIAGONAL = 1e-300
_MOST_ROUNDS = 500


@dataclass(frozen=True)
class Penalty:
    """alpha (l1_ratio |b|_1 + (1 - l1_ratio) |b|^2 / 2), on standardised columns."""

    alpha: float
    l1_ratio: float

    @property
    def name(self) -> str:
        return {0.0: "a ridge", 1.0: "a lasso"}.get(self.l1_ratio, "an elastic net")

    def of(self, beta: Vector) -> float:
        return self.alpha * float(self.l1_ratio * np.abs(beta).sum() + (1 - self.l1_ratio) * beta @ beta / 2)


class Path:
    """Solves for one penalty after another, each from the last. Coefficients are standardised."""

    def __init__(self, loss: Loss, l1_ratio: float, tolerance: float = EXACT) -> None:
        self.loss = loss
        self.l1_ratio = l1_ratio
        self.beta = loss.start
        self.value, self.gradient = loss.at(self.beta)
        self.negligible = tolerance * max(self.value, _LEAST_LOSS)
        self.history: list[float] = []
        self._usable = loss.is_free | loss.is_penalised
        self._columns: Indices = np.zeros(0, dtype=np.intp)
        self._hessian = np.zeros((0, 0))
        self._l1 = self._l2 = np.zeros_like(self.beta)
        if not np.isfinite(self.value):
            raise ConvergenceError("The penalised fit has no start with possible means. Keep the intercept.")
        if self.beta[loss.is_penalised].any():  # no strength gives the null model, whose means are impossible
            self.steepest = self.alpha_max = np.inf
            return
        self.null = self._descend(only=np.flatnonzero(loss.is_free))
        self.negligible = tolerance * max(self.value, _LEAST_LOSS)
        self._move_to(self.null)
        #: The largest |gradient| of a penalised coefficient at the null model.
        self.steepest = float(np.abs(self.gradient[loss.is_penalised]).max(initial=0))
        #: The least strength at which every penalised coefficient is zero.
        self.alpha_max = self.steepest / max(l1_ratio, _LEAST_L1_RATIO)

    def along(self, alphas: Iterable[float]) -> Iterator[Vector]:
        """The coefficients for each strength. Falling strengths are fastest."""
        solved: list[tuple[float, Vector]] = []
        for alpha in alphas:
            strength = alpha * self.loss.is_penalised
            self._l1 = strength * self.l1_ratio
            self._l2 = strength * (1 - self.l1_ratio)
            self.history = []
            guess = None
            if len(solved) == 2 and self.l1_ratio > 0:  # a lasso's path is nearly straight in alpha
                (older_alpha, older_beta), (last_alpha, last_beta) = solved
                change = (last_beta - older_beta) * (alpha - last_alpha) / (last_alpha - older_alpha)
                guess = last_beta + change
                guess[guess * last_beta <= 0] = 0
            is_null = alpha * self.l1_ratio >= self.steepest * (1 - _SAME_STRENGTH)
            beta = self.null if is_null else self._descend(guess=guess)
            solved = [*solved[-1:], (alpha, beta)]
            yield beta

    def _penalty(self, beta: Vector) -> float:
        return float(self._l1 @ np.abs(beta) + self._l2 @ beta**2 / 2)

    def _move_to(self, beta: Vector) -> None:
        self.beta = beta
        self.value, self.gradient = self.loss.at(beta)

    def _candidates(self) -> Indices | None:
        """The columns to work on, or None while the present ones hold all that could be non-zero."""
        usable = self._usable
        violation = np.abs(self.gradient) - self._l1
        needed = usable & ((self.beta != 0) | (violation > 0) | (self._l1 == 0))
        needed[self._columns] = False
        if not needed.any():
            return None
        # The nearest of the others come too, as in the strong rule, so that the set lasts a while.
        violation[(self.beta != 0) | (self._l1 == 0)] = np.inf
        active = int((usable & np.isinf(violation)).sum())
        spare = _SPARE_IF_QUADRATIC if self.loss.is_quadratic else _SPARE_CANDIDATES
        wanted = min(max(_ALL_UP_TO, active + active // 2 + spare), int(usable.sum()))
        return np.sort(np.argsort(np.where(usable, -violation, np.inf), kind="stable")[:wanted])

    def _descend(self, *, only: Indices | None = None, guess: Vector | None = None) -> Vector:
        """The optimum by proximal Newton steps, on the screened columns or on ``only`` those given."""
        needs_hessian = only is not None
        previous_decrease = np.inf
        self._columns = self._columns if only is None else only
        for _ in range(_MOST_STEPS):
            self.history.append(self.value + self._penalty(self.beta))
            candidates = self._candidates() if only is None else None
            if candidates is not None:
                self._columns = candidates
                needs_hessian = True
            if len(self._columns) > _MOST_CANDIDATES:
                return self._without_hessian()
            if needs_hessian:
                self._hessian = self.loss.hessian(self.beta, self._columns)
            columns = self._columns
            target = self.beta.copy()
            target[columns] = lasso_step(
                self._hessian,
                self.gradient[columns],
                self.beta[columns],
                l1=self._l1[columns],
                l2=self._l2[columns],
                guess=None if guess is None else guess[columns],
            )
            guess = None
            step = (target - self.beta)[columns]
            predicted_decrease = float(step @ self._hessian @ step + self._l2[columns] @ step**2) / 2
            noise = _STEP_NOISE * np.abs(target).max(initial=_LEAST_COEFFICIENT)
            is_negligible = predicted_decrease <= self.negligible or np.abs(step).max(initial=0) <= noise
            if is_negligible and (candidates is None or self._candidates() is None):
                return target
            if self.loss.is_quadratic:
                self._move_to(target)
                if only is not None or self._candidates() is None:
                    return target
                needs_hessian = False
                continue
            if not self._line_search(target, predicted_decrease):
                if needs_hessian:
                    break
                needs_hessian = True
                continue
            needs_hessian = (
                self.loss.is_cheap(len(columns)) or predicted_decrease > _REUSE_BELOW * previous_decrease
            )
            previous_decrease = predicted_decrease
        raise ConvergenceError(
            "The penalised fit did not converge. Try a larger alpha, or a link that cannot leave the "
            "outcome's range, such as log or logit."
        )

    def _line_search(self, target: Vector, predicted_decrease: float) -> bool:
        """Halve the step to ``target`` until the objective falls enough, and say whether it did.

        The change of gradient over the step updates an expensive Hessian, by BFGS.
        """
        start = self.beta
        gradient = self.gradient
        start_value = self.value + self._penalty(self.beta)
        for halvings in range(_MOST_HALVINGS):
            self._move_to(start + (target - start) / 2**halvings if halvings else target)
            decrease = start_value - self.value - self._penalty(self.beta)
            is_rounding = predicted_decrease < _VALUE_NOISE * abs(start_value) and np.isfinite(decrease)
            if decrease >= _SUFFICIENT_DECREASE * predicted_decrease / 2**halvings or is_rounding:
                break
        else:
            self._move_to(start)
            return False
        step = (self.beta - start)[self._columns]
        change = (self.gradient - gradient)[self._columns]
        if not (self.loss.is_cheap(len(step)) or is_rounding) and step @ change > 0:
            predicted_change = self._hessian @ step
            pair = np.array([change, predicted_change])
            self._hessian += pair.T @ (pair / [[step @ change], [-(step @ predicted_change)]])
        return True

    def _without_hessian(self) -> Vector:
        """The optimum by L-BFGS-B, for very many candidates.

        A coefficient with an L1 penalty is ``split`` as b = u - v with u, v >= 0, so that the penalty on
        u + v is smooth. The unknowns are u, or b itself, for each usable column, and then each v.
        """
        usable = np.flatnonzero(self._usable)
        split = usable[self._l1[usable] > 0]
        unit = max(self.value, _LEAST_LOSS)

        def coefficients(unknowns: Vector) -> Vector:
            beta = floats(np.bincount(usable, unknowns[: len(usable)], len(self.beta)))
            beta[split] -= unknowns[len(usable) :]
            return beta

        l1 = np.append(self._l1[usable], self._l1[split])

        def objective(unknowns: Vector) -> tuple[float, Vector]:
            self._move_to(coefficients(unknowns))
            gradient = self.gradient + self._l2 * self.beta
            value = self.value + float(l1 @ unknowns + self._l2 @ self.beta**2 / 2)
            if not np.isfinite(value):
                return _IMPOSSIBLE_LOSS, np.zeros_like(unknowns)
            return value / unit, (np.append(gradient[usable], -gradient[split]) + l1) / unit

        lower_bounds = np.where(l1 > 0, 0, -np.inf)
        start = np.maximum(np.append(self.beta[usable], -self.beta[split]), lower_bounds)
        options = {"ftol": self.negligible / unit / 100, "gtol": 0, "maxiter": 20_000, "maxfun": 40_000}
        result = minimize(
            objective, start, jac=True, method="L-BFGS-B", bounds=Bounds(lower_bounds), options=options
        )
        if result.status == 1:
            raise ConvergenceError("The penalised fit did not converge. Try a larger alpha.")
        self._move_to(coefficients(result.x))
        self._columns = np.zeros(0, dtype=np.intp)
        self.history.append(self.value + self._penalty(self.beta))
        return self.beta


def solve_path_to(loss: Loss, penalty: Penalty) -> tuple[Vector, list[float]]:
    """One penalty's coefficients, and the objective on the way. A few stronger ones give the start."""
    path = Path(loss, penalty.l1_ratio)
    exact = path.negligible
    history = [path.value]
    if penalty.l1_ratio > 0 and len(loss.start) > _ALL_UP_TO and np.isfinite(path.alpha_max):
        path.negligible = exact / EXACT * _WARM_START
        halvings = np.arange(1, max(np.log2(max(path.alpha_max / penalty.alpha, 1)), 1))
        list(path.along(path.alpha_max / 2**halvings))
    path.negligible = exact
    (beta,) = path.along([penalty.alpha])
    return beta, history + path.history[1:]


def solve_penalised(problem: Problem, penalty: Penalty, has_intercept: bool) -> Solution:
    """The elastic net's optimum. Its basis keeps the columns whose coefficient is not zero."""
    with np.errstate(all="ignore"):
        basis = centred(problem.design, problem.weights, has_intercept)
        working = compacted(problem.on(basis.apply(problem.design)))
        loss = loss_of(working, has_intercept)
        standardised, history = solve_path_to(loss, penalty)
        beta = loss.scaling.original(standardised)
        eta = working.predictor(beta)
        deviance = problem.deviance(eta)
    kept = np.flatnonzero((beta != 0) | loss.is_free)
    replaced = {column: combination for column, combination in basis.replaced.items() if beta[column]}
    basis = Basis(basis.width, kept, replaced)
    size = 2 * count(problem.y, problem.weights)
    final = deviance / size + penalty.of(standardised[loss.is_penalised])
    deviances = tuple(size * each for each in (*history, final))
    return Solution(basis=basis, beta=beta[kept], eta=eta, deviance=deviance, history=deviances)


def lasso_step(
    hessian: Matrix, gradient: Vector, start: Vector, *, l1: Vector, l2: Vector, guess: Vector | None = None
) -> Vector:
    """The b that minimises gradient @ d + d @ hessian @ d / 2 + l1 @ |b| + l2 @ b**2 / 2, with d = b - start.

    A ``guess`` is taken as nearly right, so the coefficients that it lacks enter before the first solve.
    """
    beta = (start if guess is None else guess).copy()
    is_free = l1 == 0
    smooth_gradient = gradient + l2 * beta
    tolerance = _ZERO_GRADIENT * max(float(np.abs(gradient).max(initial=0)), float(l1.max(initial=0)))
    if guess is not None:
        smooth_gradient += hessian @ (beta - start)
        _sweep(hessian, smooth_gradient, beta, l1=l1, l2=l2, tolerance=tolerance)
    for _ in range(_MOST_ROUNDS):
        # The active coefficients are solved first, so that the sweep admits only those that are needed.
        active = np.flatnonzero((beta != 0) | is_free)
        active_gradient = smooth_gradient[active] + l1[active] * np.sign(beta[active])
        if np.abs(active_gradient).max(initial=0) > tolerance:
            active_hessian = hessian.take(active, 0).take(active, 1)
            active_hessian.flat[:: len(active) + 1] += l2[active]
            beta[active] = _minimise_with_signs(
                active_hessian, active_gradient, beta[active], is_free[active]
            )
            smooth_gradient = gradient + hessian @ (beta - start) + l2 * beta
        if not _sweep(hessian, smooth_gradient, beta, l1=l1, l2=l2, tolerance=tolerance):
            break
    return beta


def _sweep(
    hessian: Matrix, gradient: Vector, beta: Vector, *, l1: Vector, l2: Vector, tolerance: float
) -> bool:
    """Soft-threshold each zero coefficient whose |gradient| exceeds l1, and say whether there was any.

    ``gradient`` is that of the objective without its L1 term. It and ``beta`` are updated in place.
    """
    violation = np.abs(gradient) - l1
    entering = ((violation > tolerance) & (beta == 0) & (l1 > 0)).nonzero()[0]
    if len(entering) == 0:
        return False
    # Only their part of the gradient is needed on the way. Short arrays keep the interpreter lock, too.
    entering = entering[np.argsort(-violation[entering])]
    rows = hessian[entering]
    entering_gradient = gradient[entering]
    values = np.zeros(len(entering))
    block = rows[:, entering]
    diagonal = (block.diagonal() + l2[entering]).tolist()
    for place, (threshold, second_derivative) in enumerate(zip(l1[entering].tolist(), diagonal, strict=True)):
        if (excess := abs(entering_gradient[place]) - threshold) > 0 and second_derivative > 0:
            value = (-excess if entering_gradient[place] > 0 else excess) / second_derivative
            values[place] = value
            entering_gradient += value * block[place]
    beta[entering] = values
    gradient += values @ rows
    gradient[entering] += values * l2[entering]
    return True


def _minimise_with_signs(hessian: Matrix, gradient: Vector, beta: Vector, is_free: Mask) -> Vector:
    """Minimise the quadratic with this Hessian and gradient at ``beta``, with no penalised sign changing.

    A coefficient that reaches zero on the way stays there. One factorisation serves throughout: with those
    coefficients fixed, the inverse Hessian is inverse(hessian) - constraints.T @ constraints.
    """
    factor = Cholesky.unlocked(hessian)
    if factor is None or factor.smallest_pivot < _DEPENDENT:
        factor = Cholesky.of(hessian + np.diag(_DEPENDENT * hessian.diagonal() + _LEAST_DIAGONAL))
    if factor is None and (factor := Cholesky.damped(hessian)) is None:
        return beta
    target = beta - factor.solve(gradient)
    signs = np.where(is_free, 0, np.sign(beta))
    constraints = np.zeros((0, len(beta)))
    while len(crossing := np.flatnonzero(target * signs < 0)):
        step_lengths = beta[crossing] / (beta[crossing] - target[crossing])
        first = crossing[step_lengths.argmin()]
        beta = beta + step_lengths.min() * (target - beta)
        direction = factor.solve(np.eye(1, len(beta), first)[0]) - constraints[:, first] @ constraints
        if not direction[first] > 0:  # rounding has used up the constraints: the next round starts afresh
            beta[first] = 0
            return floats(beta)
        target -= target[first] / direction[first] * direction
        constraints = np.vstack([constraints, direction / np.sqrt(direction[first])])
        signs[first] = 0
        at_zero = (signs == 0) & ~is_free
        target[at_zero] = beta[at_zero] = 0
    return floats(target)
