"""DBLP, Amazon Computers, Amazon Photo and Coauthor CS: CSR arrays in one archive each."""

from pathlib import Path

import numpy as np

from hdsbench import Counts, Dataset, NodeData, PerClass
from hdsbench_datasets.archives import Archive
from hdsbench_datasets.github import create_github_file
from hdsbench_datasets.published import get_published_results

_GRAPH2GAUSS = ("abojchevski/graph2gauss", "240248289d38c22ba28ea8e56b7d6873e291499b")
_GNN_BENCHMARK = ("shchur/gnn-benchmark", "1e72912a0810cdf27ae54fd589a3b43358a2b161")


def read_csr_archive(path: Path) -> NodeData:
    """Features are binarised, as in PyG and so in the published results."""
    with Archive(path) as archive:
        x = (archive.read_csr_matrix("attr") > 0).toarray()
        edges = archive.read_csr_matrix("adj").nonzero()
        return NodeData(x, np.stack(edges), archive["labels"], split_rule=PerClass())


def _create_amazon_dataset(name: str, counts: Counts) -> Dataset:
    source = f"data/npz/amazon_electronics_{name.lower()}.npz"
    return Dataset(
        name.lower(),
        read_csr_archive,
        files=[create_github_file(*_GNN_BENCHMARK, source, f"Amazon/{name}")],
        counts=counts,
        groups=["paper"],
        description=f"Amazon products bought together: {name}",
        credit="McAuley et al. 2015; Shchur et al. 2018",
        published=get_published_results(name.lower()),
    )


DATASETS = [
    Dataset(
        "dblp",
        read_csr_archive,
        files=[create_github_file(*_GRAPH2GAUSS, "data/dblp.npz", "CitationFull/dblp")],
        counts=Counts(nodes=17_716, edges=52_867, features=1_639, classes=4),
        groups=["paper"],
        description="Citations between papers in DBLP",
        credit="Pan et al. 2016; Bojchevski and Günnemann 2018",
        published=get_published_results("dblp"),
    ),
    _create_amazon_dataset(
        "Computers", Counts(nodes=13_752, edges=245_861, features=767, classes=10)
    ),
    _create_amazon_dataset("Photo", Counts(nodes=7_650, edges=119_081, features=745, classes=8)),
    Dataset(
        "cs",
        read_csr_archive,
        files=[create_github_file(*_GNN_BENCHMARK, "data/npz/ms_academic_cs.npz", "Coauthor/CS")],
        counts=Counts(nodes=18_333, edges=81_894, features=6_805, classes=15),
        groups=["paper"],
        description="Co-authors in computer science",
        credit="Microsoft Academic Graph; Shchur et al. 2018",
        published=get_published_results("cs"),
    ),
]
