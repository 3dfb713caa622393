"""A document as one self-contained HTML page."""

import re

lazy from jinja2 import Environment, PackageLoader, StrictUndefined

from glmstats import text
from glmstats.documents.model import Document, Picture


def html_page(document: Document) -> str:
    environment = Environment(
        loader=PackageLoader("glmstats.documents"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_printable,
    )
    environment.filters |= {"kind": lambda block: type(block).__name__, "inline": _inline}
    return environment.get_template("report.html").render(document=document)


def _printable(value: object) -> object:
    """What is marked as HTML already, such as a picture, stays as it is."""
    return value if hasattr(value, "__html__") else text.printable(str(value))


def _inline(picture: Picture) -> str:
    """SVG for use inside HTML, which needs no namespaces, and in which ids must be unique."""
    opening, rest = picture.svg.split(">", 1)
    rest = re.sub(r'<g id="[^"]*"', "<g", rest)
    return re.sub(r' xmlns(:xlink)?="[^"]*"', "", opening) + ">" + rest
