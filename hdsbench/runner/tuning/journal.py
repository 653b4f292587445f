"""Stores the finished trials of a running search, so that it can resume."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from hdsbench.results.record import Dependencies, Trial
from hdsbench.results.store import name_file_in_errors, write_atomically

_LINE_ADAPTER = TypeAdapter(list[Trial])


class Journal:
    """One JSON line for each job, so that the trials of a stack are stored atomically.

    A second file stores the result of `get_dependencies`: what the trials imported and read.
    """

    def __init__(self, path: Path, get_dependencies: Callable[[], Dependencies]) -> None:
        self._path, self._dependencies_path = path, path.with_suffix(".dependencies.json")
        self._get_dependencies = get_dependencies

    def read_dependencies(self) -> Dependencies | None:
        with suppress(FileNotFoundError, ValidationError):
            return Dependencies.model_validate_json(self._dependencies_path.read_bytes())
        return None

    def read_trials(self) -> list[Trial]:
        """Return the stored trials, except possibly transient failures, which are retried."""
        if not self._path.exists():
            return []
        trials = []
        for line in self._path.read_bytes().splitlines():
            with suppress(ValidationError):  # The line is truncated.
                trials += _LINE_ADAPTER.validate_json(line)
        return [trial for trial in trials if trial.status not in ("oom", "error")]

    def add_trials(self, trials: Sequence[Trial]) -> None:
        with name_file_in_errors(self._path):
            self._path.parent.mkdir(exist_ok=True)
        write_atomically(self._dependencies_path, self._get_dependencies().model_dump_json())
        with name_file_in_errors(self._path), self._path.open("ab") as file:
            file.write(b"\n" + _LINE_ADAPTER.dump_json(list(trials)))

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)
        self._dependencies_path.unlink(missing_ok=True)
