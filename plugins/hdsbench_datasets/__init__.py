"""The built-in datasets, one module for each family of files."""

import hdsbench
from hdsbench_datasets import (
    csr_archives,
    demo,
    geom_gcn,
    heterophilous,
    local_files,
    open_graph_benchmark,
    planetoid,
    synthetic,
    tu,
)


@hdsbench.hookimpl
def register_datasets() -> list[hdsbench.Dataset | hdsbench.DatasetFamily]:
    modules = (
        demo,
        synthetic,
        planetoid,
        csr_archives,
        geom_gcn,
        heterophilous,
        tu,
        open_graph_benchmark,
        local_files,
    )
    return [dataset for module in modules for dataset in module.DATASETS]
