"""The diffusion scattering transform, computed with sparse products only.

T_rw = ½(I + AD⁻¹),   T_sym = ½(I + D^-½ A D^-½)
Ψ₀ = I - T,   Ψⱼ = T^(2ʲ⁻¹) - T^(2ʲ)
U_() X = X,   U_(…, j) X = |Ψⱼ U_(…) X|
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations
from typing import Literal

import torch
from torch import Tensor

from hdsbench import Graph, SparseMatrix, precomputed

Operator = Literal["rw", "sym"]
Path = tuple[int, ...]

# Columns are transformed in chunks of about this many elements, which bounds the working memory.
CHUNK_ELEMENTS = 2**20
MIN_CHUNK_COLUMNS = 16


@precomputed
def build_diffusion_operator(
    graph: Graph, operator: Operator = "rw", loop_isolated: bool = False
) -> SparseMatrix:
    """Return T. An isolated node has T_ii = ½, or with `loop_isolated` 1 and so zero wavelets."""
    normalized_adjacency = graph.adjacency("columns" if operator == "rw" else "symmetric")
    has_self_loop = (graph.degree == 0) & loop_isolated
    return (normalized_adjacency * 0.5).add_diagonal(0.5 + 0.5 * has_self_loop)


def apply_wavelets(
    t: SparseMatrix, x: Tensor, scales: Collection[int]
) -> Iterator[tuple[int, Tensor]]:
    """Yield (j, Ψⱼx) for each j in `scales`, ascending, with 2^max(scales) products in total."""
    finer = x
    for j in range(max(scales, default=-1) + 1):
        coarser = finer
        for _ in range(2 ** max(j - 1, 0)):
            coarser = t @ coarser
        if j in scales:
            yield j, finer - coarser
        finer = coarser


def apply_wavelet(t: SparseMatrix, x: Tensor, j: int) -> Tensor:
    """Return Ψⱼx for a single j, with a faster backward pass than `apply_wavelets`."""
    coefficients = [0.0] * 2**j + [-1.0]
    coefficients[2**j // 2] = 1.0
    return t.polynomial(coefficients, x)


def list_increasing_paths(scales: int) -> list[Path]:
    """Return GS-SVM's paths: (), (j,) and (j, k) for 1 ≤ j < k ≤ `scales`."""
    return [path for order in range(3) for path in combinations(range(1, scales + 1), order)]


def compute_scattering(
    t: SparseMatrix, x: Tensor, groups: Sequence[Sequence[Path]], rows: Tensor | None = None
) -> list[Tensor]:
    """For each group of paths p, return U_p x as [nodes, paths, features], at `rows` if given."""
    node_count, feature_count = x.shape
    row_count = node_count if rows is None else len(rows)
    results = [x.new_empty(row_count, len(group), feature_count) for group in groups]
    targets = {
        path: result[:, index]
        for group, result in zip(groups, results, strict=True)
        for index, path in enumerate(group)
    }
    chunk_width = max(CHUNK_ELEMENTS // node_count, MIN_CHUNK_COLUMNS)
    for start in range(0, feature_count, chunk_width):
        columns = slice(start, start + chunk_width)
        for path, signal in _traverse_paths(t, x[:, columns].contiguous(), (), list(targets)):
            targets[path][:, columns] = signal if rows is None else signal[rows]
    return results


def _traverse_paths(
    t: SparseMatrix, signal: Tensor, path: Path, requested_paths: Sequence[Path]
) -> Iterator[tuple[Path, Tensor]]:
    """Yield the requested paths that start with `path`, depth first to limit the peak memory."""
    if path in requested_paths:
        yield path, signal
    descendants = [
        other for other in requested_paths if len(other) > len(path) and other[: len(path)] == path
    ]
    for j, response in apply_wavelets(t, signal, {other[len(path)] for other in descendants}):
        yield from _traverse_paths(t, torch.abs_(response), (*path, j), descendants)
