"""Recognises the Python objects that `read_graph` converts, without importing their libraries."""

from typing import Any


def is_networkx_graph(value: Any) -> bool:
    return hasattr(value, "is_multigraph") and hasattr(value, "nodes")


def is_frame_pair(value: Any) -> bool:
    is_pair = isinstance(value, tuple | list) and len(value) == 2
    return is_pair and all(hasattr(item, "columns") and hasattr(item, "iloc") for item in value)


def is_matrix_tuple(value: Any) -> bool:
    """Whether `value` is (adjacency, labels) or (adjacency, features, labels)."""
    has_valid_length = isinstance(value, tuple | list) and len(value) in (2, 3)
    return has_valid_length and hasattr(value[0], "dtype") and getattr(value[0], "ndim", 0) == 2


def is_readable_object(value: Any) -> bool:
    return is_networkx_graph(value) or is_frame_pair(value) or is_matrix_tuple(value)
