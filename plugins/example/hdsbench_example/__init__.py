import hdsbench
from hdsbench_example import dataset, metric, model


@hdsbench.hookimpl
def register_models() -> list[hdsbench.Model]:
    space = {"hidden": [16, 32, 64], "hops": (1, 4), "dropout": (0.1, 0.8)}
    return [hdsbench.Model("hops", model.Hops, description="Multi-hop embeddings", space=space)]


@hdsbench.hookimpl
def register_datasets() -> list[hdsbench.Dataset]:
    return [hdsbench.Dataset("synthetic-villages", dataset.load_villages, metric="worst-recall")]


@hdsbench.hookimpl
def register_metrics() -> list[hdsbench.Metric]:
    return [hdsbench.Metric("worst-recall", metric.compute_worst_recall, unit="%")]
