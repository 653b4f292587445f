"""Loads a `Dataset` from the data directory, else from the cache, else by downloading it."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path

from filelock import FileLock

from hdsbench.data.datasets import Data
from hdsbench.data.download import RemoteFile, download, get_cache_directory, is_intact_archive
from hdsbench.data.pyg import convert_to_data
from hdsbench.data.user.preparation import prepare_user_data
from hdsbench.errors import DataError, InputError, UsageError, format_exception_summary
from hdsbench.introspection.tracebacks import format_user_location
from hdsbench.registry.specs import Dataset


@dataclass(frozen=True)
class LoadedDataset:
    """A dataset's data. `altered` lists the data directory's files that fail their checksum."""

    data: Data
    altered: Sequence[Path] = ()


class _CountsMismatchError(DataError):
    """The files were parsed, but the data's size differs from `Dataset.counts`."""


def check_label_column(label_column: str | None, datasets: Sequence[Dataset]) -> None:
    if label_column and not any(dataset.is_user_data for dataset in datasets):
        raise UsageError(
            f"--label-column {label_column} applies to your own data, and none is given."
        )


def get_main_metric(dataset: Dataset, data: Data) -> str:
    return data.metric or dataset.metric


def load_dataset(
    dataset: Dataset, data_directory: Path | None, label_column: str | None = None
) -> LoadedDataset:
    if label_column and dataset.is_user_data:
        dataset = replace(dataset, load=partial(dataset.load, label_column=label_column))
    local_paths = {
        file: path
        for file in dataset.files
        if data_directory and (path := file.find_local_path(data_directory))
    }
    # Error messages tell the user to put manual downloads in this directory.
    if data_directory and os.access(data_directory, os.W_OK):
        manual_directory = data_directory
    else:
        manual_directory = get_cache_directory()
    try:
        altered = [path for file, path in local_paths.items() if file.fails_checksum(path)]
        return LoadedDataset(_read_or_download(dataset, local_paths, manual_directory), altered)
    except (DataError, OSError) as error:
        error_type = InputError if isinstance(error.__cause__, UsageError) else DataError
        raise error_type(f"Dataset {dataset.name}: {error}") from error


def _read_or_download(
    dataset: Dataset, local_paths: dict[RemoteFile, Path], manual_directory: Path
) -> Data:
    """Read the dataset. A read error never deletes a file, since the parser may be at fault."""
    cached_paths = {
        file: get_cache_directory() / file.path for file in dataset.files if file not in local_paths
    }
    unpinned = [file for file in cached_paths if not file.sha256]
    downloaded = _download_missing(cached_paths, manual_directory)
    try:
        return _read_files(dataset, local_paths | cached_paths)
    except DataError as error:
        read_error = error
    # An earlier run may have cached a corrupt file that has no checksum or CRC to verify it.
    has_count_mismatch = isinstance(read_error.__cause__, _CountsMismatchError)
    unverified_paths = {
        file: cached_paths[file]
        for file in unpinned
        if file not in downloaded
        and (has_count_mismatch or not is_intact_archive(cached_paths[file]))
    }
    if unverified_paths:
        try:
            with _lock_cache():
                _download_files(unverified_paths, manual_directory)
        except (DataError, OSError) as error:
            raise DataError(f"{read_error}\nCould not replace the cached files: {error}") from error
        try:
            return _read_files(dataset, local_paths | cached_paths)
        except DataError as error:
            read_error = error
    if not unpinned:
        raise read_error
    raise DataError(
        f"{read_error}\nThe downloaded files stay in the cache. They have no checksum: if they are "
        "wrong, delete them or download them manually.\n"
        + _format_sources(unpinned, manual_directory)
    ) from read_error.__cause__


def _download_missing(
    cached_paths: dict[RemoteFile, Path], manual_directory: Path
) -> list[RemoteFile]:
    """Download the files that are absent or fail their checksum, and return them."""
    # A cache that has all the files is only read, so it may be full or read-only.
    if not (missing := _find_missing(cached_paths)):
        return []
    with _lock_cache():
        # Another process may have downloaded them while it held the lock.
        _download_files(_find_missing(missing), manual_directory)
    return list(missing)


def _find_missing(paths: dict[RemoteFile, Path]) -> dict[RemoteFile, Path]:
    return {
        file: path
        for file, path in paths.items()
        if not path.is_file() or file.fails_checksum(path)
    }


def _lock_cache() -> AbstractContextManager[object]:
    get_cache_directory().mkdir(parents=True, exist_ok=True)
    return FileLock(get_cache_directory() / "download.lock")


def _download_files(targets: dict[RemoteFile, Path], manual_directory: Path) -> None:
    for index, (file, target) in enumerate(targets.items()):
        try:
            download(file, target)
        except (OSError, ValueError) as error:
            raise DataError(
                f"the download failed. {format_exception_summary(error)}\n"
                "Try again, or download the files manually.\n"
                + _format_sources(list(targets)[index:], manual_directory)
            ) from error


def _format_sources(remote_files: list[RemoteFile], manual_directory: Path) -> str:
    lines = []
    for directory, files in groupby(
        remote_files, lambda file: (manual_directory / file.path).parent
    ):
        lines.append(f"Put these in {directory}:")
        for file in files:
            name = Path(file.path).name
            lines.append(f"  {file.url}" + ("" if file.url.endswith(f"/{name}") else f" as {name}"))
    return "\n".join(lines)


def _read_files(dataset: Dataset, paths: dict[RemoteFile, Path]) -> Data:
    ordered_paths = [paths[file] for file in dataset.files]
    prefix = f"Could not read the files in {ordered_paths[0].parent}. " if ordered_paths else ""
    try:
        data = convert_to_data(dataset.load(*ordered_paths))
        if dataset.is_user_data:
            data = prepare_user_data(data)
        has_unpinned_file = any(not file.sha256 for file in dataset.files)
        if has_unpinned_file and dataset.counts not in (None, data.counts):
            raise _CountsMismatchError(f"expected {dataset.counts}, found {data.counts}")
    except (Exception, SystemExit) as error:
        if isinstance(error, DataError | UsageError):
            cause = str(error)
        else:
            cause = f"{format_exception_summary(error)}{format_user_location(error)}"
        raise DataError(f"{prefix}{cause}") from error
    return data
