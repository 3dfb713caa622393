"""The call that writes a report."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal

from glmstats.engine.threads import serial_blas
from glmstats.errors import InputError, check_choice, check_seed, check_share
from glmstats.models.estimates import Estimates
from glmstats.models.model import Model
from glmstats.models.requirements import chosen
from glmstats.reporting.document import Document
from glmstats.reporting.rendering import html_page, markdown
from glmstats.storage import Location, check_target, replacing


def check_report_path(path: Location) -> Path:
    target = check_target(path)
    if target.suffix.lower() not in (".html", ".htm", ".md", ".markdown"):
        raise InputError(f"Cannot tell the format of the report {path}. End its name in .html or .md.")
    return target


@serial_blas()
def report(
    fit: Any,
    path: Location,
    *,
    data: Any = None,
    title: str | None = None,
    level: float = 0.95,
    interval: Literal["wald", "profile"] = "wald",
    crude: bool = False,
    per: float | str | Mapping[str, float | str] | None = None,
    at: Mapping[str, Any] | None = None,
    tolerance: float = 1.25,
    prevalence: float | None = None,
    seed: int = 0,
) -> Path:
    """Write a report to hand to colleagues, and return its path.

    Parameters
    ----------
    fit
        A model of any kind, or a result of ``glm_cv``. A list of them, or a dict by name, gives a comparison.
    path
        A name that ends in ``.html`` gives one page that needs no network. One that ends in ``.md`` gives
        Markdown, with its images in the folder ``NAME_files``.
    data, tolerance, prevalence
        As in ``audit``. Held-out rows also give the external calibration and the thresholds.
    level, interval, crude, per, at
        As in ``effects``, except that the default unit is ``"auto"``.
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
    from glmstats.reporting import contents
    from glmstats.reporting.subject import Subject

    target = check_report_path(path)
    check_choice("interval", interval, ("wald", "profile"))
    check_share("level", level)
    check_seed(seed)

    def subject(given: Any, is_one_of_several: bool = False) -> Subject:
        if not isinstance(model := chosen(given), Estimates):
            raise InputError(f"A report needs a fit or a model from glmstats, not a {type(model).__name__}.")
        if data is not None and isinstance(model, Model) and not model.family.is_binomial:
            raise InputError("Held-out rows are for judging probabilities. Leave data out for this family.")
        options = {"per": "auto" if per is None else per, "at": at, "crude": crude, "interval": interval}
        if is_one_of_several:  # a model need not have every predictor that is named
            options |= {
                name: {key: value for key, value in own.items() if key in model.inputs}
                for name, own in options.items()
                if isinstance(own, Mapping)
            }
        return Subject(
            model, None if model is given else given, data, level, options, tolerance, prevalence, seed
        )

    if not isinstance(fit, Mapping | list | tuple):
        return write(contents.of_model(subject(fit), title), target)
    named = (
        fit if isinstance(fit, Mapping) else {f"Model {number}": each for number, each in enumerate(fit, 1)}
    )
    if len(named) < 2:
        raise InputError("A comparison needs at least two models. For one, pass it by itself.")
    return write(
        contents.of_several({str(name): subject(each, True) for name, each in named.items()}, title), target
    )


def write(document: Document, target: Path) -> Path:
    if target.suffix.lower() in (".html", ".htm"):
        files = {target: html_page(document)}
    else:
        folder = target.with_name(f"{target.stem}_files")
        page, images = markdown(document, folder.name)
        files = {target: page} | {folder / name: svg for name, svg in images.items()}
        try:
            if images:
                folder.mkdir(exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot make the image folder {folder}: {error.strerror}. Choose another name."
            ) from None
    with ExitStack() as stack:  # nothing is replaced until all is written, and the page goes last
        for name, content in files.items():
            stack.enter_context(replacing(name)).write(content.encode(errors="replace"))
    return target
