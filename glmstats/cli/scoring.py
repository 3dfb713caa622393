"""A model's predictions for the rows of a file, as columns to write beside them."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
import pyarrow as pa

from glmstats.core.errors import InputError
from glmstats.core.spelling import option
from glmstats.files.column_types import ColumnParser
from glmstats.files.raw_table import ArrowColumn, fold
from glmstats.files.write import ScoredChunk
from glmstats.models.capabilities import LIKELIHOOD, ONE_PREDICTOR, has
from glmstats.models.drift_baseline import odd_rows
from glmstats.models.kinds.classes import by_class, likeliest
from glmstats.models.model import Model


@dataclass
class Scorer:
    """Predicts for each chunk of a file, and keeps count of what the user should be told."""

    model: Model
    column: str
    options: Mapping[str, Any]
    rows: int = 0
    blank: int = 0
    odd: Counter[str] = field(default_factory=Counter)
    remarks: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if has(self.model, ONE_PREDICTOR):
            return
        allowed = (
            ("level", "unseen", "offset", "interval") if has(self.model, LIKELIHOOD) else ("level", "unseen")
        )
        for name, given in self.options.items():
            if name not in allowed and given not in (None, "mean"):
                raise InputError(f"{option(name)} is not for a model of many classes. Leave it out.")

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
                **{f"probability_{name}": p[name] for name in p},
                **{f"probability_{name}_{side}": result[side][name] for name in p for side in sides},
            }
        if (values := model.predict(frame, **self.options)).ndim == 1:
            return {self.column: values}
        limits = {f"{self.column}_{name}": values[name] for name in values if name.endswith(("low", "high"))}
        return {self.column: values["estimate"], **limits}

    def _added(self, frame: pd.DataFrame) -> dict[str, ArrowColumn]:
        added = self._predicted(frame)
        self.rows += len(frame)
        if self.model.distributions:
            self.odd.update(odd_rows(self.model, frame))
        self.blank += int(added[self.column].isna().sum())
        kind = pa.float64()
        if not has(self.model, ONE_PREDICTOR):
            classes = self.model.classes
            if any(isinstance(each, str) for each in classes):  # a column cannot mix them with numbers
                classes = list(map(str, classes))
                added[self.column] = added[self.column].astype(object).map(str, na_action="ignore")
            kind = pa.array(classes).type
        return {
            name: pa.array(each.to_numpy(), kind if name == self.column else pa.float64(), from_pandas=True)
            for name, each in added.items()
        }

    def score(self, parser: ColumnParser, frame: pd.DataFrame) -> ScoredChunk:
        """The ``parser``'s table, with the predictions for the ``frame`` that was read from it."""
        table = parser.table
        if self.rows == 0:  # later chunks would repeat the notes with other counts
            self.remarks = [note.text for note in parser.notes]
        added = self._added(frame)
        if taken := [name for name in added if fold(name) in map(fold, table.header)]:
            raise InputError(
                f"{table.source} already has a column {taken[0]!r}. Rename it, or name the new one "
                f"with --column."
            )
        columns = tuple(parser.labelled(position, cells) for position, cells in enumerate(table.columns))
        return ScoredChunk(replace(table, columns=columns), added, parser.decimal)

    def notes(self) -> Iterator[str]:
        model = self.model
        scale = f", on the {model.family.link.name} scale" if self.options["which"] == "linear" else ""
        if not has(model, ONE_PREDICTOR) and has(model, LIKELIHOOD):
            yield (
                f"The column {self.column!r} is the likeliest class, and those after it are {model.modelled}."
            )
        else:
            yield f"The column {self.column!r} is {model.modelled}{scale}."
        yield from (*self.remarks, *model.notes)
        if any(self.odd.values()):
            yield (
                f"Of {self.rows:,} rows, {self.odd['missing']:,} had a missing value, "
                f"{self.odd['unseen']:,} an unseen level, and {self.odd['beyond_range']:,} a value beyond "
                "the fitted range."
            )
        if self.blank:
            yield (
                f"{self.blank:,} of {self.rows:,} rows have no prediction: a value is missing or new, or the "
                f"fitted data do not determine it."
            )
