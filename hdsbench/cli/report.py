"""`hdsbench report` and `hdsbench view`."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from hdsbench import defaults
from hdsbench.cli.exit_codes import exit_on_error, print_warning
from hdsbench.config import DEFAULTS


def _create_filter_option(plural_noun: str) -> object:
    return Option(metavar="NAMES", help=f"Only these {plural_noun}, separated by commas.")


def report(
    leaderboards: Annotated[
        list[Path] | None, Argument(metavar="[LEADERBOARD]...", show_default=str(DEFAULTS.out))
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The leaderboard to merge or select into.")
    ] = None,
    baseline: Annotated[
        str | None, Option(metavar="MODEL", help="Test this model against each other one.")
    ] = None,
    models: Annotated[list[str] | None, _create_filter_option("models")] = None,
    datasets: Annotated[list[str] | None, _create_filter_option("datasets")] = None,
    formats: Annotated[
        str, Option(metavar="NAMES", help="The formats to write to exports/, or none.")
    ] = ",".join(defaults.EXPORTS),
) -> None:
    """Rebuild a leaderboard from its records, or merge several, and export tables and figures."""
    from hdsbench.report.api import build_report
    from hdsbench.report.text import format_for_terminal

    with exit_on_error():
        directories = leaderboards or [DEFAULTS.out]
        output = build_report(
            directories, out, baseline, models or (), datasets or (), formats, print_warning
        )
    for table in output.tables:
        typer.echo(f"\n{format_for_terminal(table, shutil.get_terminal_size().columns)}")
    typer.echo(f"\nLeaderboard: {output.page.absolute()}")
    for directory in dict.fromkeys(path.parent for path in output.exports):
        typer.echo(f"Exports: {directory.absolute()}")


def view(
    leaderboard: Annotated[Path, Argument(metavar="[LEADERBOARD]")] = DEFAULTS.out,
    serve: Annotated[bool, Option("--serve", help="Serve it even if there is a browser.")] = False,
    port: Annotated[int, Option(min=0, max=65535, help="0 selects a free port.")] = defaults.PORT,
) -> None:
    """Open a leaderboard's page in the browser, or serve it on loopback if there is no browser."""
    from hdsbench.report.server import LOOPBACK, create_server, open_in_browser

    with exit_on_error():
        path = leaderboard.expanduser()
        page = path if leaderboard.is_file() else path / defaults.PAGE
        if not page.exists():
            from hdsbench.report.api import build_report

            build_report([leaderboard], None, None, (), (), (), print_warning)
        if not serve and open_in_browser(page):
            typer.echo(f"Opened {page.absolute()}")
            return
        server = create_server(page, port)
    port = server.server_port
    typer.echo(f"Serving on http://{LOOPBACK}:{port}/ until Ctrl-C.")
    typer.echo(f"From another machine, forward the port: ssh -L {port}:{LOOPBACK}:{port} HOST")
    with server, suppress(KeyboardInterrupt):
        server.serve_forever()
