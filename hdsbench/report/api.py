"""`hdsbench.make_report`: merges, rebuilds and exports leaderboards from their records."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from hdsbench import defaults
from hdsbench.analysis.result_table import ResultTable
from hdsbench.config import DEFAULTS
from hdsbench.errors import UsageError, create_unknown_name_error
from hdsbench.formatting import normalize_name
from hdsbench.report.exports import export_tables
from hdsbench.report.leaderboard import open_leaderboard, write_leaderboard
from hdsbench.results.labels import format_model_label
from hdsbench.results.record import Record
from hdsbench.results.store import Store, read_leaderboard

Names = str | Sequence[str]


class Report(NamedTuple):
    tables: list[ResultTable]
    page: Path
    exports: list[Path]


def make_report(
    boards: str | Path | Sequence[str | Path] = DEFAULTS.out,
    *,
    out: str | Path | None = None,
    baseline: str | None = None,
    models: Names = (),
    datasets: Names = (),
    formats: Names = defaults.EXPORTS,
) -> list[Path]:
    """Rebuild a leaderboard from its records and export it, as `hdsbench report` does.

    No model is run. An unreadable record is skipped with a warning. `models`, `datasets` and
    `formats` each take a sequence of names or a comma-separated string.

    Args:
        boards: The directory of a leaderboard, or several directories to merge.
        out: The leaderboard directory to write. It is required for merging or selecting; by
            default, the input leaderboard is rebuilt in place.
        baseline: A model to test against each other model. By default, all pairs of models are
            tested.
        models: The models to include. By default, all.
        datasets: The datasets to include. By default, all.
        formats: The formats to write to `exports/`: "json", "tex", "svg" and "pdf", or "none".

    Returns:
        The path of the HTML page, followed by the paths of the exported files.

    Raises:
        UsageError: If a name is unknown, if a leaderboard or the selection has no records, or if
            `out` is required but missing, is not writable, or contains records outside the
            selection or files of another program that would be overwritten.
    """
    directories = [Path(boards)] if isinstance(boards, str | Path) else list(map(Path, boards))
    report = build_report(directories, out, baseline, models, datasets, formats, warnings.warn)
    return [report.page, *report.exports]


def build_report(
    directories: Sequence[Path],
    out: str | Path | None,
    baseline: str | None,
    models: Names,
    datasets: Names,
    formats: Names,
    warn: Callable[[str], None],
) -> Report:
    export_formats = _resolve_names("format", formats, [*defaults.EXPORTS, "none"]) - {"none"}
    if out is None and (len(directories) != 1 or models or datasets):
        raise UsageError(
            "Merging or selecting creates a new leaderboard. Specify its directory with --out."
        )
    input_stores = [read_leaderboard(directory, warn) for directory in directories]
    input_records = [record for store in input_stores for record in store.records.values()]
    records = _select_records(input_records, models, datasets)
    output_directory = Path(directories[0] if out is None else out).expanduser()
    store = input_stores[0] if out is None else Store(output_directory)
    if (models or datasets) and store.records.keys() - {record.key for record in records}:
        raise UsageError(
            f"--out {output_directory} contains pairs that are not selected. "
            "Choose a new directory."
        )
    if baseline:
        all_records = [*records, *store.records.values()]
        labels = {name for r in all_records for name in (r.model.name, format_model_label(r))}
        baseline = _resolve_name("--baseline", baseline, sorted(labels))
    open_leaderboard(output_directory, store)
    for record in records:
        if record.key not in store.records or store.records[record.key].asked_at < record.asked_at:
            store.add(record)
    store.unreadable_files = sorted(
        {name for source in (store, *input_stores) for name in source.unreadable_files}
    )
    tables = write_leaderboard(output_directory, store, baseline)
    for table in tables:
        if baseline and not table.baseline:
            warn(
                f"--baseline {baseline} does not match exactly one row in the table of "
                f"{table.title}, so all pairs of models are tested."
            )
    export_paths = export_tables(tables, output_directory / "exports", export_formats)
    return Report(tables, output_directory / defaults.PAGE, export_paths)


def _select_records(records: list[Record], models: Names, datasets: Names) -> list[Record]:
    all_models = dict.fromkeys(record.model.name for record in records)
    all_datasets = dict.fromkeys(record.dataset.name for record in records)
    model_names = _resolve_names("model", models, all_models) or all_models
    dataset_names = _resolve_names("dataset", datasets, all_datasets) or all_datasets
    selected = [
        r for r in records if r.model.name in model_names and r.dataset.name in dataset_names
    ]
    if not selected:
        raise UsageError("None of the selected models has a record on the selected datasets.")
    return selected


def _resolve_names(noun: str, requested: Names, valid_names: Iterable[str]) -> set[str]:
    choices = list(dict.fromkeys(valid_names))
    names = (requested if isinstance(requested, str) else ",".join(requested)).split(",")
    return {_resolve_name(noun, name, choices) for name in names if name.strip()}


def _resolve_name(noun: str, name: str, choices: Sequence[str]) -> str:
    matches = [choice for choice in choices if normalize_name(choice) == normalize_name(name)]
    if not matches:
        raise create_unknown_name_error(noun, name, choices)
    # Records from different runs may have both "a_b" and "a-b". Prefer the requested spelling.
    return next((match for match in matches if match.lower() == name.strip().lower()), matches[0])
