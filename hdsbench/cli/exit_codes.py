"""Error output and exit codes of the commands."""

from collections.abc import Iterator
from contextlib import contextmanager

import typer

from hdsbench.errors import DataError, UsageError


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Turn an expected error into a one-line message and an exit code."""
    try:
        yield
    except (UsageError, DataError, OSError) as error:
        print_error(error)
        raise typer.Exit(get_exit_code(error)) from None
    except KeyboardInterrupt:
        typer.echo("Stopped. Finished pairs are kept, and the same command resumes.", err=True)
        raise typer.Exit(130) from None


def get_exit_code(error: Exception) -> int:
    return 2 if isinstance(error, UsageError) else 1


def print_error(error: Exception) -> None:
    typer.secho(f"Error: {error}", fg="red", err=True)


def print_warning(message: str) -> None:
    typer.secho(message, fg="yellow", err=True)
