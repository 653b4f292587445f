"""`hdsbench.Gate`: regression checks against a stored baseline."""

import gc
import json
import math
import os
import shutil
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from hdsbench import defaults
from hdsbench.comparison import text
from hdsbench.comparison.api import compare_leaderboards
from hdsbench.comparison.changes import Change, Thresholds
from hdsbench.errors import UsageError, ignore_expected_warnings
from hdsbench.registry.user_objects import Datasets, ModelLike
from hdsbench.results.store import write_atomically
from hdsbench.runner.api import run
from hdsbench.testing.paired_timing import PairedTimer, create_timed_fit

MIN_ROUNDS = 3
# Used for a ratio above the early-accept limit, and for a new baseline.
MAX_ROUNDS = 15
_RENEW_HINT = "If the change is intended, renew the baseline."
_test_by_baseline: dict[Path, str | None] = {}


@dataclass(frozen=True)
class Gate:
    """Regression checks of accuracy, memory and speed against a baseline, for use in tests.

    All work runs on one CPU thread, so that a baseline is valid on other machines.

    Attributes:
        baseline: The directory that stores the baseline.
        renew: Rewrite the baseline instead of failing on a difference.
        accuracy: The accuracy threshold of `hdsbench.compare`, in points.
        memory: The allowed increase in peak memory, in percent.
        speed: The allowed increase in the time ratio of `check_speed`, in percent.
    """

    baseline: str | Path
    renew: bool = False
    accuracy: float = defaults.ACCURACY_THRESHOLD
    memory: float = defaults.MEMORY_THRESHOLD
    speed: float = 40.0

    def check_results(self, *runs: Mapping[str, Any]) -> None:
        """Run benchmarks into one leaderboard, and compare it with `baseline`/records.

        Args:
            *runs: The keyword arguments of each call of `hdsbench.run`, except `out`, `device` and
                `quiet`.

        Raises:
            AssertionError: There is no baseline, a pair failed, a score or a status changed, or
                peak memory regressed.
            UsageError: Another test already uses this `baseline` for its results.
        """
        records_directory = Path(self.baseline, "records")
        test = os.environ.get("PYTEST_CURRENT_TEST")
        if _test_by_baseline.setdefault(records_directory.resolve(), test) != test:
            raise UsageError(
                f"Another test stores its results in {self.baseline}. Pass all runs to one call of "
                "check_results, or give each test a Gate with a separate baseline directory."
            )
        if not self.renew and not records_directory.is_dir():
            raise AssertionError(f"There is no baseline in {self.baseline} yet. Renew it first.")
        with TemporaryDirectory() as out, _use_single_thread():
            tables = [run(**options, out=out, device="cpu", quiet=True) for options in runs]
            rows = [row for table in tables for row in table.itertuples()]
            _check_statuses(rows)
            if self.renew:
                shutil.rmtree(records_directory, ignore_errors=True)
                shutil.copytree(Path(out, "records"), records_directory)
            thresholds = Thresholds(self.accuracy, math.inf, self.memory)
            changes = compare_leaderboards(
                Path(self.baseline), Path(out), thresholds, warnings.warn
            )
        if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
            with Path(summary).open("a", encoding="utf-8") as file:
                print(text.format_as_markdown(changes), file=file)
        if any(map(_is_gate_failure, changes)):
            raise AssertionError(
                "The results differ from the baseline. Runs are seeded, so any change in a score "
                f"fails.\n{text.format_for_terminal(changes, 120)}\n{_RENEW_HINT}"
            )

    def check_speed(
        self,
        benchmark: Any,
        model: ModelLike,
        dataset: Datasets,
        plain: Callable[[], object],
        **options: Any,
    ) -> None:
        """Time a pair's fit alternately with `plain`, and compare the ratio with the baseline's.

        The ratios are stored in `baseline`/speed.json.

        Args:
            benchmark: The `benchmark` fixture of pytest-benchmark.
            model: One model, as in `hdsbench.run`.
            dataset: One dataset, as in `hdsbench.run`.
            plain: A function without arguments that trains a reference model in plain PyG.
            **options: Other options of `hdsbench.run`.

        Raises:
            AssertionError: The baseline has no ratio for the pair, or the median ratio exceeds it
                by more than `speed` percent.
        """
        path = Path(self.baseline, "speed.json")
        pair, fit = create_timed_fit(model, dataset, options)
        ratios = json.loads(path.read_bytes()) if path.exists() else {}
        if not self.renew and pair not in ratios:
            raise AssertionError(f"{path} has no ratio for {pair} yet. Renew the baseline first.")
        baseline_ratio = 0 if self.renew else ratios[pair]
        max_ratio = baseline_ratio * (1 + self.speed / 100)
        # Stopping at `max_ratio` would let a slow fit pass because of noise in one round.
        early_accept_ratio = (baseline_ratio + max_ratio) / 2
        with _use_single_thread(), _freeze_garbage_collector(), warnings.catch_warnings():
            ignore_expected_warnings()
            timer = PairedTimer(fit, plain)
            benchmark.pedantic(timer.time_candidate, setup=timer.time_reference, rounds=MIN_ROUNDS)
            while timer.ratio > early_accept_ratio and len(timer.candidate_seconds) < MAX_ROUNDS:
                timer.time_reference()
                timer.time_candidate()
        benchmark.extra_info["ratio to plain PyG"] = timer.ratio
        if self.renew:
            path.parent.mkdir(parents=True, exist_ok=True)
            ratios[pair] = float(f"{timer.ratio:.3g}")
            write_atomically(path, json.dumps(ratios, indent=2, sort_keys=True) + "\n")
        elif timer.ratio > max_ratio:
            raise AssertionError(
                f"{pair} is {timer.ratio / baseline_ratio:.1f}x slower: it takes {timer.ratio:.3g} "
                f"times as long as plain PyG, and the baseline's ratio is {baseline_ratio}. "
                f"{_RENEW_HINT}"
            )


def _check_statuses(rows: Sequence[Any]) -> None:
    # A baseline without any successful pair could not detect a regression.
    allowed = {"ok", "unsupported"} if any(row.status == "ok" for row in rows) else {"ok"}
    for row in rows:
        if row.status not in allowed:
            raise AssertionError(f"{row.model} on {row.dataset} is {row.status}: {row.reason}")


def _is_gate_failure(change: Change) -> bool:
    """Seeded runs are deterministic, so any score change fails. A gain may be label leakage."""
    has_changed = change.aspect in ("accuracy", "status") and change.verdict != "same"
    return has_changed or change.verdict == "regression"


@contextmanager
def _use_single_thread() -> Iterator[None]:
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)


@contextmanager
def _freeze_garbage_collector() -> Iterator[None]:
    """Call gc.freeze() as workers do: one collection over torch takes as long as a small fit."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
