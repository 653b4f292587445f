"""Converts a model's search space to optuna distributions."""

from collections.abc import Mapping
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from hdsbench.registry.settings import OPTIMIZER_SETTINGS, get_boundary_values, normalize_json

Settings = dict[str, Any]

# A positive range is searched on a log scale if high / low is at least this.
MIN_LOG_SCALE_RATIO = 100
SIGNIFICANT_DIGITS = 3


class Space:
    """A choice is encoded as its index, because optuna does not accept lists as values."""

    def __init__(self, entries: Mapping[str, Any], defaults: Settings) -> None:
        self.defaults = defaults
        self._choices = {
            name: get_boundary_values(name, entry)
            for name, entry in entries.items()
            if isinstance(entry, list | CategoricalDistribution)
        }
        self._ranges = {
            name: _create_distribution(name, entry, defaults[name])
            for name, entry in entries.items()
            if name not in self._choices
        }

    def get_distributions(self, ordered: bool) -> dict[str, BaseDistribution]:
        """With `ordered`, choices are integer ranges, which a Sobol sequence covers evenly."""
        return self._ranges | {
            name: IntDistribution(0, len(choices) - 1)
            if ordered
            else CategoricalDistribution(range(len(choices)))
            for name, choices in self._choices.items()
        }

    def to_settings(self, point: Mapping[str, Any]) -> Settings:
        choice_values = {name: choices[point[name]] for name, choices in self._choices.items()}
        range_values = {
            name: _round_value(point[name], distribution)
            for name, distribution in self._ranges.items()
        }
        return normalize_json(self.defaults | choice_values | range_values)

    def to_point(self, settings: Settings) -> dict[str, Any] | None:
        """Invert `to_settings`. Return None if a value is non-numeric or not among its choices."""
        point = {name: settings[name] for name in self._ranges}
        if not all(isinstance(value, int | float) for value in point.values()):
            return None
        for name, choices in normalize_json(self._choices).items():
            if settings[name] not in choices:
                return None
            point[name] = choices.index(settings[name])
        return point


def _create_distribution(name: str, entry: Any, default: Any) -> BaseDistribution:
    if isinstance(entry, BaseDistribution):
        return entry
    low, high = entry
    log = low > 0 and (name in OPTIMIZER_SETTINGS or high >= MIN_LOG_SCALE_RATIO * low)
    is_integer = isinstance(low, int) and isinstance(high, int) and not isinstance(default, float)
    return (IntDistribution if is_integer else FloatDistribution)(low, high, log=log)


def _round_value(value: float, distribution: BaseDistribution) -> float:
    """Round to `SIGNIFICANT_DIGITS`, unless that leaves the range or moves by 1% of its width."""
    if not isinstance(distribution, FloatDistribution) or distribution.step:
        return value
    rounded = float(f"{value:.{SIGNIFICANT_DIGITS}g}")
    is_close = abs(rounded - value) < (distribution.high - distribution.low) / 100
    return rounded if is_close and distribution.low <= rounded <= distribution.high else value
