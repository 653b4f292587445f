"""Geometric scattering moments: Gao, Wolf and Hirn, Geometric Scattering for Graph Data (2019).

With the wavelets of T_rw, each signal x gives the node vectors

    u = x,   |Ψⱼ x|,   |Ψₖ |Ψⱼ x||      for 1 ≤ j < k ≤ scales,

and each u gives four statistics per graph: mean, variance, skewness and excess kurtosis if
normalised, and otherwise Σ |u|^q for q = 1 … 4.
"""

from collections.abc import Iterator, Sequence
from typing import Literal

import torch
from torch import Tensor

from hdsbench import Graph, precomputed
from hdsbench_scattering.signals import Signal, compute_signals, select_default_signals
from hdsbench_scattering.transform import (
    build_diffusion_operator,
    compute_scattering,
    list_increasing_paths,
)

Moments = Literal["normalized", "unnormalized"]
MOMENT_NAMES = {
    "normalized": ("mean", "variance", "skewness", "kurtosis"),
    "unnormalized": ("q1", "q2", "q3", "q4"),
}

# u is rounding error below this fraction of its signal's magnitude, as the degree's wavelets are.
ZERO_TOLERANCE = 1e-10
# To bound the memory, graphs are processed in batches of about this many edges and signal values.
CPU_BATCH_ELEMENTS, GPU_BATCH_ELEMENTS = 2**18, 2**22


@precomputed
def compute_scattering_moments(
    graph: Graph, scales: int, moments: Moments, signals: Sequence[Signal] = ()
) -> Tensor:
    """Return [graphs, signals × paths × 4] in float64. `signals` defaults to the paper's."""
    signals = signals or select_default_signals(graph)
    width = len(signals)
    if "features" in signals:
        width += graph.x.shape[1] - 1
    compute_moments = (
        _compute_normalized_moments if moments == "normalized" else _compute_unnormalized_moments
    )
    paths = list_increasing_paths(scales)
    result = graph.x.new_empty(graph.num_graphs, width, len(paths), 4, dtype=torch.float64)
    for graph_indices in _split_into_batches(graph, width):
        batch = graph.select(graph_indices)
        x = compute_signals(batch, signals)
        weights = None if batch.edge_weight is None else batch.edge_weight.double()
        batch = Graph(x, batch.edge_index, weights, batch=batch.batch)
        # Most columns of a one-hot encoding are zero in any one batch.
        is_nonzero_column = x.any(0)
        u = x.new_zeros(len(x), len(paths), width)
        u[:, :, is_nonzero_column] = compute_scattering(
            build_diffusion_operator(batch), x[:, is_nonzero_column], [paths]
        )[0]
        noise_floor = _compute_noise_floor(batch, len(paths))
        pooled = torch.stack(compute_moments(batch, u.flatten(1), noise_floor), 2)
        result[graph_indices] = pooled.unflatten(1, (len(paths), width)).transpose(1, 2)
    return result.flatten(1)


def _split_into_batches(graph: Graph, width: int) -> Iterator[Tensor]:
    """Batch graphs of similar size, since the largest determines the cost of the eccentricity."""
    order = graph.sizes.argsort(stable=True)
    element_counts = (graph.sizes * width + graph.edge_counts)[order]
    batch_elements = GPU_BATCH_ELEMENTS if graph.x.is_cuda else CPU_BATCH_ELEMENTS
    batch_indices = (element_counts.cumsum(0) - element_counts) // batch_elements
    _, batch_sizes = batch_indices.unique_consecutive(return_counts=True)
    return iter(order.split(batch_sizes.tolist()))


def _compute_noise_floor(batch: Graph, path_count: int) -> Tensor:
    """Return the mean square below which a vector is treated as zero."""
    return ZERO_TOLERANCE**2 * batch.pool(batch.x.square(), "mean").repeat(1, path_count)


def _compute_normalized_moments(batch: Graph, u: Tensor, noise_floor: Tensor) -> list[Tensor]:
    """Only the skewness is bias-corrected. A constant has variance 0, skewness 0, kurtosis -3."""
    mean = batch.pool(u, "mean")
    u -= mean.repeat_interleave(batch.sizes, 0)
    _, variance, third, fourth = _compute_raw_moments(batch, u)
    has_variance, n = variance > noise_floor, batch.sizes[:, None].double()
    correction = torch.where(n > 2, (n * (n - 1)).sqrt() / (n - 2), 0)
    return [
        mean * (mean.square() > noise_floor),
        variance * has_variance,
        torch.where(has_variance, correction * third / variance**1.5, 0),
        torch.where(has_variance, fourth / variance**2, 0) - 3,
    ]


def _compute_unnormalized_moments(batch: Graph, u: Tensor, noise_floor: Tensor) -> list[Tensor]:
    means = _compute_raw_moments(batch, u.abs_())
    return [mean * batch.sizes[:, None] * (means[1] > noise_floor) for mean in means]


def _compute_raw_moments(batch: Graph, u: Tensor) -> list[Tensor]:
    power = torch.ones_like(u)
    return [batch.pool(power.mul_(u), "mean") for _ in range(4)]
