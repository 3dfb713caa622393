"""Each cluster's block of the hat matrix, diagonalised.

Let Z be a cluster's rows of the last least-squares step, and B the inverse information. Its residuals have
the covariance I - Z B Z'. Its *directions* are rows C with C'C = Z'Z and C B C' diagonal. That diagonal holds
the eigenvalues of Z B Z'. There are no more directions than rows or columns, and they are all that
bias-reduced errors need.

Sampling weights W say nothing of a row's variance, which is then 1 for the unweighted rows X. The residuals'
covariance keeps its form if Z is [X, W X], and B is the *metric* [[-B X'W W X B, B], [B, 0]]. So directions
are twice as long, and a leverage may be negative.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from glmstats.core.arrays import Indices, Matrix, Rows, SparseMatrix, Vector, floats
from glmstats.design.columns import Columns
from glmstats.design.matrix import Design
from glmstats.design.parts import Sparse
from glmstats.engine.families.classes import PairWeights
from glmstats.engine.stacks import Stack
from glmstats.models.rows.sample import RowAccount, Sample
from glmstats.models.variance.last_step import LastStep, RowMatrices

#: A direction with a smaller share of each of its cluster's squared columns is rounding, and is left out.
_NEGLIGIBLE = 1e-14
#: From this many rows, and twice the coefficients, a cluster's products are summed with no copy of its rows.
_LARGE_CLUSTER = 1000
#: Smaller clusters are diagonalised together, in batches of up to this many numbers.
_BATCH_NUMBERS = 1_000_000
#: A design this wide is mostly dummies. Few of its clusters share a batch, which then touches few columns.
_WIDE = 64
_CLUSTERS_IN_WIDE_BATCH = 16


class _Batch(NamedTuple):
    """Directions on some ``columns`` of the stack. The arrays have a first axis for the ``clusters``."""

    clusters: Indices
    columns: Indices
    leverage: Matrix
    directions: RowMatrices


@dataclass(frozen=True)
class ClusterLeverage:
    """The directions of some clusters, as functions of ``beta``, with the leverage and cluster of each."""

    directions: SparseMatrix
    leverage: Vector
    labels: pd.Index
    metric: Matrix

    @classmethod
    def of(cls, step: LastStep, wanted: pd.Index, metric: Matrix) -> ClusterLeverage:
        """For those of the ``wanted`` clusters that these rows hold."""
        assert step.sample.clusters is not None
        labels = pd.Index(step.sample.cluster_labels)
        copies = len(metric) // len(step.inverse)
        plane = None if step.plane is None else np.kron(np.eye(copies), step.plane)
        in_stack = metric if plane is None else plane @ metric @ plane.T
        pieces = [sparse.csr_array((0, len(in_stack)))]
        leverages = [np.zeros(0)]
        owners = [np.zeros(0, dtype=np.intp)]
        for batch in _batches(step, step.sample.clusters, np.flatnonzero(labels.isin(wanted)), in_stack):
            squares = batch.directions**2
            kept = (squares > _NEGLIGIBLE * squares.sum(axis=1, keepdims=True)).any(axis=2)
            compact = sparse.csr_array(batch.directions[kept])
            entries = (compact.data, batch.columns[compact.indices], compact.indptr)
            pieces.append(sparse.csr_array(entries, shape=(compact.shape[0], len(in_stack))))
            leverages.append(batch.leverage[kept])
            owners.append(batch.clusters[np.nonzero(kept)[0]])
        directions = sparse.vstack(pieces, format="csr")
        if plane is not None:
            directions = sparse.csr_array(directions @ plane)
        return cls(directions, np.concatenate(leverages), labels[np.concatenate(owners)], metric)

    @classmethod
    def merge(cls, parts: Sequence[ClusterLeverage]) -> ClusterLeverage:
        """The directions of a cluster's pieces have the products of its rows, so they stand in for those."""
        directions = sparse.vstack([part.directions for part in parts], format="csr")
        cluster_of_row, labels = parts[0].labels.append([part.labels for part in parts[1:]]).factorize()
        size = len(cluster_of_row)
        if size == 0:
            return parts[0]
        design = Design(size, (Sparse(directions),))
        sample = Sample(
            columns=Columns(range(size), {}, {}),
            y=np.zeros(size),
            account=RowAccount(size, size),
            design=design,
            clusters=cluster_of_row,
            cluster_labels=tuple(labels),
        )
        step = LastStep(
            sample=sample,
            design=design,
            stack=Stack(1, design.width),
            terms=_unit_terms,
            inverse=parts[0].metric,
        )
        return cls.of(step, labels, parts[0].metric)


def _unit_terms(block: Design, rows: Rows, with_information: bool) -> tuple[Matrix, PairWeights]:
    return np.zeros((1, block.size)), {(0, 0): np.ones(block.size)}


