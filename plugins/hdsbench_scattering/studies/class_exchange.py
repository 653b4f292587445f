"""Distances between the principal subspaces of classes, as the paper reports for ENZYMES.

z is a graph's z-scored moments, and Vⱼ the principal directions for 90% of class j's variance.

    dist(z, j) = ‖z - VⱼVⱼᵀz‖²,   D(i, j) = its mean over class i
    pref(i, j) = wⱼ / min(D(i, j) / D(i, i), D(j, i) / D(j, j))

wⱼ is the fraction of class j that is nearer to another class's subspace. The paper's formula has
the norm, but its table has the squared norm. The study is descriptive and uses all labelled graphs.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

import hdsbench
from hdsbench_scattering.reduction import FeatureReducer, compute_principal_directions
from hdsbench_scattering.studies.features import compute_study_moments

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CLASS_VARIANCE = 0.9
# With more classes, the cells of the heat map are too small for annotations.
MAX_ANNOTATED_CLASSES = 12


class ClassExchange(NamedTuple):
    """The fractions are of each class's graphs whose (second) nearest subspace is that class's."""

    dimensions: list[int]
    distances: NDArray[np.float64]
    nearest_fractions: NDArray[np.float64]
    second_nearest_fractions: NDArray[np.float64]
    preferences: NDArray[np.float64]


def compute_class_exchange(features: torch.Tensor, y: NDArray[np.int64]) -> ClassExchange:
    z = FeatureReducer(features).transform(features).cpu()
    class_masks = [y == label for label in np.unique(y)]
    subspaces = [
        compute_principal_directions(z[torch.from_numpy(mask)], CLASS_VARIANCE)
        for mask in class_masks
    ]
    dist = torch.stack([(z - z @ v.T @ v).square().sum(1) for v in subspaces], 1).numpy()
    distances = np.array([dist[mask].mean(0) for mask in class_masks])
    class_ranks = [(dist[mask] < dist[mask, j, None]).sum(1) for j, mask in enumerate(class_masks)]
    nearest = np.array([np.mean(ranks == 0) for ranks in class_ranks])
    second_nearest = np.array([np.mean(ranks == 1) for ranks in class_ranks])
    with np.errstate(divide="ignore", invalid="ignore"):
        relative = distances / distances.diagonal()[:, None]
        preferences = (1 - nearest) / np.minimum(relative, relative.T)
    dimensions = [len(v) for v in subspaces]
    return ClassExchange(dimensions, distances, nearest, second_nearest, preferences)


def run_class_exchange_study(experiment: hdsbench.Experiment) -> hdsbench.Findings:
    results = []
    for dataset, data, graph in experiment.graph_datasets():
        is_labelled = data.y >= 0
        names = [data.class_names[label] for label in np.unique(data.y[is_labelled])]
        features = compute_study_moments(graph, experiment)[torch.from_numpy(is_labelled)]
        results.append((dataset, names, compute_class_exchange(features, data.y[is_labelled])))

    figure, panels = experiment.figure(2 * len(results))
    distance_tables, preference_tables = [], []
    for (dataset, names, result), distance_panel, preference_panel in zip(
        results, panels[::2], panels[1::2], strict=True
    ):
        keys = {"dataset": dataset, "class": [f"class {name}" for name in names]}
        statistics = {
            "dimensions": result.dimensions,
            "own first %": 100 * result.nearest_fractions,
            "own second %": 100 * result.second_nearest_fractions,
        }
        columns = [f"to {name}" for name in names]
        distances = dict(zip(columns, result.distances.T, strict=True))
        preferences = dict(zip(columns, result.preferences.T, strict=True))
        distance_tables.append(pd.DataFrame(keys | statistics | distances))
        preference_tables.append(pd.DataFrame(keys | preferences))
        _draw_heat_map(distance_panel, result.distances, names, f"{dataset}: mean squared distance")
        distance_panel.set(xlabel="To the subspace of class", ylabel="From the graphs of class")
        _draw_heat_map(
            preference_panel, result.preferences, names, f"{dataset}: exchange preference"
        )
        preference_panel.set(xlabel="To class", ylabel="From class")
    distance_table = pd.concat(distance_tables, ignore_index=True)
    preference_table = pd.concat(preference_tables, ignore_index=True)
    return hdsbench.Findings(distance_table, figure, {"preferences": preference_table})


def _draw_heat_map(panel: Axes, values: NDArray[np.float64], names: list[str], title: str) -> None:
    image = panel.imshow(values, cmap="Blues", vmin=0)
    panel.set_title(title)
    panel.set_xticks(range(len(names)), names)
    panel.set_yticks(range(len(names)), names)
    if len(names) > MAX_ANNOTATED_CLASSES:
        panel.figure.colorbar(image)
        return
    for (row, column), value in np.ndenumerate(values):
        color = "white" if value > 0.6 * image.get_clim()[1] else "black"
        text = f"{value:.2f}" if image.get_clim()[1] < 10 else f"{value:.0f}"
        panel.text(column, row, text, color=color, ha="center", va="center", size=9)


STUDY = hdsbench.Study(
    "class-exchange",
    run_class_exchange_study,
    description="Distances between class subspaces, and the exchange preferences that they suggest",
    datasets="enzymes",
)
