"""Rebuilds every study, as HTML and Markdown.

pip install ".[test]"
python -m reports [STUDY ...]
"""

import sys
from importlib import import_module
from pathlib import Path

STUDIES = (
    "true_probability",
    "coefficients",
    "imbalance",
    "descent",
    "links",
    "many_classes",
    "agreement",
    "coverage",
)


def build(name, folder, scale=1.0):
    """``scale`` multiplies the simulated rows and the repeats."""
    page = import_module(f"reports.{name}").page(scale)
    return [page.save(folder / f"{name}.{ending}") for ending in ("html", "md")]


if __name__ == "__main__":
    for study in sys.argv[1:] or STUDIES:
        print(*build(study, Path(__file__).parent))
