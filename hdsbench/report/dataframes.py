"""Conversion of records to DataFrames, with one row per pair or one row per run."""

import json
from collections.abc import Iterable
from typing import Any

import pandas as pd

from hdsbench.results.labels import format_variant_label
from hdsbench.results.record import Record, TrainingProtocol
from hdsbench.results.summary import (
    compute_mean,
    compute_sample_std,
    count_one_class_runs,
    count_unconverged_runs,
    count_unimproved_runs,
    get_costs,
    get_scores,
)

_PAIR_COLUMNS = ["model", "variant", "dataset"]
# The column `runs` counts the runs that have a score.
_PROTOCOL_COLUMNS = dict.fromkeys(
    ["splits", *(n for n in TrainingProtocol.model_fields if n != "runs")]
)
_RESULT_COLUMNS = [
    *(
        *_PAIR_COLUMNS,
        "status",
        "reason",
        "metric",
        "mean",
        "std",
        "val_mean",
        "runs",
        "never_improved",
    ),
    *("unconverged", "one_class_runs", "failed_trials", "search_seconds", "run_seconds"),
    *("fit_seconds", "precompute_ms", "epoch_ms", "inference_ms", "peak_memory_mb", "parameters"),
    *("epoch_mflop", "features", "engine", "specialized", "fallbacks", "settings"),
    *_PROTOCOL_COLUMNS,
    *("memory_limit_bytes", "timeout_seconds", "hardware", "fingerprint", "altered", "key"),
]
_RUN_COLUMNS = [
    *(*_PAIR_COLUMNS, "run", "seed", "split", "train_nodes", "val_nodes", "test_nodes"),
    *("metric", "val", "test", "best_epoch", "epochs", "never_improved", "predicts_one_class"),
    *("undefined", "trial", "settings", "details", "key"),
]


def create_results_frame(records: Iterable[Record]) -> pd.DataFrame:
    return _create_frame(
        [_create_result_row(record) for record in records], _RESULT_COLUMNS, ["parameters"]
    )


def create_runs_frame(records: Iterable[Record]) -> pd.DataFrame:
    rows = [
        _create_run_row(record, index) for record in records for index in range(len(record.runs))
    ]
    return _create_frame(rows, _RUN_COLUMNS, ["best_epoch", "epochs", "trial"])


def to_csv(frame: pd.DataFrame) -> str:
    return escape_formulas(frame).to_csv(index=False, lineterminator="\n", float_format="%.10g")


def escape_formulas[Cells: (pd.DataFrame, pd.Series[str])](cells: Cells) -> Cells:
    """Prefix a quote to text that a spreadsheet would evaluate as a formula."""
    return cells.replace(r"^(?![-+][\d.]+$)([=+\-@\t\r])", r"'\1", regex=True)


def _create_frame(
    rows: list[dict[str, Any]], columns: list[str], integer_columns: list[str]
) -> pd.DataFrame:
    """Return a DataFrame with `columns`, followed by the per-metric columns in `rows`."""
    names = dict.fromkeys([*columns, *(name for row in rows for name in row)])
    sparse_rows = [
        {name: value for name, value in row.items() if value is not None} for row in rows
    ]
    frame = pd.DataFrame(sparse_rows, columns=list(names))
    return frame.astype(dict.fromkeys(integer_columns, "Int64"))


def _get_pair_fields(record: Record) -> dict[str, Any]:
    return {
        "model": record.model.name,
        "variant": format_variant_label(record),
        "dataset": record.dataset.name,
        "metric": record.dataset.metric,
        "key": record.key,
    }


def _create_result_row(record: Record) -> dict[str, Any]:
    main_metric, engine = record.dataset.metric, record.engine
    settings = [run.settings for run in record.runs] or [record.model.settings]
    has_varying_settings = any(other != settings[0] for other in settings)
    row = (
        _get_pair_fields(record)
        | get_costs(record)
        | record.protocol.model_dump()
        | {
            "status": record.status,
            "reason": record.failure.reason if record.failure else "",
            "mean": compute_mean(get_scores(record, main_metric)),
            "std": compute_sample_std(get_scores(record, main_metric)),
            "val_mean": compute_mean(get_scores(record, main_metric, "val")),
            "runs": len(get_scores(record, main_metric)),
            "never_improved": count_unimproved_runs(record),
            "unconverged": count_unconverged_runs(record),
            "one_class_runs": count_one_class_runs(record),
            "failed_trials": len(record.failed_trials),
            "search_seconds": record.search_seconds,
            "engine": engine.name if engine else "",
            "specialized": bool(engine and engine.specialized),
            "fallbacks": "; ".join(engine.fallbacks) if engine else "",
            "settings": json.dumps(settings if has_varying_settings else settings[0]),
            "memory_limit_bytes": record.limits.memory_bytes,
            "timeout_seconds": record.limits.timeout_seconds,
            "hardware": record.hardware.identity,
            "fingerprint": record.dataset.fingerprint,
            "altered": record.dataset.altered,
        }
    )
    for metric in record.metrics:
        values = get_scores(record, metric)
        row |= {
            f"test_{metric}": compute_mean(values),
            f"test_{metric}_std": compute_sample_std(values),
        }
    return row


def _create_run_row(record: Record, index: int) -> dict[str, Any]:
    run, main_metric = record.runs[index], record.dataset.metric
    row = _get_pair_fields(record) | {
        "run": index,
        "seed": run.seed,
        "split": run.split,
        **{f"{subset}_nodes": size for subset, size in run.split_sizes.items()},
        "val": run.val.get(main_metric),
        "test": run.test.get(main_metric),
        "predicts_one_class": run.predicts_one_class,
        "undefined": "; ".join(f"{name}: {reason}" for name, reason in run.undefined.items()),
        "trial": run.trial,
        "settings": json.dumps(run.settings),
        "details": json.dumps(run.details),
        **{f"val_{metric}": value for metric, value in run.val.items()},
        **{f"test_{metric}": value for metric, value in run.test.items()},
    }
    if run.training:
        row |= run.training.model_dump(include={"best_epoch", "epochs"})
        row["never_improved"] = run.training.never_improved
    return row
