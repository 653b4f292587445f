"""Measures a job's precomputations. A cached value is charged as if it had been computed."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Any

import torch

from hdsbench.graph.precompute import Key, Precomputations
from hdsbench.training.isolation import RunIsolation
from hdsbench.training.randomness import get_rng_states
from hdsbench.worker.job_monitor import JobMonitor
from hdsbench.worker.precompute_cache import (
    MEMORY_TOLERANCE_BYTES,
    CacheEntryCost,
    CorruptCacheEntryError,
    PrecomputeCache,
)

# A shorter computation is faster to repeat than to write and read.
MIN_CACHED_SECONDS = 0.05


@dataclass
class _NestedCost:
    """The time and the retained memory of the precomputations that another one has called."""

    seconds: float = 0.0
    allocated_bytes: int = 0


class PrecomputeProfiler:
    """Becomes the resolver of `precomputations`, and loads or computes each missing value."""

    def __init__(
        self,
        precomputations: Precomputations,
        isolation: RunIsolation,
        monitor: JobMonitor,
        cache: PrecomputeCache,
    ) -> None:
        self._precomputations, self._isolation = precomputations, isolation
        self._monitor, self._cache = monitor, cache
        self._seconds: dict[Key, float] = {}
        self._deterministic_keys: set[Key] = set()
        self._loaded_keys: set[Key] = set()
        self._stored_peak_bytes: dict[Key, int] = {}
        self._call_stack: list[_NestedCost] = []
        precomputations.resolver = self._resolve_value

    @property
    def seconds(self) -> float:
        return self._monitor.transform_seconds + sum(self._seconds.values())

    def remeasure_seconds(self) -> float:
        """Recompute the values that were not loaded from the cache, and return the new total."""
        self._isolation.release_results(retained_keys=self._loaded_keys)
        self._precomputations.recompute(retained_keys=self._loaded_keys)
        return self.seconds

    def publish_entries(self) -> None:
        """Make the stored values available to later jobs, with their latest timings."""
        self._isolation.restore()
        # A value may then depend on this job's labels, or on a file that no later job records.
        if self._isolation.has_changed_code_state or self._monitor.recorder.accesses.files:
            return
        for key, peak_bytes in self._stored_peak_bytes.items():
            dependencies = self._precomputations.dependencies[key]
            cost = CacheEntryCost(self._seconds[key], peak_bytes, dependencies)
            self._cache.store_cost(key, cost)

    def _resolve_value(self, key: Key, compute: Callable[[], Any]) -> Any:
        monitor, meter = self._monitor, self._monitor.meter
        with nullcontext() if self._call_stack else monitor.track_precomputation():
            start, start_bytes = monitor.read_clock(), meter.get_allocated_bytes()
            self._call_stack.append(_NestedCost())
            try:
                if cost := self._cache.load_cost(key):
                    with suppress(CorruptCacheEntryError):
                        return self._isolation.track_result(key, self._load_value(key, cost))
                return self._isolation.track_result(key, self._compute_value(key, compute))
            finally:
                self._call_stack.pop()
                if self._call_stack:
                    caller = self._call_stack[-1]
                    caller.seconds += monitor.read_clock() - start
                    caller.allocated_bytes += meter.get_allocated_bytes() - start_bytes

    def _load_value(self, key: Key, cost: CacheEntryCost) -> Any:
        meter = self._monitor.meter
        for dependency in cost.dependencies:
            self._precomputations.get(dependency)
        peak_bytes = meter.get_allocated_bytes() + cost.peak_bytes
        value = self._cache.load_value(key)
        # Allocate the computation's working memory, so that the peak and the limit include it.
        working_bytes = max(peak_bytes - meter.get_allocated_bytes(), 0)
        torch.ones(working_bytes, dtype=torch.uint8, device=self._monitor.device)
        self._seconds[key] = cost.seconds
        self._loaded_keys.add(key)
        self._deterministic_keys.add(key)
        return value

    def _compute_value(self, key: Key, compute: Callable[[], Any]) -> Any:
        monitor, meter = self._monitor, self._monitor.meter
        nested, is_first_call = self._call_stack[-1], key not in self._seconds
        rng_states = get_rng_states(monitor.device)
        start_bytes, start_peak_bytes = meter.get_allocated_bytes(), meter.get_peak_bytes()
        start = monitor.read_clock() - nested.seconds
        value = compute()
        self._seconds[key] = monitor.read_clock() - nested.seconds - start
        # A random value depends on the seed and on the calling model's weight initialisation.
        has_used_rng = rng_states != get_rng_states(monitor.device)
        dependencies = self._precomputations.dependencies[key]
        if has_used_rng or not self._deterministic_keys.issuperset(dependencies):
            return value
        self._deterministic_keys.add(key)
        peak_bytes = meter.get_peak_bytes() - start_bytes - nested.allocated_bytes
        # An earlier and higher peak hides the peak of this computation.
        is_peak_measured = (
            meter.get_peak_bytes() > start_peak_bytes or peak_bytes < MEMORY_TOLERANCE_BYTES
        )
        if is_first_call and is_peak_measured and self._seconds[key] > MIN_CACHED_SECONDS:
            # Store it now, before the model can modify it.
            self._cache.store_value(key, value, peak_bytes)
            self._stored_peak_bytes[key] = peak_bytes
        return value
