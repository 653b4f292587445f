import networkx
import numpy as np

import hdsbench


def load_villages() -> hdsbench.NodeData:
    """Generate three communities of unequal size, with noisy one-hot class features."""
    sizes = [120, 60, 20]
    graph = networkx.random_partition_graph(sizes, p_in=0.1, p_out=0.01, seed=0)
    y = np.repeat(np.arange(3), sizes)
    x = np.eye(3, 8)[y] + np.random.RandomState(0).normal(size=(len(y), 8))
    edge_index = np.array(graph.edges).T
    return hdsbench.NodeData(x, edge_index, y, class_names=["large", "middle", "small"])
