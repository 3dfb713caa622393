"""The manual's examples and links."""

import doctest
import re
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

import glmstats as gs
from glmstats.cli.commands import main

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}
PAGES["studies"] = ROOT / "reports" / "README.md"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page].read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "pycon")])
def test_python_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # A printed table has blank lines, which doctest wants spelled out.
    source = "\n".join(block.replace("\n\n", "\n<BLANKLINE>\n") for block in blocks(page, "pycon"))
    examples = doctest.DocTestParser().get_doctest(source, {}, page, page, 0)
    assert doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(examples).failed == 0


def test_command_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "glmstats" / "datasets" / "election.csv", tmp_path)
    for line in blocks("command-line.md", "sh")[0].splitlines():
        result = CliRunner().invoke(main, shlex.split(line)[1:])
        assert result.exit_code == 0, result.output


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", PAGES[page].read_text("utf-8")):
        content = (PAGES[page].parent / target).read_text("utf-8", errors="replace")  # a picture too
        headings = re.findall(r"^#+ (.*)", content, re.MULTILINE)
        assert anchor in ["", *(re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings)]


def test_every_public_name_is_in_the_manual():
    assert set(gs.__all__) <= set(re.findall(r"`(\w+)`", PAGES["api.md"].read_text("utf-8")))
    assert set(gs.plot.__all__) <= set(re.findall(r"plot\.(\w+)", PAGES["reports.md"].read_text("utf-8")))