def _batches(step: LastStep, cluster_of_row: Indices, clusters: Indices, metric: Matrix) -> Iterator[_Batch]:
    """Small clusters in batches of about equal size, and then the large ones singly."""
    order = np.argsort(cluster_of_row, kind="stable")
    sizes = np.bincount(cluster_of_row, minlength=len(step.sample.cluster_labels))
    starts = np.cumsum(sizes) - sizes
    width = len(metric)
    predictors = step.stack.predictors
    clusters = clusters[sizes[clusters] > 0]
    clusters = clusters[np.argsort(sizes[clusters], kind="stable")]
    is_large = sizes[clusters] * predictors**2 >= max(_LARGE_CLUSTER, 2 * width)
    waiting = clusters[~is_large]
    while len(waiting):
        longest = 2 * sizes[waiting[0]]
        count = min(
            np.searchsorted(sizes[waiting], longest, "right"),
            _BATCH_NUMBERS // (longest * predictors * width),
        )
        count = max(min(count, _CLUSTERS_IN_WIDE_BATCH) if width > _WIDE else count, 1)
        batch = waiting[:count]
        waiting = waiting[count:]
        is_filled = np.arange(sizes[batch[-1]]) < sizes[batch, None]
        rows = order[(starts[batch, None] + np.arange(is_filled.shape[1]))[is_filled]]
        columns, scaled = _scaled_rows(step, rows)
        if step.sample.sampling_weights is not None:
            roots = np.sqrt(step.sample.sampling_weights[rows])[:, None, None]
            columns = np.append(columns, step.stack.size + columns)
            scaled = np.concatenate([scaled / roots, scaled * roots], axis=2)
        padded = np.zeros((*is_filled.shape, *scaled.shape[1:]))
        padded[is_filled] = scaled
        stacked = padded.reshape(len(batch), is_filled.shape[1] * predictors, len(columns))
        yield _Batch(batch, columns, *_from_rows(stacked, metric[np.ix_(columns, columns)]))
    for cluster in clusters[is_large]:
        gram = _information(step, order[starts[cluster] : starts[cluster] + sizes[cluster]])
        columns = np.flatnonzero(gram.diagonal() > 0)
        touched = np.ix_(columns, columns)
        yield _Batch(np.array([cluster]), columns, *_from_products(gram[touched][None], metric[touched]))


def _scaled_rows(step: LastStep, rows: Indices) -> tuple[Indices, RowMatrices]:
    """The columns of the stack that some rows touch; and on those each row's K rows of the last step."""
    block = step.design.rows(rows)
    stack = step.stack
    by_pair = step.terms(block, rows, True)[1]
    information = step.blocks({pair: step.repeated(by_pair[pair], rows) for pair in by_pair}, len(rows))
    if block.width > _WIDE:
        entries = block.sparse()
        touched = np.unique(entries.indices)
        x = entries[:, touched].toarray()
    else:
        touched = np.arange(block.width)
        x = block.dense()
    x = x * stack.signs[touched]
    columns, places = np.unique(stack.places[:, touched], return_inverse=True)
    if stack.predictors == 1:
        return columns, np.sqrt(np.maximum(information, 0)) * x[:, None, :]
    root = _root(information)
    scaled = np.zeros((len(rows), stack.predictors, len(columns)))
    for predictor, own_places in enumerate(places.reshape(stack.predictors, -1)):
        scaled[:, :, own_places] += root[:, predictor, :, None] * x[:, None, :]
    return columns, scaled


def _information(step: LastStep, rows: Indices) -> Matrix:
    """Z'Z for some rows."""
    frequencies = None if step.sample.frequencies is None else step.sample.frequencies[rows]
    part = replace(step, design=step.design.rows(rows), sample=replace(step.sample, frequencies=frequencies))
    part = replace(part, terms=lambda block, within, wanted: step.terms(block, rows[within], wanted))
    information = part.information()
    if step.sample.sampling_weights is None:
        return information
    weights = step.sample.sampling_weights[rows]
    unweighted = part.reweighted(1 / weights).information()
    twice_weighted = part.reweighted(weights).information()
    return np.block([[unweighted, information], [information, twice_weighted]])


def _root(matrices: Any) -> RowMatrices:
    """R with R R' = M, for each positive semidefinite M."""
    values, axes = np.linalg.eigh(matrices)
    values[values < _NEGLIGIBLE * values[..., -1:]] = 0
    return floats(axes * np.sqrt(values)[..., None, :])


def _from_rows(rows: RowMatrices, metric: Matrix) -> tuple[Matrix, RowMatrices]:
    """Each cluster's leverages and directions, from its rows Z, by the smaller eigenproblem."""
    if rows.shape[1] > rows.shape[2]:
        return _from_products(rows.mT @ rows, metric)
    leverage, rotation = np.linalg.eigh(rows @ metric @ rows.mT)
    return leverage, rotation.mT @ rows


def _from_products(products: RowMatrices, metric: Matrix) -> tuple[Matrix, RowMatrices]:
    """The same from Z'Z, through as many rows as columns that have those products."""
    sizes = np.sqrt(products.diagonal(axis1=1, axis2=2))[:, :, None]
    divisors = np.where(sizes > 0, sizes, 1)
    return _from_rows((sizes * _root(products / divisors / divisors.mT)).mT, metric)
