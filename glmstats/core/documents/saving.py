"""Writes a document in the format that its file's name asks for."""

import base64
import hashlib
import re
from collections.abc import Sequence
from contextlib import ExitStack
from importlib import resources
from pathlib import Path

lazy from jinja2 import Environment, PackageLoader, StrictUndefined

from glmstats.core import text
from glmstats.core.documents.latex import latex_table
from glmstats.core.documents.markdown import markdown
from glmstats.core.documents.model import Calculator, Document, Picture
from glmstats.core.documents.widths import panels
from glmstats.core.errors import InputError
from glmstats.core.storage import Location, check_target, file_errors, replacing
lazy from glmstats.core.documents.spreadsheets import csv_file, workbook
lazy from glmstats.core.documents.word import word_file

PAGE_FORMATS = (".html", ".md", ".docx")
TABLE_FORMATS = (".docx", ".xlsx", ".tex", ".md", ".html", ".csv")
#: A wider table is split, so that it fits a printed page.
_DIGITS_IN_A_LINE = 108
_OTHER_ENDINGS = {".htm": ".html", ".markdown": ".md"}


def format_of(target: Path) -> str:
    return _OTHER_ENDINGS.get(target.suffix.lower(), target.suffix.lower())


def check_path(path: Location, formats: Sequence[str] = PAGE_FORMATS) -> Path:
    target = check_target(path)
    if format_of(target) not in formats:
        raise InputError(
            f"Cannot tell the format of {path}. End its name in {', '.join(formats[:-1])} or {formats[-1]}."
        )
    return target


def image_folder(target: Path) -> Path | None:
    """Where a document's pictures go, if they are not inside it."""
    return target.with_name(f"{target.stem}_files") if format_of(target) == ".md" else None


def _content(document: Document, form: str) -> bytes:
    match form:
        case ".docx":
            return word_file(document)
        case ".xlsx":
            return workbook(document)
        case ".csv":
            return csv_file(document)
        case ".tex":
            return latex_table(document).encode()
        case _:
            return html_page(document).encode()


def _files(document: Document, target: Path) -> dict[Path, bytes]:
    if (folder := image_folder(target)) is None:
        return {target: _content(document, format_of(target))}
    page, images = markdown(document, folder.name)
    if images:
        with file_errors(folder, "write"):
            folder.mkdir(exist_ok=True)
    return {target: page.encode(), **{folder / name: svg.encode() for name, svg in images.items()}}


def write(document: Document, target: Path) -> Path:
    with ExitStack() as stack:  # nothing is replaced until all is written, and the page goes last
        for name, content in _files(document, target).items():
            stream = stack.enter_context(replacing(name))
            stream.write(content)
            stream.flush()
    return target


def html_page(document: Document) -> str:
    environment = Environment(
        loader=PackageLoader("glmstats.core.documents"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_printable,
    )
    environment.filters |= {"kind": lambda block: type(block).__name__, "inline": _inline}
    environment.filters["panels"] = lambda cells: (
        [cells] if cells.pictures else panels(cells, _DIGITS_IN_A_LINE)
    )
    script = _script(document)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return environment.get_template("report.html").render(document=document, script=script, digest=digest)


def _script(document: Document) -> str:
    """Only a page with a calculator has one."""
    if not any(isinstance(block, Calculator) for section in document.sections for block in section.blocks):
        return ""
    return resources.read_text("glmstats.core.documents", "templates/calculator.js", encoding="utf-8")


def _printable(value: object) -> object:
    """What is marked as HTML already, such as a picture, stays as it is."""
    return value if hasattr(value, "__html__") else text.printable(str(value))


def _inline(picture: Picture) -> str:
    """SVG for use inside HTML, which needs no namespaces, and in which ids must be unique."""
    opening, rest = picture.svg.split(">", 1)
    rest = re.sub(r'<g id="[^"]*"', "<g", rest)
    return re.sub(r' xmlns(:xlink)?="[^"]*"', "", opening) + ">" + rest
