"""The scores by which a penalty can be chosen."""

from dataclasses import dataclass

import numpy as np

from glmstats.arrays import Vector, mean
from glmstats.diagnostics.binary import Ranked
from glmstats.engine.problem import Problem
from glmstats.errors import InputError, check_choice, check_share
from glmstats.families.base import Family

_LOSSES = ("deviance", "mse", "mae", "brier")
_AT_CUTOFF = ("accuracy", "recall", "precision", "f1")
_BINARY = ("brier", "auc", *_AT_CUTOFF)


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

    def of(self, rows: Problem, eta: Vector) -> float:
        """The score of some held-out rows. It is NaN if they lack the class that it needs."""
        family = rows.family
        if self.name == "deviance":
            return float(
                np.nan_to_num(
                    mean(family.unit_deviance(rows.y, eta), rows.weights), nan=np.inf, posinf=np.inf
                )
            )
        fitted = family.link.mean(eta)
        if self.name in ("mse", "mae"):
            return mean(np.abs(rows.y - fitted) ** (2 if self.name == "mse" else 1), rows.weights)
        ranked = Ranked.of(family.link.logits(eta), fitted, rows.y, rows.weights)
        if self.name not in _AT_CUTOFF:
            return float(getattr(ranked, self.name))
        value = float(getattr(ranked.confusion(np.array([self.threshold])), self.name)[0])
        return 0.0 if self.name == "precision" and np.isnan(value) else value
