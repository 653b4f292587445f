"""`hdsbench study`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from hdsbench import defaults
from hdsbench.cli.exit_codes import exit_on_error
from hdsbench.cli.options import collect_options, create_option


def study(
    name: Annotated[
        str, Argument(metavar="STUDY", help="Such as training-size. `hdsbench list` shows all.")
    ],
    models: list[str] | None = create_option("models", show_default="the study's"),
    datasets: list[str] | None = create_option("datasets", show_default="the study's"),
    out: Annotated[
        Path, Option(metavar="DIR", help="The directory for its tables, figure and leaderboard.")
    ] = Path(defaults.STUDIES_OUT),
    device: str = create_option("device"),
    runs: int = create_option("runs"),
    seed: int = create_option("seed"),
    epochs: int = create_option("epochs"),
    patience: int = create_option("patience"),
    min_epochs: int = create_option("min_epochs"),
    early_stopping: str = create_option("early_stopping"),
    settings: list[str] | None = create_option("settings"),
    tune: int = create_option("tune"),
    metric: str | None = create_option("metric"),
    label_column: str | None = create_option("label_column"),
    memory_limit: str | None = create_option("memory_limit"),
    timeout: float | None = create_option("timeout"),
    plugins: list[Path] | None = create_option("plugins"),
    data_dir: Path | None = create_option("data_dir"),
    force: bool = create_option("force"),
    executor: str = create_option("executor"),
    address: str | None = create_option("address"),
    quiet: bool = create_option("quiet"),
) -> None:
    """Run a study, and write its tables and figure."""
    from hdsbench.studies.api import run_study

    with exit_on_error():
        findings, files, has_errors = run_study(name, **collect_options(locals()))
    for title, table in {"": findings.table, **(findings.more_tables or {})}.items():
        cells = table.astype(object).where(table.notna(), None)
        typer.echo(f"\n{title}\n" if title else "")
        typer.echo(cells.to_markdown(index=False, tablefmt="simple", floatfmt=".2f"))
    typer.echo("\n" + "\n".join(str(file.absolute()) for file in files))
    raise typer.Exit(int(has_errors))
