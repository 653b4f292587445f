"""`hdsbench.compare`, and the implementation that it shares with the command line."""

import warnings
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from hdsbench import defaults
from hdsbench.comparison.changes import Change, Thresholds
from hdsbench.comparison.pairs import find_changes
from hdsbench.errors import UsageError
from hdsbench.results.labels import format_variant_label
from hdsbench.results.store import read_leaderboard


def compare(
    base: str | Path,
    new: str | Path,
    *,
    accuracy: float = defaults.ACCURACY_THRESHOLD,
    time: float = defaults.TIME_THRESHOLD,
    memory: float = defaults.MEMORY_THRESHOLD,
) -> pd.DataFrame:
    """Compare two leaderboards, as `hdsbench compare` does.

    Pass `math.inf` as a threshold to skip that comparison.

    Args:
        base: The directory of the leaderboard to compare with.
        new: The directory of the leaderboard to evaluate.
        accuracy: The tolerated change in the mean of the main metric: in points if the metric is
            a percentage, and otherwise in percent of the base's mean.
        time: The tolerated increase of a timing, in percent.
        memory: The tolerated increase of peak memory, in percent.

    Returns:
        One row per measure of each pair, with the columns `model`, `variant`, `dataset`, `aspect`,
        `measure`, `base`, `new`, `verdict`, `note` and `key`. `verdict` is "regression",
        "improvement", "unclear" (above the threshold but within the noise), "changed", "new",
        "skipped" or "same".

    Raises:
        UsageError: If a threshold is negative or NaN, if either leaderboard has no readable
            record, or if a record of `base` is unreadable.
    """
    thresholds = Thresholds(accuracy, time, memory)
    return pd.DataFrame(
        {
            "model": change.record.model.name,
            "variant": format_variant_label(change.record),
            "dataset": change.record.dataset.name,
            **{name: value for name, value in vars(change).items() if name != "record"},
            "key": change.record.key,
        }
        for change in compare_leaderboards(Path(base), Path(new), thresholds, warnings.warn)
    )


def compare_leaderboards(
    base: Path, new: Path, thresholds: Thresholds, warn: Callable[[str], None]
) -> list[Change]:
    base_store, new_store = read_leaderboard(base, warn), read_leaderboard(new, warn)
    if unreadable_files := base_store.unreadable_files:
        raise UsageError(
            f"Cannot compare with base={base}: regressions would be missed for its unreadable "
            f"record files ({', '.join(unreadable_files)}). Restore or delete them."
        )
    return find_changes(base_store.records.values(), new_store.records.values(), thresholds)
