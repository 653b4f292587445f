"""Reading and writing the record files of a leaderboard."""

import json
import math
import os
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from hdsbench.errors import UsageError, format_exception_summary
from hdsbench.results.keys import compute_request_key
from hdsbench.results.record import FORMAT, Record

PREDICTIONS_DIRECTORY = "predictions"
SEARCHES_DIRECTORY = "searches"
ABANDONED_WRITE_AGE_SECONDS = 3600


class Store:
    """The records in `leaderboard_directory`/records, by key.

    A file that cannot be read is skipped. Its name is added to `unreadable_files`, and the error
    message to `read_errors`.
    """

    def __init__(self, leaderboard_directory: Path) -> None:
        self.records_directory = leaderboard_directory / "records"
        self.records: dict[str, Record] = {}
        self.read_errors: list[str] = []
        self.unreadable_files: list[str] = []
        self._file_signatures: dict[Path, tuple[int, ...]] = {}
        self.refresh()

    def refresh(self) -> None:
        """Load the records that another process has added or replaced."""
        for path in sorted(self.records_directory.glob("*.json")):
            try:
                if self._file_signatures.get(path) != (signature := _get_file_signature(path)):
                    self._file_signatures[path] = signature
                    self._register_record(path, read_record(path))
            except (OSError, ValueError) as error:
                if path.name not in self.unreadable_files:
                    self.read_errors.append(
                        f"Record {path} was skipped. {format_exception_summary(error)}"
                    )
                    self.unreadable_files.append(path.name)

    def add(self, record: Record) -> None:
        path = self.records_directory / f"{record.file_stem}.json"
        write_atomically(path, record.model_dump_json() + "\n")
        self._file_signatures[path] = _get_file_signature(path)
        self._register_record(path, record)

    def _register_record(self, path: Path, record: Record) -> None:
        self.records[record.key] = record
        if path.name in self.unreadable_files:
            self.unreadable_files.remove(path.name)

    def find_by_pair(self, record: Record) -> list[Record]:
        """Return the records with the model name and the dataset name of `record`."""
        names = record.model.name, record.dataset.name
        return [r for r in self.records.values() if (r.model.name, r.dataset.name) == names]

    def find_by_request(self, request: Record) -> list[Record]:
        """Return the records whose request key is `request.key`, the latest first."""
        same_pair = self.find_by_pair(request)
        matches = (record for record in same_pair if compute_request_key(record) == request.key)
        return sorted(matches, key=lambda record: record.created_at, reverse=True)

    def get_predictions_path(self, record: Record) -> Path:
        return self.records_directory.with_name(PREDICTIONS_DIRECTORY) / f"{record.file_stem}.csv"

    def get_journal_path(self, record: Record) -> Path:
        return self.records_directory.with_name(SEARCHES_DIRECTORY) / f"{record.file_stem}.jsonl"


def _get_file_signature(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def read_leaderboard(directory: Path, warn: Callable[[str], None]) -> Store:
    """Read an existing leaderboard. Raises UsageError if it has no readable record."""
    store = Store(directory.expanduser())
    for message in store.read_errors:
        warn(message)
    if not store.records:
        raise UsageError(
            f"{directory} contains no readable records. Create them with `hdsbench run --out`."
        )
    return store


def read_record(path: Path) -> Record:
    content = json.loads(path.read_bytes())
    version = content.get("format") if isinstance(content, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise ValueError(
            f"the record has format {version}, but this release reads format {FORMAT}; "
            "upgrade hdsbench to open it"
        )
    if version != FORMAT:
        raise ValueError("the file is not a record")
    record = Record.model_validate(content)
    if not record.failure and not _has_valid_results(record):
        raise ValueError("the record's scores or costs are missing or invalid")
    return record


def _has_valid_results(record: Record) -> bool:
    scores = [item for run in record.runs for item in run.test.items()]
    cost = record.cost
    return (
        record.dataset.metric in dict(scores)
        and all(name in record.metrics and math.isfinite(score) for name, score in scores)
        and all("test" in run.split_sizes for run in record.runs)
        and bool(cost and cost.precompute_seconds and cost.inference_seconds)
    )


def get_result_identity(record: Record) -> str:
    """Return a key that is equal for records that differ only in the code that produced them."""
    model, dataset = record.model, record.dataset
    subject = (
        model.name,
        model.variant,
        model.definition,
        dataset.name,
        dataset.fingerprint,
        dataset.metric,
    )
    return json.dumps([subject, record.table_key, record.hardware.identity], sort_keys=True)


def select_latest_records(records: Iterable[Record]) -> list[Record]:
    """Return the last requested record of each result identity."""
    oldest_first = sorted(records, key=lambda record: record.asked_at)
    return list({get_result_identity(record): record for record in oldest_first}.values())


def label_definitions(records: Sequence[Record]) -> list[Record]:
    """Add `definition` to the variant of models that share a name, to distinguish their labels."""
    definition_counts = Counter(
        name for name, _ in {(r.model.name, r.model.definition) for r in records}
    )

    def add_label(record: Record) -> Record:
        model = record.model
        if not model.definition or definition_counts[model.name] == 1:
            return record
        variant = model.variant | {"definition": model.definition[:6]}
        return record.model_copy(update={"model": model.model_copy(update={"variant": variant})})

    return list(map(add_label, records))


def write_atomically(path: Path, text: str | Iterable[str]) -> None:
    """Write `text` so that, after a crash, `path` has either its old or its full new content."""
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.tmp")
    with name_file_in_errors(path):
        try:
            with temporary_path.open("w", encoding="utf-8", newline="") as file:
                file.writelines([text] if isinstance(text, str) else text)
                file.flush()
                os.fsync(file.fileno())
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)


@contextmanager
def name_file_in_errors(path: Path) -> Iterator[None]:
    """Add `path` to the message of an OSError. The error for a full disk names no file."""
    try:
        yield
    except OSError as error:
        raise OSError(
            f"{path} could not be written: {error.strerror or error}. Previously stored results "
            "are intact; run the same command to resume."
        ) from error


def remove_abandoned_writes(leaderboard_directory: Path) -> None:
    """Delete the temporary files of killed processes. A recent file may still be in use."""
    pattern = f".{'[0-9a-f]' * 32}.tmp"
    for subdirectory in (".", "records", PREDICTIONS_DIRECTORY):
        for path in (leaderboard_directory / subdirectory).glob(pattern):
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > ABANDONED_WRITE_AGE_SECONDS:
                    path.unlink()
