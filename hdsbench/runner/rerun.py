"""`hdsbench.rerun`: repeats a stored pair with its protocol and settings, without its search."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hdsbench.config import DEFAULTS, get_recorded_options
from hdsbench.errors import UsageError, format_exception_summary
from hdsbench.registry.user_objects import Datasets, Models
from hdsbench.results.store import read_record
from hdsbench.runner.api import get_results_frame, run_benchmark
from hdsbench.runner.request import RunRequest

if TYPE_CHECKING:
    import pandas as pd


def rerun(
    record: str | Path,
    model: Models | None = None,
    dataset: Datasets | None = None,
    *,
    out: str | Path = DEFAULTS.out,
    quiet: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """Run a stored pair again, each run with the settings that the record gives it.

    Args:
        record: A file in a leaderboard's `records` directory.
        model: The model, if the record's name does not identify an installed one.
        dataset: The dataset, if the record's name does not identify an installed one.
        out: The leaderboard that receives the new record.
        quiet: Show no progress.
        **options: `device`, `executor`, `address`, `plugins`, `data_dir` and `save_predictions`,
            as in `run`.

    Returns:
        One row with the columns of results.csv.

    Raises:
        UsageError: The record is unreadable, or the model or the data does not match it.
    """
    request = create_rerun_request(Path(record), model, dataset, out=out, quiet=quiet, **options)
    return get_results_frame(run_benchmark(request), request)


def create_rerun_request(
    path: Path, model: Models | None = None, dataset: Datasets | None = None, **options: Any
) -> RunRequest:
    try:
        record = read_record(path.expanduser())
    except (OSError, ValueError) as error:
        raise UsageError(
            f"{path} is not a record from a leaderboard's records/ directory. "
            f"{format_exception_summary(error)}"
        ) from None
    if record.protocol.trials and not record.trials:
        raise UsageError(f"{path} holds no search: {record.failure and record.failure.reason}.")
    # A tuned pair takes its settings from its trials, except those that --set fixed: `variant`.
    info = record.model
    settings = info.variant if record.trials else info.settings
    recorded_options = get_recorded_options(record) | {
        "models": info.name if model is None else model,
        "datasets": record.dataset.name if dataset is None else dataset,
        "settings": {f"{info.name}.{name}": value for name, value in settings.items()},
        "metric": record.dataset.metric,
        "label_column": record.dataset.options.get("label_column"),
        "force": True,
    }
    request = RunRequest.from_options(**options | recorded_options)
    if record.plugin_files and not request.plugin_files and model is None:
        # The plugin files may have defined only other models.
        from hdsbench.registry.registry import Registry

        if info.name not in Registry().models:
            flags = " ".join(f"--plugin {name}" for name in record.plugin_files)
            raise UsageError(f"{info.name} is not installed. The record was made with {flags}.")
    return replace(request, source_record=record)
