"""Detection of changes in time and memory that exceed the measurement noise."""

from collections.abc import Iterator
from statistics import median

from hdsbench.comparison.changes import Change, ChangeStatus
from hdsbench.formatting import MB
from hdsbench.results.record import Cost, Record

# By timing name, the difference below which a change is treated as jitter.
NOISE_FLOOR_SECONDS = {"epoch": 1e-4, "inference": 1e-4, "precompute": 2e-3, "run": 2e-3}
# Resident memory changes in huge pages of 2 MB. GPU memory is measured exactly.
CPU_MEMORY_NOISE_BYTES = 4 * MB


def find_time_changes(base: Record, new: Record, threshold_percent: float) -> Iterator[Change]:
    assert base.cost is not None
    assert new.cost is not None
    # A GPU's identity omits the thread count, which still affects an SVM that runs on the CPU.
    if len({(r.hardware.identity, r.hardware.threads) for r in (base, new)}) > 1:
        labels = base.hardware.identity, new.hardware.identity
        yield Change(new, "time", "time", *labels, "skipped", "the hardware or threads differ")
        return
    for name in NOISE_FLOOR_SECONDS:
        before, after = _get_measurements(base.cost, name), _get_measurements(new.cost, name)
        if before and after:
            milliseconds = 1000 * median(before), 1000 * median(after)
            verdict, note = _classify_timing(base.cost, new.cost, name, 1 + threshold_percent / 100)
            yield Change(new, "time", f"{name} ms", *milliseconds, verdict, note)


def _get_measurements(cost: Cost, timing: str) -> list[float]:
    return getattr(cost, f"{timing}_seconds")


def _classify_timing(
    base: Cost, new: Cost, timing: str, max_ratio: float
) -> tuple[ChangeStatus, str]:
    fast, slow = sorted([base, new], key=lambda cost: median(_get_measurements(cost, timing)))
    fast_seconds, slow_seconds = _get_measurements(fast, timing), _get_measurements(slow, timing)
    limit = max(
        median(fast_seconds) * max_ratio, median(fast_seconds) + NOISE_FLOOR_SECONDS[timing]
    )
    if median(slow_seconds) <= limit:
        return "same", ""
    if min(len(fast_seconds), len(slow_seconds)) < 2:
        return "unclear", "measured once"
    # Interference only adds time, so the minimum is the most reliable slow measurement.
    if min(slow_seconds) <= limit:
        return "unclear", "not in every measurement"
    fast_calibration = fast.yardstick_seconds.get(timing)
    slow_calibration = slow.yardstick_seconds.get(timing)
    drift = 1.0
    if fast_calibration and slow_calibration:
        drift = max(slow_calibration / fast_calibration, 1)
    if min(slow_seconds) <= limit * drift:
        return "unclear", f"the machine's speed differed by {drift:.1f}x"
    cpu_wait_fraction = min(slow.waiting_shares.get(timing, 0), 1)
    # Square (1 - cpu_wait_fraction): a competing process also evicts the CPU caches.
    if min(slow_seconds) * (1 - cpu_wait_fraction) ** 2 <= limit * drift:
        return "unclear", "other processes competed for the CPU"
    return ("regression" if slow is new else "improvement"), ""


def compare_memory(base: Record, new: Record, threshold_percent: float) -> Change:
    assert base.cost is not None
    assert new.cost is not None
    if base.hardware.device != new.hardware.device:
        labels = base.hardware.device, new.hardware.device
        return Change(new, "memory", "memory", *labels, "skipped", "one side ran on a GPU")
    before, after = base.cost.peak_memory_bytes, new.cost.peak_memory_bytes
    low, high = sorted([before, after])
    noise_bytes = CPU_MEMORY_NOISE_BYTES if new.hardware.device == "cpu" else 0
    verdict: ChangeStatus = "regression" if after > before else "improvement"
    if high <= max(low * (1 + threshold_percent / 100), low + noise_bytes):
        verdict = "same"
    return Change(new, "memory", "peak MB", before / MB, after / MB, verdict)
