"""The thresholds and the result type of a comparison."""

from dataclasses import dataclass, fields
from typing import Literal

from hdsbench import defaults
from hdsbench.errors import UsageError
from hdsbench.results.record import Record

# "unclear" exceeds a threshold but is within the noise. "changed" is neither better nor worse.
ChangeStatus = Literal["regression", "improvement", "unclear", "changed", "new", "skipped", "same"]


@dataclass(frozen=True)
class Thresholds:
    """Tolerated changes: `accuracy` in points, the others in percent. Infinity skips an aspect."""

    accuracy: float = defaults.ACCURACY_THRESHOLD
    time: float = defaults.TIME_THRESHOLD
    memory: float = defaults.MEMORY_THRESHOLD

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if not (isinstance(value, int | float) and value >= 0):
                raise UsageError(f"--{field.name} must be a number >= 0, or inf, not {value!r}.")


@dataclass(frozen=True)
class Change:
    """One measure of the pair of `record`. `base` and `new` are numbers, or text for a status."""

    record: Record
    aspect: Literal["status", "accuracy", "time", "memory"]
    measure: str
    base: float | str
    new: float | str
    verdict: ChangeStatus
    note: str = ""
