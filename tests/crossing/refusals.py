"""The record of which calls refuse which fits, and the manual's table, which is made from it.

After a deliberate change, run ``python -m tests.crossing.refusals`` and read the difference. Kinds that are
named after it are the only ones recorded again.
"""

import json
import re
import sys
from pathlib import Path

import glmstats as gs
from tests.crossing.cases import ANALYSES, KINDS, ROW_OPTIONS

RECORD = Path(__file__).with_suffix(".json")
MANUAL = Path(__file__).parents[2] / "docs" / "api.md"
#: The columns of the manual's table.
COLUMNS = {
    "Logistic": "logit",
    "Other GLM": "linear",
    "Penalised": "penalised",
    "Smooths": "smooth",
    "Refined": "refined",
    "Random intercepts": "mixed",
    "Matched": "matched",
    "Imputed": "imputed",
    "Streamed": "streamed",
    "Multinomial, ordinal": "ordinal",
    "`multiclass`": "one-vs-one",
    "Loaded": "loaded",
}


def recorded(kind, row_option):
    """The names of the analyses that must refuse this fit."""
    by_options = json.loads(RECORD.read_text("utf-8"))[kind]
    return {
        name
        for options, names in by_options.items()
        if options == "always" or row_option in options.split("; ")
        for name in names.split("; ")
    }


def manual_table():
    """A function works with a kind of fit if any of the analyses that are named after it does."""
    working = [ANALYSES.keys() - recorded(kind, "plain") for kind in COLUMNS.values()]
    by_answers = {}
    for function in sorted(ANALYSES.keys() & set(gs.__all__) - {"load"}):
        answers = tuple(
            "Yes" if any(re.match(rf"{function}\b", name) for name in names) else "" for names in working
        )
        by_answers.setdefault(answers, []).append(f"`{function}`")
    lines = [["", *COLUMNS], ["---"] * (len(COLUMNS) + 1)]
    lines += [[", ".join(names), *answers] for answers, names in sorted(by_answers.items(), reverse=True)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def rewrite(kinds):
    from tests.crossing.test_crossing import refused_by

    record = json.loads(RECORD.read_text("utf-8"))
    for kind in kinds:
        refused = {row_option: refused_by(kind, row_option) for row_option in ROW_OPTIONS}
        by_options = {}
        for name in sorted(set().union(*refused.values())):
            options = [row_option for row_option, names in refused.items() if name in names]
            by_options.setdefault("always" if options == list(refused) else "; ".join(options), []).append(
                name
            )
        record[kind] = {options: "; ".join(names) for options, names in by_options.items()}
    RECORD.write_text(json.dumps({kind: record[kind] for kind in KINDS}, indent=2) + "\n", "utf-8")
    manual = MANUAL.read_text("utf-8")
    MANUAL.write_text(re.sub(r"(?<=## What works with what\n\n)(\|.*\n)+", manual_table(), manual), "utf-8")


if __name__ == "__main__":
    rewrite(sys.argv[1:] or KINDS)
