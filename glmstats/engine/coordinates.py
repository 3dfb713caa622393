"""Coordinate descent on a quadratic with an L1 penalty: the step of a penalised fit.

Sweeps bring coefficients into the active set. Once the signs are known the rest is a linear system, and
solving it replaces the hundreds of sweeps that correlated columns would need.
"""

import numpy as np

from glmstats.arrays import Mask, Matrix, Vector, floats
from glmstats.engine.cholesky import Cholesky

#: An entry of the gradient below this share of the largest is rounding.
_ZERO_GRADIENT = 1e-11
#: A pivot this small means dependent columns, which more columns than rows always bring.
_DEPENDENT = 1e-11
#: Added to a diagonal, so that a column of zeros still has a positive pivot.
_LEAST_DIAGONAL = 1e-300
_MOST_ROUNDS = 500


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
