"""Lazy predictions for a Dask frame."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from glmstats.errors import InputError
from glmstats.models.classes.code_model import CodeModel
from glmstats.models.classes.model import ClassModel
from glmstats.models.estimates import rebuilt
from glmstats.models.model import Model
from glmstats.models.recalibrated import Recalibrated


class _Predictor:
    """A model without its rows, in a form that Dask passes on as it is."""

    def __init__(self, model: Any, options: Mapping[str, Any]) -> None:
        if isinstance(model, Recalibrated):
            self.model: Any = replace(model, repaired_on=None)
        elif isinstance(model, Model):
            self.model = rebuilt(Model, model, saved_inflation=model.inflation)
        else:
            self.model = rebuilt(ClassModel if isinstance(model, ClassModel) else CodeModel, model)
        self.options = options

    def __call__(self, partition: Any) -> Any:
        return self.model.predict(partition, **self.options)


def predict_streamed(model: Any, frame: Any, options: Mapping[str, Any]) -> Any:
    for option in (option for option, given in options.items() if np.ndim(given) or hasattr(given, "dask")):
        raise InputError(
            f"With a Dask frame, {option} must be a column's name or one number. Add it to the frame."
        )
    predictor = _Predictor(model, options)
    return frame.map_partitions(predictor, meta=predictor(frame._meta), enforce_metadata=False)
