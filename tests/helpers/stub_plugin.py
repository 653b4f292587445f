"""A plugin with MODEL_COUNT fast models and DATASET_COUNT small datasets, from the environment."""

import os
from functools import partial
from pathlib import Path

import numpy as np
import torch

import hdsbench


class RandomPredictor:
    """Appends a line for each fit to the file FIT_LOG, if that variable is set."""

    def __init__(self, name, in_features, out_features):
        self.name, self.class_count = name, out_features

    def fit(self, graph, supervision):
        if log_path := os.environ.get("FIT_LOG"):
            with Path(log_path).open("a") as file:
                file.write(f"{self.name} ring-{graph.num_nodes}\n")

    def predict(self, graph, nodes):
        return torch.randn(len(nodes), self.class_count)


def create_ring(node_count):
    ids = np.arange(node_count)
    x = np.random.default_rng(node_count).random((node_count, 1000))
    return hdsbench.NodeData(x, [ids, np.roll(ids, 1)], ids % 2)


@hdsbench.hookimpl
def register_models():
    names = [f"stub-{index}" for index in range(int(os.environ.get("MODEL_COUNT", 4)))]
    return [
        hdsbench.Model(name, partial(RandomPredictor, name), groups=["stubs"]) for name in names
    ]


@hdsbench.hookimpl
def register_datasets():
    sizes = range(500, 500 + int(os.environ.get("DATASET_COUNT", 3)))
    return [
        hdsbench.Dataset(f"ring-{size}", partial(create_ring, size), groups=["rings"])
        for size in sizes
    ]
