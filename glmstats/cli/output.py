"""What the commands print, with remedies spelled as the command line takes them."""

from __future__ import annotations

import json
import re
from typing import Any

import click

_SPELLINGS = {
    'recalibrate with method="': 'recalibrate with --method "',
    'method="firth"': "--method firth",
    'solver="auto"': "--solver auto",
    "as in event=": "as in --event ",
    "cov_type='cluster' and groups": "--cov-type cluster and --groups",
    "cov_type='cluster'": "--groups",
    "as var_weights": "with --var-weights",
    "such as power=": "such as --power ",
    "choose another family": "choose another --family",
    "use multinomial or ordinal": "use --family multinomial or ordinal",
    "sampling=CaseControl(prevalence)": "--prevalence",
    "pass prevalence=0.5 to the audit": "give --prevalence 0.5",
    "pass prevalence to the audit": "give --prevalence",
    "with order=[...]": "with --order A,B,...",
    'with link="': 'with --link "',
    "(glm_cv)": "(--cv 5)",
}


def in_options(message: str) -> str:
    for library, command in _SPELLINGS.items():
        message = re.sub(re.escape(library).replace(r"\ ", r"\s"), command, message)
    return message


def tell(*notes: str) -> None:
    from glmstats.text import paragraph

    for note in notes:
        click.echo(paragraph(in_options(note)), err=True)


def show(results: dict[str, Any], as_json: bool) -> None:
    """Print results by name. One that has no name is the whole of the JSON."""
    from glmstats.cli.results import plain_data

    if as_json:
        click.echo(json.dumps(plain_data(results.get("", results)), indent=2, allow_nan=False))
    else:
        click.echo(in_options("\n\n".join(map(str, results.values()))))
