"""The call that writes a report."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal

from glmstats.engine.threads import serial_blas
from glmstats.errors import InputError, check_choice
from glmstats.models.fit import Fit, require_fit
from glmstats.reporting.rendering import html_page, markdown
from glmstats.storage import Location, check_target, replacing


def check_report_path(path: Location) -> Path:
    target = check_target(path)
    if target.suffix.lower() not in (".html", ".htm", ".md", ".markdown"):
        raise InputError(f"Cannot tell the format of the report {path}. End its name in .html or .md.")
    return target


@serial_blas()
def report(
    fit: Fit,
    path: Location,
    *,
    title: str | None = None,
    level: float = 0.95,
    interval: Literal["wald", "profile"] = "wald",
    crude: bool = False,
    per: float | str | Mapping[str, float | str] | None = None,
    at: Mapping[str, Any] | None = None,
) -> Path:
    """Write a report to hand to colleagues, and return its path.

    A name that ends in ``.html`` gives one page that needs no network. One that ends in ``.md`` gives
    Markdown, with its images in the folder ``NAME_files``. The other options are those of ``effects``.

    Examples
    --------
    >>> import glmstats as gs, tempfile
    >>> fit = gs.logit("vote ~ party", gs.datasets.election())
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     "statsmodels agrees" in gs.report(fit, f"{folder}/vote.html").read_text("utf-8")
    True
    """
    from glmstats.reporting.sections import Contents

    target = check_report_path(path)
    check_choice("interval", interval, ("wald", "profile"))
    document = Contents(require_fit(fit), level, interval, crude, per, at).document(title)
    if target.suffix.lower() in (".html", ".htm"):
        files = {target: html_page(document)}
    else:
        folder = target.with_name(f"{target.stem}_files")
        page, images = markdown(document, folder.name)
        files = {target: page} | {folder / name: svg for name, svg in images.items()}
        try:
            folder.mkdir(exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot make the image folder {folder}: {error.strerror}. Choose another name."
            ) from None
    with ExitStack() as stack:  # nothing is replaced until all is written, and the page goes last
        for name, content in files.items():
            stack.enter_context(replacing(name)).write(content.encode(errors="replace"))
    return target
