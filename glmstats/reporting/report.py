"""The call that writes a report."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypedDict, Unpack, overload

from glmstats.core.arguments import Labelled
from glmstats.core.documents.model import Document
from glmstats.core.documents.saving import check_path, html_page, write
from glmstats.core.errors import InputError, check_choice, check_seed, check_share
from glmstats.core.storage import Location
from glmstats.engine.threads import serial_blas
from glmstats.inference.interpretation.labels import Labels
from glmstats.inference.interpretation.settings import Units
from glmstats.models.capabilities import BINOMIAL, LIKELIHOOD, OUTPUTS, ROWS, Selection, checked, require
from glmstats.models.model import Model
from glmstats.models.other_packages import naming_counterparts
from glmstats.models.rows.new_rows import UNSEEN
from glmstats.prediction.glm_cv import CrossValidation
from glmstats.prediction.worst_group import TOLERANCE
from glmstats.reporting.tables.named_models import by_name, check_known, known_to
lazy from glmstats.reporting import contents, several_models
lazy from glmstats.reporting.subject import Subject

type _Models = Model | Selection | Sequence[Model | Selection] | Mapping[str, Model | Selection]


class ReportOptions(TypedDict, total=False):
    data: Labelled | None
    title: str | None
    focus: str | None
    labels: Mapping[str, str] | None
    level: float
    interval: Literal["wald", "profile"]
    crude: bool
    per: Units | None
    at: Mapping[str, object] | None
    unseen: Literal["error", "missing", "average"]
    tolerance: float
    prevalence: float | None
    seed: int


@dataclass(frozen=True, repr=False)
class Report:
    """A report that has no file yet. It shows in a notebook."""

    document: Document

    def save(self, path: Location) -> Path:
        return write(self.document, check_path(path))

    def __repr__(self) -> str:
        return f"Report: {self.document.title}. It shows in a notebook, and .save(path) writes it."

    def _repr_html_(self) -> str:
        page = html.escape(html_page(self.document))
        return f'<iframe srcdoc="{page}" title="Report" style="width:100%;height:900px;border:0"></iframe>'


@overload
def report(fit: _Models, path: Location, **options: Unpack[ReportOptions]) -> Path: ...
@overload
def report(fit: _Models, path: None = None, **options: Unpack[ReportOptions]) -> Report: ...


@naming_counterparts
@serial_blas()
def report(
    fit: _Models,
    path: Location | None = None,
    *,
    data: Labelled | None = None,
    title: str | None = None,
    focus: str | None = None,
    labels: Mapping[str, str] | None = None,
    level: float = 0.95,
    interval: Literal["wald", "profile"] = "wald",
    crude: bool = False,
    per: Units | None = None,
    at: Mapping[str, object] | None = None,
    unseen: Literal["error", "missing", "average"] = "error",
    tolerance: float = TOLERANCE,
    prevalence: float | None = None,
    seed: int = 0,
) -> Path | Report:
    """Write a report to hand to colleagues, and return its path.

    Parameters
    ----------
    fit
        A model of any kind, or a result of ``glm_cv``. A list of them, or a dict by name, gives a comparison.
    path
        A name that ends in ``.html`` gives one page that needs no network. One that ends in ``.md`` gives
        Markdown, with its images in the folder ``NAME_files``, and ``.docx`` gives Word. With no path the
        report itself is returned, and shows in a notebook.
    focus
        A predictor. The report is then on that exposure: its crude and adjusted effects, absolute risks,
        dose-response and the checks of form.
    data, unseen, tolerance, prevalence
        As in ``audit``. Held-out rows also give the external calibration and the thresholds.
        With no ``data``, a ``prevalence`` also corrects every absolute risk in the report.
    labels, level, interval, crude, per, at
        As in ``table``.
    seed
        For the bootstrap, the folds, and the simulated bands and residuals.

    Examples
    --------
    >>> import glmstats as gs, tempfile
    >>> fit = gs.logit("vote ~ party", gs.datasets.election())
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     "statsmodels agrees" in gs.report(fit, f"{folder}/vote.html").read_text("utf-8")
    True
    """
    target = None if path is None else check_path(path)
    check_choice("interval", interval, ("wald", "profile"))
    check_choice("unseen", unseen, UNSEEN)
    check_share("level", level)
    check_seed(seed)

    named = by_name(fit)
    models = {name: checked(each, "A report") for name, each in named.items()}
    if len(models) < 2 and "" not in models:
        raise InputError("A comparison needs at least two models. For one, pass it by itself.")
    units = "auto" if per is None else per
    check_known(list(models.values()), [*(at or ()), *(per if isinstance(per, Mapping) else ())])
    subjects = {}
    for name, model in models.items():
        if data is not None:
            require(model, "A report on held-out rows", OUTPUTS)
        if prevalence is not None:
            require(model, "A prevalence", BINOMIAL)
        if focus is not None:
            require(model, "A report on one exposure", ROWS, LIKELIHOOD)
            check_known([model], [focus])
        subjects[name] = Subject(
            model=model,
            search=given if isinstance(given := named[name], CrossValidation) else None,
            data=data,
            held_out={} if data is None else {"unseen": unseen},
            level=level,
            interval=interval,
            crude=crude,
            per=known_to(model, units),
            at=known_to(model, at),
            tolerance=tolerance,
            prevalence=prevalence,
            seed=seed,
            focus=focus,
            labels=Labels.of(model.terms, labels),
        )
    if len(subjects) > 1:
        document = several_models.of_several(subjects, title, per=units, at=at)
    else:
        document = (contents.of_model if focus is None else contents.of_exposure)(subjects[""], title)
    return Report(document) if target is None else write(document, target)
