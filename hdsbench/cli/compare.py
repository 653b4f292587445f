"""`hdsbench compare`."""

import shutil
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from hdsbench import defaults
from hdsbench.cli.exit_codes import exit_on_error, print_warning


def _create_threshold_option(metavar: str, help: str) -> object:
    return Option(metavar=metavar, help=help, rich_help_panel="Thresholds (inf disables one)")


def compare(
    base: Annotated[Path, Argument(metavar="BASE", help="The baseline leaderboard.")],
    new: Annotated[Path, Argument(metavar="NEW", help="The leaderboard to compare with BASE.")],
    accuracy: Annotated[
        float, _create_threshold_option("POINTS", "The allowed drop in the main metric's mean.")
    ] = defaults.ACCURACY_THRESHOLD,
    time: Annotated[
        float, _create_threshold_option("PERCENT", "The allowed increase in a timing.")
    ] = defaults.TIME_THRESHOLD,
    memory: Annotated[
        float, _create_threshold_option("PERCENT", "The allowed increase in peak memory.")
    ] = defaults.MEMORY_THRESHOLD,
    markdown: Annotated[
        bool, Option("--markdown", help="Print Markdown, for a pull request.")
    ] = False,
) -> None:
    """Show what changed between two leaderboards, and exit with 1 on a regression."""
    from hdsbench.comparison import text
    from hdsbench.comparison.api import compare_leaderboards
    from hdsbench.comparison.changes import Thresholds

    with exit_on_error():
        changes = compare_leaderboards(base, new, Thresholds(accuracy, time, memory), print_warning)
    width = shutil.get_terminal_size().columns
    if markdown:
        typer.echo(text.format_as_markdown(changes))
    else:
        typer.echo(text.format_for_terminal(changes, width))
    raise typer.Exit(int(any(change.verdict == "regression" for change in changes)))
