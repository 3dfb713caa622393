"""The cone of directions d with ``rows @ d >= 0``, explored by non-negative least squares."""

import numpy as np
lazy from scipy.optimize import nnls

from glmstats.core.arrays import Indices, Mask, Matrix, Vector, floats

#: For a unit row and a unit direction, in whitened coordinates, a smaller product is zero.
_ZERO = 1e-9
#: A singular value or an entry below this share of the largest, or a smaller margin, is rounding.
_ROUNDING = 1e-13
#: Unit rows that agree to this many decimals are one face of the cone.
_DECIMALS = 13
#: This many rows for each dimension are tried first, to see cheaply whether the cone has many faces.
_TRIAL_ROWS_EACH = 10


class Cone:
    """Works on whitened unit rows, so that no result depends on the columns' scales."""

    def __init__(self, rows: Matrix) -> None:
        column_norms = _lengths(rows.T)
        # Products over many short rows are faster by column.
        rows = _unit_rows(np.divide(rows, column_norms, order="F"))
        _, singular_values, right_vectors = np.linalg.svd(np.linalg.qr(rows, mode="r"), full_matrices=False)
        rank = int((singular_values > _ROUNDING * singular_values[0]).sum())
        whiten = right_vectors[:rank].T / singular_values[:rank]
        self._unwhitened = rows
        self._column_norms = column_norms
        self._to_columns = whiten / column_norms[:, None]
        self._rows = _unit_rows((whiten.T @ rows.T).T)

    def strict_rows(self) -> Mask:
        """The rows for which some direction of the cone gives a positive product."""
        strict = np.zeros(len(self._rows), dtype=bool)
        while not strict.all():
            # A row that is already strict can outweigh any later direction, so it no longer constrains.
            rest = self._rows[~strict] if strict.any() else self._rows
            direction = _project(rest, rest.mean(axis=0))
            gained = rest @ direction > _ZERO
            if not gained.any():
                break
            strict[~strict] = gained
        return strict

    def spanning_rays(self, functionals: Matrix) -> Matrix:
        """Directions of a cone with an interior that span its whole space, of shape (columns, rays).

        For each row f of ``functionals``, every sign that f @ d takes in the cone is taken on one of them.
        """
        dimension = self._rows.shape[1]
        rows = self._rows
        if len(_distinct(self._unwhitened[: _TRIAL_ROWS_EACH * dimension])) <= dimension:
            faces = _distinct(self._unwhitened)
            if len(faces) == dimension:  # as many faces as dimensions: the edges are the whole answer
                edges = np.linalg.inv(self._unwhitened[faces])
                edges[np.abs(edges) < _ROUNDING * np.abs(edges).max(axis=0)] = 0
                return floats(edges / self._column_norms[:, None])
            rows = rows[faces]
        centre = _centre(rows)
        margins = rows @ centre
        rays = [centre]
        for axis in range(dimension):
            slopes = rows[:, axis] / margins
            for sign, steepest in ((-1.0, slopes.max()), (1.0, -slopes.min())):
                ray = centre.copy()
                ray[axis] += sign / max(1.0, float(steepest))
                rays.append(ray)
        targets = _unit_rows(functionals @ self._to_columns)
        targets = np.vstack([targets, -targets])
        is_attained = (targets @ np.transpose(rays)).max(axis=1) > _ZERO
        for index, target in enumerate(targets):
            if not is_attained[index] and (ray := _project(rows, target)).any():
                rays.append(ray)
                is_attained |= targets @ ray > _ZERO
        # A step inside keeps rounding from giving a row on a face the wrong sign.
        shortfalls = [max(0.0, -float((rows @ ray / margins).min())) for ray in rays]
        inside = np.transpose(rays) + np.outer(centre, _ZERO / 10 + 2 * np.array(shortfalls))
        return floats(self._to_columns @ inside)


def _distinct(rows: Matrix) -> Indices:
    return np.unique(np.round(rows, _DECIMALS), axis=0, return_index=True)[1]


def _lengths(rows: Matrix) -> Vector:
    return floats(np.sqrt(np.einsum("ij,ij->i", rows, rows)))


def _unit_rows(rows: Matrix) -> Matrix:
    """Scales them in place."""
    rows /= _lengths(rows)[:, None]
    return rows


def _project(rows: Matrix, target: Vector) -> Vector:
    """The unit direction of the cone that is nearest to the target, or zeros if all point away from it.

    Only the rows that a trial direction violates enter the least squares, so many rows cost little.
    """
    batch = 4 * len(target) + 20
    active = np.zeros(0, dtype=np.intp)
    direction = target
    scale = np.linalg.norm(target)
    while (length := np.linalg.norm(direction)) > _ZERO * scale + _ROUNDING:
        margins = rows @ (direction / length)
        margins[active] = 0
        violated = np.flatnonzero(margins < -_ROUNDING)
        if len(violated) == 0:
            return floats(direction / length)
        if len(violated) > batch:
            violated = violated[np.argpartition(margins[violated], batch)[:batch]]
        active = np.union1d(active, violated)
        faces = rows[active].T
        direction = target + faces @ nnls(faces, -target, maxiter=50 * faces.size + 100)[0]
    return np.zeros_like(target)


def _centre(rows: Matrix) -> Vector:
    """The unit direction with the widest margin: a projection onto the cone ``rows @ d >= t``."""
    lifted = np.vstack([rows.T, np.full(len(rows), -1.0)]).T
    lifted /= np.sqrt(2)
    direction = _project(lifted, np.eye(lifted.shape[1])[-1])[:-1]
    if not direction.any():  # thinner than the tolerance: any direction of the cone will serve
        return _project(rows, rows.mean(axis=0))
    return floats(direction / np.linalg.norm(direction))
