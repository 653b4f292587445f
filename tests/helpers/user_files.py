"""Writes a user's files to a directory, and loads them as `--datasets` does."""

import gzip

import numpy as np
import pandas as pd

from hdsbench.registry.dataset_loading import load_dataset
from helpers.built_ins import REGISTRY


def write_files(directory, files):
    """`files` maps a name to text, bytes or a DataFrame."""
    for name, contents in files.items():
        if name.endswith(".parquet"):
            contents.to_parquet(directory / name)
            continue
        if isinstance(contents, pd.DataFrame):
            contents = contents.to_csv(index=False)
        encoded = contents.encode() if isinstance(contents, str) else contents
        (directory / name).write_bytes(gzip.compress(encoded) if name.endswith(".gz") else encoded)


def load_path(path, label_column=None):
    return load_dataset(REGISTRY.datasets.get(str(path)), None, label_column).data


def load_files(directory, files, label_column=None):
    write_files(directory, files)
    return load_path(directory, label_column)


def create_ring(node_count):
    nodes = np.arange(node_count)
    return pd.DataFrame({"source": nodes, "target": np.roll(nodes, -1)})


def load_columns(directory, schema="", label=None, **columns):
    """Load a ring whose nodes have `columns`. The default labels are two alternating classes."""
    node_count = len(next(iter(columns.values()), label))
    labels = np.resize(["a", "b"], node_count) if label is None else label
    nodes = pd.DataFrame({"id": range(node_count), "label": labels, **columns})
    files = {"nodes.csv": nodes, "edges.csv": create_ring(node_count), "dataset.toml": schema}
    return load_files(directory, files)


def extract_schema(error):
    """Return the dataset.toml that an error prints."""
    return str(error.value).partition("dataset.toml:\n\n")[2]
