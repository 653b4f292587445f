"""Cora, CiteSeer and PubMed, with the public split of Yang et al. (2016)."""

import pickle
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from hdsbench import Dataset, NodeData, PerClass, Split
from hdsbench_datasets.github import create_github_file
from hdsbench_datasets.published import get_published_results

_ORIGIN = ("kimiyoung/planetoid", "af6abf468a772cc055bec88c52e4d6f51b7c37e3")
_PARTS = ("allx", "tx", "ally", "ty", "y", "graph", "test.index")
_VALIDATION_NODE_COUNT = 500


class _RestrictedUnpickler(pickle.Unpickler):
    """An unpickler that constructs only the types that the raw Planetoid files contain."""

    ALLOWED_GLOBALS = (
        "__builtin__.list",
        "collections.defaultdict",
        "numpy.core.multiarray._reconstruct",
        "numpy.dtype",
        "numpy.ndarray",
    )

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("scipy.sparse.csr", "csr_matrix"):
            return super().find_class("scipy.sparse", name)
        if f"{module}.{name}" not in self.ALLOWED_GLOBALS:
            raise pickle.UnpicklingError(f"a Planetoid file must not contain {module}.{name}")
        return super().find_class(module, name)


def _load_pickle(path: Path) -> Any:
    # The files name numpy's modules as they were in 2016.
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        return _RestrictedUnpickler(file, encoding="latin1").load()


def read_planetoid_files(*paths: Path) -> NodeData:
    non_test_x, test_x, non_test_y, test_y, train_y, neighbours = map(_load_pickle, paths[:-1])
    test = np.loadtxt(paths[-1], dtype=np.int64)
    node_count, non_test_count, train_count = test.max() + 1, len(non_test_y), len(train_y)
    # CiteSeer's test indices have 15 gaps: nodes with edges, but no features and no label.
    x, y = np.zeros((node_count, test_x.shape[1]), np.float32), np.full(node_count, -1)
    x[:non_test_count], x[test] = non_test_x.toarray(), test_x.toarray()
    y[:non_test_count], y[test] = non_test_y.argmax(1), test_y.argmax(1)
    edges = np.array([(node, neighbour) for node, row in neighbours.items() for neighbour in row])
    val = np.arange(train_count, train_count + _VALIDATION_NODE_COUNT)
    split = Split(np.arange(train_count), val, test)
    return NodeData(x, edges.T, y, splits=[split], split_rule=PerClass())


DATASETS = [
    Dataset(
        name.lower(),
        read_planetoid_files,
        files=[
            create_github_file(*_ORIGIN, f"data/ind.{name.lower()}.{part}", f"Planetoid/{name}")
            for part in _PARTS
        ],
        groups=["planetoid", "paper"],
        description=f"Citations between papers on {subject}",
        credit=f"{authors}; Yang et al. 2016",
        published=get_published_results(name.lower()),
    )
    for name, subject, authors in [
        ("Cora", "machine learning", "Sen et al. 2008"),
        ("CiteSeer", "computer science", "Sen et al. 2008"),
        ("PubMed", "diabetes", "Namata et al. 2012"),
    ]
]
