import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import hdsbench
from hdsbench.data.statistics import compute_statistics
from hdsbench.training.trainer import Trainer
from helpers.built_ins import NODE_MODELS, REGISTRY
from helpers.training import create_problem


def load_data(name):
    return REGISTRY.datasets.get(name).load()


@pytest.mark.parametrize("node_count", [3001, 20_000])
def test_sized_graph_has_the_documented_statistics(node_count):
    statistics = compute_statistics(load_data(f"synthetic:{node_count}"))
    assert statistics["nodes"] == node_count
    assert statistics["features"] == 32
    assert statistics["classes"] == 3
    assert statistics["edges"] == pytest.approx(5 * node_count, rel=0.01)
    assert statistics["homophily"] == pytest.approx(0.8, abs=0.02)


def test_fingerprints_are_stable():
    names = ["synthetic-homophilous", "synthetic-heterophilous", "synthetic:12k"]
    assert [load_data(name).fingerprint for name in names] == [
        "b3fc5c701b69bc28",
        "cb78344e947a145a",
        "a1c64cfa9fdae673",
    ]


def test_equal_sizes_select_one_dataset():
    selected = REGISTRY.datasets.select("synthetic:1500000, Synthetic:1.5M,synthetic: 1_500k")
    assert [dataset.name for dataset in selected] == ["synthetic:1500k"]


@pytest.mark.parametrize("size", ["", "many", "29", "11m", "30.5", "-100", "1e5", "9" * 400])
def test_invalid_size_raises_on_selection(size):
    with pytest.raises(hdsbench.UsageError, match="from 30 to 10,000,000"):
        REGISTRY.datasets.select(f"synthetic:{size}")


def test_the_family_is_suggested_but_is_not_part_of_all():
    assert not [dataset for dataset in REGISTRY.datasets.select("all") if ":" in dataset.name]
    with pytest.raises(hdsbench.UsageError, match="Did you mean 'synthetic:NODES'"):
        REGISTRY.datasets.select("syntetic:10k")


class LargestTensorTracker(TorchDispatchMode):
    size = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        for tensor in tree_leaves(result):
            if isinstance(tensor, torch.Tensor) and tensor.layout == torch.strided:
                self.size = max(self.size, tensor.numel())
        return result


@pytest.mark.parametrize("name", NODE_MODELS)
def test_no_model_allocates_a_dense_node_by_node_matrix(name):
    base, node_count = load_data("synthetic:6k"), 6000
    split = hdsbench.Split(range(100), range(100, 200), range(200, node_count))
    data = hdsbench.NodeData(base.x, base.edge_index, base.y, splits=[split])
    problem = create_problem(name, data, runs=1)
    with LargestTensorTracker() as tracker:
        if problem.model.uses_fit_predict:
            estimator, supervision = problem.build(0), problem.supervision[0]
            estimator.fit(problem.graph, supervision)
            estimator.predict(problem.graph, supervision.nodes)
        else:
            Trainer(problem, [0]).run_epoch()
    assert node_count < tracker.size < node_count**2 / 10
