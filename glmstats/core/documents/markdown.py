"""A document as Markdown with its images."""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote

from glmstats.core import text
from glmstats.core.documents.model import (
    Bullets,
    Cells,
    Code,
    Document,
    Gallery,
    Paragraph,
    Picture,
    Simple,
    in_order,
)

#: Characters that Markdown or its common extensions act on. An underscore inside a word, a bracket that
#: opens no link and a "<" before a digit are harmless, and stay readable in the source.
_ACTIVE = re.compile(r"[\\`*|$~^{}]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])|^[#+\-=]|:(?=//)")
_LIST_NUMBER = re.compile(r"^(\s*\d{1,9})([.)])(?=\s|$)")
_ENTITIES = re.compile(r"&|<(?![\d.])|>")


def escaped(plain: str) -> str:
    """Text that Markdown shows as it stands."""
    marked = _ACTIVE.sub(lambda match: "\\" + match[0], text.printable(plain))
    marked = _LIST_NUMBER.sub(r"\1\\\2", marked)
    return _ENTITIES.sub(lambda match: {"&": "&amp;", "<": "&lt;", ">": "&gt;"}[match[0]], marked)


def markdown(document: Document, folder: str) -> tuple[str, dict[str, str]]:
    """The text, and the images that it expects in ``folder``, by file name."""
    parts = [document.title and f"# {escaped(document.title)}", escaped(document.formula)]
    images: dict[str, str] = {}
    for section in document.sections:
        if section is document.first_detail:
            parts.append("# Appendix")
        parts.append(section.title and f"## {escaped(section.title)}")
        for block in in_order(section.blocks):
            parts.append("\n".join(_lines(block, folder)))
            images |= {f"{picture.name}.svg": picture.svg for picture in _pictures(block)}
    return "\n\n".join(filter(None, [*parts, document.footer])) + "\n", images


def _pictures(block: Simple) -> Iterable[Picture]:
    if isinstance(block, Cells):
        return block.pictures.values()
    return block.pictures if isinstance(block, Gallery) else ()


def _image(picture: Picture | None, folder: str) -> str:
    if picture is None:
        return ""
    description = escaped(picture.description.replace("[", "(").replace("]", ")"))
    return f"![{description}]({quote(folder)}/{picture.name}.svg)"


def _lines(block: Simple, folder: str) -> Iterator[str]:
    if isinstance(block, Paragraph):
        words = escaped(block.text)
        if block.lead:
            words = f"**{escaped(block.lead)}** {words}"
        if block.tone == "caption":
            yield f"**{words}**"
        else:
            yield f"> {words}" if block.tone in ("good", "warning", "open") else words
    elif isinstance(block, Code):
        yield from (f"    {text.printable(line)}".rstrip() for line in block.lines)
    elif isinstance(block, Bullets):
        yield from (f"- {escaped(item)}" for item in block.items)
    elif isinstance(block, Cells):
        rule = ["---:" if right else ":---" for right in block.numeric]
        # In a cell a leading minus starts no list, and stays readable.
        written = [
            [
                escaped(f" {cell}")[1:] if right else escaped(cell)
                for cell, right in zip(row, block.numeric, strict=True)
            ]
            for row in block.rows
        ]
        rows = block._replace(rows=written).with_indents("&emsp;")
        rows = [list(map(escaped, block.header)), *rows]
        if block.pictures:
            rule.append(":---")
            rows = [[*row, _image(block.pictures.get(place), folder)] for place, row in enumerate(rows, -1)]
        yield from (f"| {' | '.join(row)} |" for row in (rows[0], rule, *rows[1:]))
    else:
        yield from (_image(picture, folder) for picture in block.pictures)
