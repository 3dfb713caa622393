"""A model's predictions for the rows of a file, as columns to write beside them."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from glmstats.cli.scored_file import CLASS_PREFIX, class_columns, for_classes
from glmstats.core.arguments import Level
from glmstats.core.errors import InputError
from glmstats.core.spelling import option
from glmstats.files.column_types import ColumnParser
from glmstats.files.raw_table import ArrowColumn, fold
from glmstats.files.write import ScoredChunk
from glmstats.inference.explaining.explain import explain
from glmstats.models.capabilities import LIKELIHOOD, ONE_PREDICTOR, has
from glmstats.models.class_repair import ClassRepair
from glmstats.models.drift_baseline import odd_rows
from glmstats.models.kinds.classes import by_class, likeliest
from glmstats.models.model import Model


@dataclass(kw_only=True)
class Scorer(ABC):
    """Predicts for each chunk of a file, and keeps count of what the user should be told."""

    #: What the file is read for, and the columns that it must have.
    models: list[Model]
    needed: list[str]
    column: str
    rows: int = 0
    blank: int = 0
    remarks: list[str] = field(default_factory=list)

    @abstractmethod
    def _added(self, frame: pd.DataFrame) -> dict[str, ArrowColumn]:
        """The new columns for these rows, by name."""

    @abstractmethod
    def _described(self) -> Iterator[str]:
        """What those columns are, and the model's notes."""

    def score(self, parser: ColumnParser, frame: pd.DataFrame) -> ScoredChunk:
        """The ``parser``'s table, with the predictions for the ``frame`` that was read from it."""
        table = parser.table
        if self.rows == 0:  # later chunks would repeat the notes with other counts
            self.remarks = [note.text for note in parser.notes]
        added = self._added(frame)
        self.rows += len(frame)
        self.blank += added[self.column].null_count
        if taken := [name for name in added if fold(name) in map(fold, table.header)]:
            raise InputError(
                f"{table.source} already has a column {taken[0]!r}. Rename it, or name the new one "
                f"with --column."
            )
        columns = tuple(parser.labelled(position, cells) for position, cells in enumerate(table.columns))
        return ScoredChunk(replace(table, columns=columns), added, parser.decimal)

    def notes(self) -> Iterator[str]:
        yield from (*self._described(), *self.remarks)
        if self.blank:
            yield (
                f"{self.blank:,} of {self.rows:,} rows have no prediction: a value is missing or new, or the "
                f"fitted data do not determine it."
            )


@dataclass(kw_only=True)
class ModelScorer(Scorer):
    model: Model
    options: Mapping[str, Any]
    #: The ``reasons`` and ``against`` of ``explain``.
    explaining: Mapping[str, Any]
    #: For a repair of outside outputs, the file's column of them.
    probability: str | None
    odd: Counter[str] = field(default_factory=Counter)

    def _predicted(self, frame: pd.DataFrame) -> dict[str, pd.Series]:
        """The new columns for these rows, by name."""
        model = self.model
        if not has(model, LIKELIHOOD):
            return {self.column: model.predict(frame, unseen=self.options["unseen"])}
        if not has(model, ONE_PREDICTOR):
            result = model.predict(
                frame, **{name: self.options[name] for name in ("offset", "unseen", "interval", "level")}
            )
            sides = () if self.options["interval"] is None else ("low", "high")
            p = result["estimate"] if sides else result
            labels = by_class(likeliest(p.to_numpy().T), "class", p.index, model.terms.outcome)
            return {
                self.column: labels,
                **{f"{CLASS_PREFIX}{name}": p[name] for name in p},
                **{f"{CLASS_PREFIX}{name}_{side}": result[side][name] for name in p for side in sides},
            }
        if (values := model.predict(frame, **self.options)).ndim == 1:
            return {self.column: values}
        limits = {f"{self.column}_{name}": values[name] for name in values if name.endswith(("low", "high"))}
        return {self.column: values["estimate"], **limits}

    def _added(self, frame: pd.DataFrame) -> dict[str, ArrowColumn]:
        model = self.model
        if model.terms.stated is not None:
            frame = frame.assign(**{model.terms.stated: frame[self.probability]})
        added = self._predicted(frame)
        if model.distributions:
            self.odd.update(odd_rows(model, frame))
        columns = _as_arrow(added, self.column, None if has(model, ONE_PREDICTOR) else model.classes)
        return columns | self._reasons(frame)

    def _reasons(self, frame: pd.DataFrame) -> dict[str, ArrowColumn]:
        if not (count := self.explaining["reasons"]):
            return {}
        options = {name: self.options[name] for name in ("unseen", "offset", "exposure")}
        reasons = explain(self.model, frame, **self.explaining, **options).iloc[:, -count:]
        return {
            name: pa.array(each.to_numpy(), pa.string(), from_pandas=True) for name, each in reasons.items()
        }

    def _described(self) -> Iterator[str]:
        model = self.model
        scale = f", on the {model.family.link.name} scale" if self.options["which"] == "linear" else ""
        if not has(model, ONE_PREDICTOR) and has(model, LIKELIHOOD):
            yield (
                f"The column {self.column!r} is the likeliest class, and those after it are {model.modelled}."
            )
        else:
            yield f"The column {self.column!r} is {model.modelled}{scale}."
        yield from model.notes
        if any(self.odd.values()):
            yield (
                f"Of {self.rows:,} rows, {self.odd['missing']:,} had a missing value, "
                f"{self.odd['unseen']:,} an unseen level, and {self.odd['beyond_range']:,} a value beyond "
                "the fitted range."
            )


