"""Finds duplicate nodes and graphs. A row is hashed as a sum of random 64-bit coefficients."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from hdsbench.data.datasets import Data
from hdsbench.data.splits import Indices

Hashes = NDArray[np.uint64]

CHUNK_ELEMENTS = 2**22
# Equal features imply a duplicate if the expected number of chance matches is below this.
MAX_EXPECTED_MATCHES = 0.01
# A larger group of equal nodes is a category, not duplicates: grouping it would skew the split.
MAX_GROUP_FRACTION, MIN_GROUP_SIZE_LIMIT = 0.02, 5
REFINEMENT_ROUNDS = 4


def _sample_coefficients(count: int) -> Hashes:
    return np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64)


def _mix_hashes(hashes: Hashes) -> Hashes:
    """Apply a non-linear bijection, so that different multisets have different sums of hashes."""
    return pd.util.hash_array(hashes)


def hash_features(x: NDArray[np.float32]) -> Hashes:
    coefficients = _sample_coefficients(x.shape[1])
    chunks = np.array_split(x, 1 + x.size // CHUNK_ELEMENTS)
    # Adding zero turns -0 into 0.
    return np.concatenate([(chunk + 0).view(np.uint32) @ coefficients for chunk in chunks])


def build_adjacency(data: Data) -> csr_array:
    sources, targets = data.edge_index
    node_count = len(data.x)
    offsets = np.searchsorted(sources, np.arange(node_count + 1))
    return csr_array((np.ones(len(sources), np.uint8), targets, offsets), (node_count, node_count))


def hash_neighbours(adjacency: csr_array) -> Hashes:
    return adjacency @ _sample_coefficients(adjacency.shape[0])


def find_canonical_nodes(data: Data) -> Indices | None:
    """Return the index of each node's first occurrence, or None if there are no duplicates.

    Duplicates have equal labels and features. If the features are likely to be equal by chance,
    duplicates must also have equal neighbours.
    """
    nodes = np.arange(len(data.x))
    keys = pd.DataFrame({"features": hash_features(data.x), "label": data.strata})
    candidates = np.flatnonzero(keys.duplicated(keep=False) & (data.strata >= 0))
    if not len(candidates):
        return None
    keys = keys.iloc[candidates]
    neighbours = hash_neighbours(build_adjacency(data))[candidates]
    # Isolated nodes have no neighbours in common, so each gets a unique hash.
    neighbours = np.where(neighbours == 0, candidates.astype(np.uint64), neighbours)
    is_rare = _has_rare_features(data.x, candidates) & data.has_features
    keys = keys.assign(neighbours=np.where(is_rare, np.uint64(0), neighbours), node=candidates)
    groups = keys.groupby(["features", "label", "neighbours"])["node"]
    is_small = groups.transform("size") <= max(
        MAX_GROUP_FRACTION * len(nodes), MIN_GROUP_SIZE_LIMIT
    )
    canonical_indices = nodes.copy()
    canonical_indices[candidates] = np.where(is_small, groups.transform("min"), candidates)
    return canonical_indices if (canonical_indices != nodes).any() else None


def _has_rare_features(x: NDArray[np.float32], rows: Indices) -> NDArray[np.bool_]:
    """Return whether a chance match of each of `rows` is unlikely, given independent columns."""
    log_matches = np.full(len(rows), np.log(len(x)))
    for column in x.T:
        codes, _ = pd.factorize(column)
        log_matches += np.log(np.bincount(codes)[codes[rows]] / len(x))
        if log_matches.max() < np.log(MAX_EXPECTED_MATCHES):
            break
    return log_matches < np.log(MAX_EXPECTED_MATCHES)


def count_duplicate_graphs(data: Data, adjacency: csr_array) -> int:
    """Count the graphs that colour refinement cannot distinguish from an earlier graph."""
    assert data.batch is not None
    colours = _mix_hashes(hash_features(data.x))
    for _ in range(REFINEMENT_ROUNDS):
        colours = _mix_hashes(_mix_hashes(colours + np.uint64(1)) + adjacency @ colours)
    starts = np.searchsorted(data.batch, np.arange(len(data.y)))
    return int(pd.Series(np.add.reduceat(colours, starts)).duplicated().sum())
