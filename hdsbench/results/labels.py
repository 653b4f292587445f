"""Labels, score texts and warnings that describe a record."""

from collections.abc import Sequence
from statistics import fmean

from hdsbench.formatting import format_settings, pluralize
from hdsbench.results.record import Record
from hdsbench.results.summary import (
    compute_sample_std,
    count_one_class_runs,
    count_unconverged_runs,
    get_scores,
)

STATUS_LABELS = {"oom": "OOM", "timeout": "time-out"}


def format_variant_label(record: Record) -> str:
    return format_settings(record.model.variant)


def format_model_label(record: Record) -> str:
    variant = format_variant_label(record)
    return f"{record.model.name} ({variant})" if variant else record.model.name


def format_pair_label(record: Record) -> str:
    return f"{format_model_label(record)} on {record.dataset.name}"


def format_score_cell(record: Record, metric: str | None = None) -> str:
    """Return mean ± sd of `metric`, by default the main metric, or the status of a failure."""
    if record.failure:
        return STATUS_LABELS.get(record.status, record.status)
    metric = metric or record.dataset.metric
    values = get_scores(record, metric)
    if not values:
        return "–"
    moments = (fmean(values), compute_sample_std(values))
    return " ± ".join(format_score(value, record, metric) for value in moments if value is not None)


def format_score(value: float, record: Record, metric: str | None = None) -> str:
    is_percentage = record.metrics[metric or record.dataset.metric].unit == "%"
    return f"{value:.1f}" if is_percentage else f"{value:.4g}"


def format_unconverged_warning(records: Sequence[Record]) -> str:
    """Return "" if no run is unconverged. All `records` must have the same protocol."""
    if not (count := sum(map(count_unconverged_runs, records))):
        return ""
    runs, limit = pluralize(count, "run"), pluralize(records[0].protocol.epochs, "epoch")
    return f"{runs} reached the limit of {limit} while still improving; raise --epochs"


def format_one_class_warning(record: Record) -> str:
    count, total = count_one_class_runs(record), pluralize(len(record.runs), "run")
    return f"{format_model_label(record)} predicts one class in {count} of {total}" if count else ""


def format_undefined_metric_warning(record: Record) -> str:
    metric, run_count = record.dataset.metric, len(record.runs)
    defined_count = len(get_scores(record, metric))
    if defined_count == run_count:
        return ""
    return f"{metric} is defined in only {defined_count} of {run_count} runs"
