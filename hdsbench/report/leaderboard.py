"""Creation of a leaderboard directory, and of the four files generated from its records."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hdsbench import defaults
from hdsbench.analysis.result_table import ResultTable, create_result_tables
from hdsbench.errors import UsageError
from hdsbench.report.dataframes import create_results_frame, create_runs_frame, to_csv
from hdsbench.report.page import SIGNATURE, render_document
from hdsbench.results.store import (
    Store,
    label_definitions,
    remove_abandoned_writes,
    select_latest_records,
    write_atomically,
)

_DOCUMENTS = ("README.md", defaults.PAGE)
_CSV_FILES = ("results.csv", "runs.csv")


def open_leaderboard(directory: Path, store: Store | None = None) -> Store:
    """Prepare `directory` for writing, and return its store, which is read unless passed.

    Raises UsageError if the directory is not writable, or if a file that hdsbench did not generate
    would be overwritten.
    """
    store = store or Store(directory)
    try:
        foreign_files = [
            name for name in _DOCUMENTS if not _is_generated_or_absent(directory / name)
        ]
        if not store.records_directory.is_dir():
            foreign_files += [name for name in _CSV_FILES if (directory / name).exists()]
        if foreign_files:
            raise UsageError(
                f"--out {directory} contains a {foreign_files[0]} that hdsbench did not write "
                "and would overwrite. Choose another directory."
            )
        store.records_directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(
            f"--out {directory} cannot be used as a leaderboard: {error.strerror}."
        ) from None
    if not all(os.access(path, os.W_OK) for path in (directory, store.records_directory)):
        raise UsageError(f"--out {directory} is not writable.")
    remove_abandoned_writes(directory)
    return store


def write_leaderboard(
    directory: Path, store: Store, baseline: str | None = None
) -> list[ResultTable]:
    # With concurrent writers, the lock ensures that the last one has read all records.
    with _lock_directory(directory):
        store.refresh()
        if not (records := label_definitions(select_latest_records(store.records.values()))):
            return []
        tables, title = create_result_tables(records, baseline), directory.resolve().name
        for name in _DOCUMENTS:
            document = render_document(name, title, tables, store.unreadable_files)
            write_atomically(directory / name, document)
        write_atomically(directory / "results.csv", to_csv(create_results_frame(records)))
        write_atomically(directory / "runs.csv", to_csv(create_runs_frame(records)))
    return tables


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    """Lock the directory itself, so that no lock file remains among files that users commit."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _is_generated_or_absent(path: Path) -> bool:
    """Check for SIGNATURE. A prefix of it suffices, because a generated file may be truncated."""
    prefix = path.read_bytes()[: len(SIGNATURE)] if path.exists() else b""
    return SIGNATURE.encode().startswith(prefix)
