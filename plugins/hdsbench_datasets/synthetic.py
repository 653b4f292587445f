"""Block models: small ones for the demo, and `synthetic:NODES` of any size."""

import re
from decimal import Decimal
from functools import partial

import numpy as np

from hdsbench import Dataset, DatasetFamily, GraphData, NodeData, UsageError

CLASS_COUNT = 3
MIN_NODES, MAX_NODES = 30, 10_000_000
_MULTIPLIERS = {"": 1, "k": 1_000, "m": 1_000_000}


def sample_block_model(
    homophily: float, node_count: int = 90, feature_count: int = 16, degree: int = 5
) -> NodeData:
    """Sample three classes with noisy features.

    `homophily` is the expected fraction of edges within a class.
    """
    # RandomState's streams are frozen, so the fingerprint is stable across NumPy versions.
    rng = np.random.RandomState(0)
    y = np.arange(node_count) % CLASS_COUNT
    is_class_feature = np.arange(feature_count) % CLASS_COUNT == np.arange(CLASS_COUNT)[:, None]
    probabilities = np.where(is_class_feature, 0.5, 0.2)
    chunks = np.array_split(y, 1 + node_count // 10_000)
    x = np.concatenate(
        [rng.random_sample((len(chunk), feature_count)) < probabilities[chunk] for chunk in chunks]
    )
    edge_count, class_size = node_count * degree // 2, node_count // CLASS_COUNT
    sources = rng.randint(node_count, size=edge_count)
    is_within_class = rng.random_sample(edge_count) < homophily
    class_shift = np.where(is_within_class, 0, rng.randint(1, CLASS_COUNT, edge_count))
    node_shift = CLASS_COUNT * rng.randint(1, class_size, edge_count)
    targets = (sources + class_shift + node_shift) % (CLASS_COUNT * class_size)
    return NodeData(x, [sources, targets], y)


def sample_community_graphs(graph_count: int = 40) -> GraphData:
    """Sample featureless graphs of 6 to 9 nodes, with one sparse community or two dense ones."""
    rng = np.random.RandomState(0)
    y = np.arange(graph_count) % 2
    batch = np.repeat(np.arange(graph_count), rng.randint(6, 10, graph_count))
    sources, targets = np.nonzero(np.triu(batch[:, None] == batch, 1))
    probabilities = np.where(y[batch[sources]], np.where((sources - targets) % 2, 0.05, 0.9), 0.5)
    is_sampled = rng.random_sample(len(sources)) < probabilities
    return GraphData(None, [sources[is_sampled], targets[is_sampled]], batch, y)


def create_sized_dataset(size: str) -> Dataset:
    """Create `synthetic:SIZE`. Equal sizes get one canonical name, and so share their records."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([km]?)", size.lower().replace("_", ""))
    parsed_count = Decimal(match[1]) * _MULTIPLIERS[match[2]] if match else 0
    if not MIN_NODES <= parsed_count <= MAX_NODES or parsed_count % 1:
        raise UsageError(
            f"synthetic:{size}: the node count must be an integer from {MIN_NODES} to "
            f"{MAX_NODES:,}, as in synthetic:5000, synthetic:250k or synthetic:1m."
        )
    node_count = int(parsed_count)
    suffix, unit = next(
        item for item in reversed(_MULTIPLIERS.items()) if node_count % item[1] == 0
    )
    return Dataset(
        f"synthetic:{node_count // unit}{suffix}",
        partial(sample_block_model, 0.8, node_count, feature_count=32, degree=10),
        description=f"Synthetic block model with {node_count:,} nodes",
    )


DATASETS: list[Dataset | DatasetFamily] = [
    *(
        Dataset(
            f"synthetic-{name_suffix}",
            partial(sample_block_model, homophily),
            groups=["demo"],
            description=f"Synthetic block model with about {homophily:.0%} of edges inside a class",
        )
        for name_suffix, homophily in [("homophilous", 0.8), ("heterophilous", 0.1)]
    ),
    Dataset(
        "synthetic-graphs",
        sample_community_graphs,
        groups=["demo"],
        description="Synthetic graphs to classify, with one community or two",
    ),
    DatasetFamily(
        "synthetic",
        create_sized_dataset,
        argument="NODES",
        description="Synthetic block model of any size, such as synthetic:250k, with degree 10",
    ),
]
