"""Plots test scores against a swept variable."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

MARKERS = "osD^v"


def plot_scores(panel: Axes, table: pd.DataFrame, x: str = "value") -> None:
    """Draw each model's mean test score, with its standard deviation, against column `x`.

    The legend lists the values of `x` at which a model failed.

    Args:
        panel: The axes to draw on.
        table: The rows of one dataset, from `Experiment.run` or `Experiment.sweep`.
        x: The column for the horizontal axis.
    """
    ticks = list(dict.fromkeys(map(str, table[x])))
    is_numeric = table[x].dtype.kind in "iuf"
    positions = table[x] if is_numeric else table[x].map(lambda value: ticks.index(str(value)))
    models = table.assign(position=positions).sort_values("position").groupby("model")
    # Offset the models horizontally, so that their error bars do not overlap.
    offset = 0.01 * np.ptp(positions.to_numpy())
    for index, (model, rows) in enumerate(models):
        failed = rows[rows["status"] != "ok"]
        failures = ", ".join(
            f"{status} at {value}"
            for status, value in zip(failed["status"], failed[x], strict=True)
        )
        panel.errorbar(
            rows["position"] + offset * (index - (len(models) - 1) / 2),
            rows["mean"].astype(float),
            rows["std"].astype(float),
            marker=MARKERS[index % len(MARKERS)],
            capsize=3,
            label=f"{model} ({failures})" if failures else model,
        )
    panel.set_xticks(positions.unique(), ticks)
    panel.set(title=table["dataset"].iloc[0], ylabel=f"Test {table['metric'].iloc[0]}, mean ± sd")
    panel.set_xlabel(table["setting"].iloc[0] if x == "value" else x)
    panel.legend()
