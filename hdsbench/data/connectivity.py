"""The statistics that `hdsbench describe` adds to those of a record. They are slower to compute."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from hdsbench.data import duplicates
from hdsbench.data.datasets import Data
from hdsbench.data.levels import create_level_analyzer


def compute_connectivity(data: Data) -> dict[str, Any]:
    """Count connected components and duplicates.

    A duplicate node has the same features and neighbours as an earlier node of its graph.
    """
    adjacency = duplicates.build_adjacency(data)
    # The adjacency is symmetric, so strong components equal weak ones and need no transpose.
    component_count, components = connected_components(adjacency, connection="strong")
    keys = {
        "features": duplicates.hash_features(data.x),
        "neighbours": duplicates.hash_neighbours(adjacency),
        "graph": data.batch,
    }
    return {
        "components": int(component_count),
        "largest_component": int(np.bincount(components).max()),
        "duplicate_nodes": int(pd.DataFrame(keys).duplicated().sum()),
        **create_level_analyzer(data).compute_duplicate_statistics(adjacency),
    }
