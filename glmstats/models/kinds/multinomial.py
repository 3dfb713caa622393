"""The multinomial logit: each class's log-odds against the first."""

from itertools import combinations
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from scipy import special

from glmstats.core.arrays import Matrix, Vector, floats
from glmstats.core.errors import InputError
from glmstats.engine.families.classes import ClassFamily, Softmax
from glmstats.models.kinds.base import InfinitePart
from glmstats.models.kinds.classes import ClassLikelihood
from glmstats.models.rows.terms import Terms


class Multinomial(ClassLikelihood):
    kind: ClassVar[str] = "multinomial"
    family_type: ClassVar[type[ClassFamily]] = Softmax

    @classmethod
    def of(cls, terms: Terms) -> Self:
        if terms.offsets:
            raise InputError(
                "A multinomial model has a predictor for each class, so it takes no offset. Leave it out."
            )
        return super().of(terms)

    def names(self, terms: Terms) -> pd.Index:
        return pd.Index(
            [f"{each}: {column}" for each in terms.outcome.classes[1:] for column in terms.structure.names]
        )

    def shaped(self, values: Vector, terms: Terms) -> pd.DataFrame:
        columns = terms.structure.names
        table = np.array(values).reshape(-1, len(columns))
        return pd.DataFrame(table.T, columns.view(), list(terms.outcome.classes[1:]))

    def limiting_probabilities(self, eta: Matrix, infinite_part: InfinitePart) -> Matrix:
        """A class that some other beats by an infinite margin is ruled out."""
        scores = Softmax.with_reference(eta)
        axes = np.eye(self.family.classes)[:, 1:]
        undetermined = []
        for first, second in combinations(range(len(scores)), 2):
            lead = infinite_part(axes[first] - axes[second])
            scores[second, lead > 0] = -np.inf
            scores[first, lead < 0] = -np.inf
            undetermined.append((first, second, np.flatnonzero(np.isnan(lead))))
        p = floats(special.softmax(scores, axis=0))
        for first, second, rows in undetermined:
            p[:, rows[np.isfinite(scores[first, rows] + scores[second, rows])]] = np.nan
        return p
