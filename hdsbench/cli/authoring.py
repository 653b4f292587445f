"""`hdsbench new` and `hdsbench check`."""

from __future__ import annotations

import shlex
import shutil
import textwrap
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument

from hdsbench.cli.exit_codes import exit_on_error
from hdsbench.cli.options import create_option

if TYPE_CHECKING:
    from hdsbench.testing.contract.check_result import CheckResult

_COLOR_BY_OUTCOME = {"ok": "green", "failed": "red", "skipped": "yellow", "note": "cyan"}
_INDENT = " " * 11


def new(
    directory: Annotated[
        Path, Argument(metavar="NAME", help="The model's name, and the directory to create.")
    ],
) -> None:
    """Write an installable plugin package with a working model and a test."""
    from hdsbench.scaffold import write_package

    with exit_on_error():
        name, files = write_package(directory)
    typer.echo("\n".join(map(str, files)))
    typer.echo(f"\nNext:\n  pip install -e {shlex.quote(str(directory.absolute()))}")
    typer.echo(f"  hdsbench check {name}\n  hdsbench run --models {name},gcn")


def check(
    targets: Annotated[
        list[str] | None,
        Argument(
            help="Plugin files, installed plugins, models, datasets or metrics.",
            show_default="the --plugin files, or else everything",
        ),
    ] = None,
    models: list[str] | None = create_option("models", show_default="none"),
    plugins: list[Path] | None = create_option("plugins"),
    device: str = create_option("device"),
    data_dir: Path | None = create_option("data_dir"),
) -> None:
    """Check plugins against the contract, and show the engine of each model."""
    from hdsbench.testing.contract.api import run_checks

    outcomes = []
    with exit_on_error():
        results = run_checks([*(targets or ()), *(models or ())], plugins or (), device, data_dir)
        for subject, subject_results in groupby(results, lambda result: result.subject):
            typer.secho(subject, bold=True)
            for result in subject_results:
                _print_result(result)
                outcomes.append(result.outcome)
    counts = (outcomes.count(outcome) for outcome in ("ok", "failed", "skipped"))
    typer.echo("\n{} passed, {} failed, {} skipped".format(*counts))
    raise typer.Exit(int("failed" in outcomes))


def _print_result(result: CheckResult) -> None:
    typer.secho(f"  {result.outcome:<9}", fg=_COLOR_BY_OUTCOME[result.outcome], nl=False)
    paragraphs = f"{result.check}: {result.explanation}".removesuffix(": ").splitlines()
    width = max(shutil.get_terminal_size().columns - len(_INDENT), 40)
    lines = [
        line
        for paragraph in paragraphs
        for line in textwrap.wrap(paragraph, width, break_long_words=False, break_on_hyphens=False)
    ]
    typer.echo(f"\n{_INDENT}".join([*lines, *result.traceback.splitlines()]))