@dataclass(kw_only=True)
class ClassRepairScorer(Scorer):
    repair: ClassRepair
    #: The file's column for each of the repair's classes.
    probabilities: list[str]

    def _added(self, frame: pd.DataFrame) -> dict[str, ArrowColumn]:
        classes = self.repair.classes
        p = self.repair.predict(frame[self.probabilities].set_axis(classes, axis=1), frame)
        codes = np.where(p.isna().any(axis=1), -1, p.to_numpy().argmax(axis=1))
        added = {self.column: pd.Series(pd.Categorical.from_codes(codes, pd.Index(classes)))}
        return _as_arrow(added | {f"{self.column}_{name}": p[name] for name in classes}, self.column, classes)

    def _described(self) -> Iterator[str]:
        yield (
            f"The column {self.column!r} is the likeliest class, and those after it are the repaired "
            "probability of each class."
        )
        yield from self.repair.notes


def _as_arrow(
    added: Mapping[str, pd.Series], column: str, classes: Sequence[Level] | None
) -> dict[str, ArrowColumn]:
    """All hold numbers, except that ``column`` holds any ``classes``."""
    kind = pa.float64()
    if classes is not None:
        if any(isinstance(each, str) for each in classes):  # a column cannot mix them with numbers
            classes = list(map(str, classes))
            added = {**added, column: added[column].astype(object).map(str, na_action="ignore")}
        kind = pa.array(classes).type
    return {
        name: pa.array(each.to_numpy(), kind if name == column else pa.float64(), from_pandas=True)
        for name, each in added.items()
    }


def scorer_of(
    saved: Model | ClassRepair,
    column: str | None,
    probability: str | None,
    options: Mapping[str, Any],
    explaining: Mapping[str, Any],
) -> Scorer:
    """The arguments after the first are the values of ``predict``'s options."""
    if explaining["against"] and not explaining["reasons"]:
        raise InputError("--against goes with --reasons. Add it, or leave --against out.")
    if explaining["reasons"] and (isinstance(saved, ClassRepair) or not has(saved, ONE_PREDICTOR)):
        raise InputError("--reasons is not for a model of many classes. Leave it out.")
    if isinstance(saved, ClassRepair):
        _check_for_classes(options, ("level", "unseen"))
        return _class_repair_scorer(saved, column or "repaired", probability)
    if not has(saved, ONE_PREDICTOR):
        more = ("offset", "interval") if has(saved, LIKELIHOOD) else ()
        _check_for_classes(options, ("level", "unseen", *more))
    terms = saved.terms
    if probability is not None and terms.stated is None:
        raise InputError("--probability is for a repair of another model's probabilities. Leave it out.")
    probability = probability or terms.stated
    remembered = {option: name for option, name in terms.row_options.items() if option in options}
    sources = [
        remembered.get(name) if options[name] is None else options[name]
        for name in ("offset", "exposure", "var_weights")
        if name in options
    ]
    needed = [probability, *_features(saved), *sources]
    return ModelScorer(
        models=[saved],
        needed=[name for name in needed if isinstance(name, str)],
        column=column or ("repaired" if fold(probability or "") == "prediction" else "prediction"),
        model=saved,
        options=options,
        explaining=explaining,
        probability=probability,
    )


def _class_repair_scorer(repair: ClassRepair, column: str, probability: str | None) -> Scorer:
    if probability is None:
        probabilities = list(repair.columns) or [f"{CLASS_PREFIX}{name}" for name in repair.classes]
    else:
        columns = for_classes(class_columns(probability), repair.classes)
        probabilities = [columns[name] for name in repair.classes]
    models = list(repair.by_class.values())
    return ClassRepairScorer(
        models=models,
        needed=[*probabilities, *(name for model in models for name in _features(model))],
        column=column,
        repair=repair,
        probabilities=probabilities,
    )


def _features(model: Model) -> list[str]:
    """The columns that a model reads, apart from any probabilities that it repairs."""
    return [name for name in model.terms.inputs if name != model.terms.stated]


def _check_for_classes(options: Mapping[str, Any], allowed: Sequence[str]) -> None:
    for name, given in options.items():
        if name not in allowed and given not in (None, "mean"):
            raise InputError(f"{option(name)} is not for a model of many classes. Leave it out.")
