"""Layers that accept sparse `graph.features`, and support stacking and CUDA graph capture."""

from hdsbench.nn.dropout import Dropout
from hdsbench.nn.layers import (
    BatchNorm,
    GraphAttention,
    GraphConv,
    Linear,
    Projection,
    glorot,
    matmul,
    uniform,
)

__all__ = [
    "BatchNorm",
    "Dropout",
    "GraphAttention",
    "GraphConv",
    "Linear",
    "Projection",
    "glorot",
    "matmul",
    "uniform",
]
