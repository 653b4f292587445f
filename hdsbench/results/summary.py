"""Scores, costs and run counts derived from a single record."""

from collections.abc import Sequence
from statistics import fmean, median, stdev
from typing import Any, Literal

from hdsbench.formatting import MB
from hdsbench.results.record import Record, Run, TrainingProtocol


def get_scores(record: Record, metric: str, subset: Literal["val", "test"] = "test") -> list[float]:
    """Return the value of `metric` in each run where it is defined."""
    run_scores = (run.test if subset == "test" else run.val for run in record.runs)
    return [scores[metric] for scores in run_scores if metric in scores]


def compute_mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


def compute_sample_std(values: Sequence[float]) -> float | None:
    return stdev(values) if len(values) > 1 else None


def count_unimproved_runs(record: Record) -> int:
    return sum(bool(run.training and run.training.never_improved) for run in record.runs)


def is_unconverged(run: Run, protocol: TrainingProtocol) -> bool:
    """Return whether the run reached `protocol.epochs` before early stopping triggered."""
    training = run.training
    return (
        training is not None
        and training.epochs == protocol.epochs
        and training.epochs - training.best_epoch < protocol.patience
    )


def count_unconverged_runs(record: Record) -> int:
    return sum(is_unconverged(run, record.protocol) for run in record.runs)


def count_one_class_runs(record: Record) -> int:
    return sum(run.predicts_one_class for run in record.runs)


def is_one_class_pair(record: Record) -> bool:
    """Return whether at least half of the runs predict one class. Such a pair is never best."""
    return 2 * count_one_class_runs(record) >= len(record.runs) > 0


def is_development_set(record: Record) -> bool:
    return record.dataset.name.lower() in record.model.developed_on


def get_costs(record: Record) -> dict[str, Any]:
    """Return the cost columns. Each timing is the median of its measurements."""
    if not (cost := record.cost):
        return {}
    epoch_counts = [run.training.epochs for run in record.runs if run.training]
    if epoch_counts and cost.epoch_seconds:
        training_seconds = fmean(epoch_counts) * median(cost.epoch_seconds)
    else:
        training_seconds = median(cost.run_seconds or [0])
    return {
        "run_seconds": median(cost.precompute_seconds) + training_seconds,
        "fit_seconds": record.fit_seconds,
        "precompute_ms": 1000 * median(cost.precompute_seconds),
        "epoch_ms": 1000 * median(cost.epoch_seconds) if cost.epoch_seconds else None,
        "inference_ms": 1000 * median(cost.inference_seconds),
        "peak_memory_mb": cost.peak_memory_bytes / MB,
        "parameters": cost.parameters,
        "epoch_mflop": None if cost.epoch_flops is None else cost.epoch_flops / 1e6,
        "features": cost.features,
    }
