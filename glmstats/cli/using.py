"""The commands that put a saved model to work."""

import click

import glmstats as gs
from glmstats.cli import guards
lazy from glmstats.cli.loading import load_model


@click.command()
@click.argument("model")
@click.option("--table", required=True, metavar="NAME", help="The table to score, or SCHEMA.NAME.")
@click.option(
    "--dialect", default="duckdb", help="duckdb, by default; sqlite, postgres or another of SQLGlot's."
)
@click.option("--name", metavar="COLUMN", help="The new column; prediction by default.")
def sql(model: str, table: str, dialect: str, name: str | None) -> None:
    """Print a query that scores a table with a saved model, inside its database."""
    guards.check_not_input(None, model)
    click.echo(gs.sql(load_model(model), table, dialect, name=name))
