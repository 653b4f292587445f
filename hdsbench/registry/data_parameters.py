"""Constructor parameters that receive a property of the dataset, by their usual names in PyG."""

from inspect import Parameter
from typing import TYPE_CHECKING, Any, NamedTuple

from hdsbench.errors import Unsupported

if TYPE_CHECKING:
    from hdsbench.graph.graph import Graph

MISSING_INPUT_REASONS = {
    "edge_attr": "it needs edge features, and the dataset has no edge features",
    "pos": "it needs node positions, and the dataset has no pos",
    "num_nodes": "it takes num_nodes, so it is tied to the nodes of one graph",
}
_PROPERTY_BY_NAME = {
    **dict.fromkeys(["num_nodes", "n_nodes"], "num_nodes"),
    **dict.fromkeys(["edge_dim", "num_edge_features", "edge_feat_dim"], "edge_dim"),
    "deg": "deg",
    "dataset": "dataset",
}


class DatasetSizes(NamedTuple):
    """What a constructor reads from a PyG dataset. It holds no data."""

    num_features: int
    num_node_features: int
    num_edge_features: int
    num_classes: int


def find_data_property(parameter: Parameter) -> str | None:
    """Return the property that `parameter` receives. One with a default such as 16 is a setting."""
    default = parameter.default
    has_no_value = (
        default is Parameter.empty or default is None or (type(default) is int and not default)
    )
    return _PROPERTY_BY_NAME.get(parameter.name) if has_no_value else None


def compute_data_argument(parameter: Parameter, graph: "Graph", out_features: int) -> Any:
    """Return the value for `parameter`. Raises Unsupported if it is required and there is none."""
    match find_data_property(parameter):
        case "num_nodes":
            if graph.batch is None:
                return graph.num_nodes
            reason = MISSING_INPUT_REASONS["num_nodes"]
        case "edge_dim":
            if graph.edge_attr is not None:
                return graph.num_edge_features
            reason = MISSING_INPUT_REASONS["edge_attr"]
        case "deg":  # PNA's histogram of in-degrees. It covers all nodes, so it reveals no split.
            if graph.num_edges:
                return graph.edge_index[1].bincount(minlength=graph.num_nodes).bincount().cpu()
            reason = "it scales by the mean degree, and the dataset has no edges"
        case _:
            feature_count = graph.num_features
            return DatasetSizes(feature_count, feature_count, graph.num_edge_features, out_features)
    if parameter.default is Parameter.empty:
        raise Unsupported(reason)
    return parameter.default
