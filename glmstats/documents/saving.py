"""Writes a document in the format that its file's name asks for."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from glmstats.documents.latex import latex_table
from glmstats.documents.markdown import markdown
from glmstats.documents.model import Document
from glmstats.documents.spreadsheets import csv_file, workbook
from glmstats.documents.web import html_page
from glmstats.errors import InputError
from glmstats.storage import Location, check_target, replacing
lazy from glmstats.documents.word import word_file

PAGE_FORMATS = (".html", ".md", ".docx")
TABLE_FORMATS = (".docx", ".xlsx", ".tex", ".md", ".html", ".csv")
_OTHER_ENDINGS = {".htm": ".html", ".markdown": ".md"}


def _format(target: Path) -> str:
    return _OTHER_ENDINGS.get(target.suffix.lower(), target.suffix.lower())


def check_path(path: Location, formats: Sequence[str] = PAGE_FORMATS) -> Path:
    target = check_target(path)
    if _format(target) not in formats:
        raise InputError(
            f"Cannot tell the format of {path}. End its name in {', '.join(formats[:-1])} or {formats[-1]}."
        )
    return target


def image_folder(target: Path) -> Path | None:
    """Where a document's pictures go, if they are not inside it."""
    return target.with_name(f"{target.stem}_files") if _format(target) == ".md" else None


def _markdown_files(document: Document, target: Path) -> dict[Path, str | bytes]:
    folder = image_folder(target)
    assert folder is not None
    page, images = markdown(document, folder.name)
    try:
        if images:
            folder.mkdir(exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot make the image folder {folder}: {error.strerror}. Choose another name."
        ) from None
    return {target: page, **{folder / name: svg for name, svg in images.items()}}


def _word_file(document: Document) -> bytes:
    return word_file(document)


def write(document: Document, target: Path) -> Path:
    writers: dict[str, Callable[[Document], str | bytes]] = {
        ".html": html_page,
        ".docx": _word_file,
        ".xlsx": workbook,
        ".tex": latex_table,
        ".csv": csv_file,
    }
    form = _format(target)
    files = _markdown_files(document, target) if form == ".md" else {target: writers[form](document)}
    with ExitStack() as stack:  # nothing is replaced until all is written, and the page goes last
        for name, content in files.items():
            stack.enter_context(replacing(name)).write(
                content.encode(errors="replace") if isinstance(content, str) else content
            )
    return target
