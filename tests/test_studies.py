"""The studies in reports/, at a small size."""

import re
from pathlib import Path

import pytest

from reports.__main__ import STUDIES, build


def headings(path):
    return re.findall(r"^#+ .*", path.read_text("utf-8"), re.MULTILINE)


@pytest.mark.parametrize("name", STUDIES)
def test_a_study_builds_the_sections_that_are_committed(name, tmp_path):
    _, written = build(name, tmp_path, scale=0.005 if name == "coverage" else 0.1)
    assert headings(written) == headings(Path(__file__).parents[1] / "reports" / written.name)
    assert not re.search(r"\bnan\b", written.read_text("utf-8"))
