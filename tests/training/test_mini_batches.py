"""Graph classification in mini-batches."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from torch_geometric import nn as pyg

from hdsbench import Unsupported
from hdsbench.tasks import MULTILABEL
from hdsbench.training.losses import Objective
from hdsbench.training.strategies import EAGER
from hdsbench.training.trainer import Trainer
from hdsbench.training.warm_up import check_no_cached_graph
from helpers.built_ins import list_gradient_models
from helpers.graph_factories import create_graph_data, create_random_graphs
from helpers.training import assert_same_runs, create_problem, disable_dropout

DATA = create_graph_data(create_random_graphs(40), features=4)


class PyGModel(torch.nn.Module):
    def __init__(self, in_features, out_features, cached=False):
        super().__init__()
        self.conv = pyg.GCNConv(in_features, out_features, cached=cached)

    def forward(self, graph):
        return self.conv(graph.x, graph.edge_index)


class MaxReadoutModel(PyGModel):
    def forward(self, graph):
        return pyg.global_max_pool(super().forward(graph), graph.batch)


class HalvingScheduleModel(PyGModel):
    def lr_factor(self, schedule):
        return schedule.factor / 2


class CachedEdgesModel(PyGModel):
    edges = None

    def forward(self, graph):
        self.edges = graph.edge_index if self.edges is None else self.edges
        return self.conv(graph.x, self.edges)


def train_single_run(model, data=DATA, device="cpu", **options):
    problem = create_problem(model, data, device, runs=1, **{"batch_size": 10} | options)
    return EAGER.train(problem, [0])


@pytest.mark.parametrize(
    ("model", "readout", "pool"),
    [(PyGModel, "mean", pyg.global_mean_pool), (HalvingScheduleModel, "sum", pyg.global_add_pool)],
)
def test_training_matches_reference_loop_on_same_batches(model, readout, pool):
    options = {"epochs": 8, "patience": 8, "readout": readout, "lr": 0.3, "batch_size": 10}
    problem = create_problem(model, DATA, runs=1, **options)
    supervision, module, y = problem.supervision[0], problem.build(0), torch.tensor(DATA.y)
    adam = torch.optim.Adam(module.parameters(), 0.3, weight_decay=5e-4)
    generator = torch.Generator().manual_seed(problem.seeds[0])
    batches = supervision.train[torch.randperm(32, generator=generator)].split(8)

    def compute_logits(graphs):
        return pool(module(problem.graph), problem.graph.batch)[graphs]

    history = []
    for _ in range(8):
        adam.param_groups[0]["lr"] /= 2 if model is HalvingScheduleModel else 1
        for index in torch.randperm(4, generator=generator):
            adam.zero_grad()
            cross_entropy(compute_logits(batches[index]), y[batches[index]]).backward()
            adam.step()
        history.append(compute_logits(supervision.nodes).detach())
    curve = [
        cross_entropy(logits[supervision.val], y[supervision.val]).item() for logits in history
    ]

    (actual,) = EAGER.train(problem, [0])
    np.testing.assert_allclose(actual.training.curves["val_loss"], curve, rtol=1e-3)
    assert actual.training.best_epoch == np.argmin(curve) + 1 < 8
    scored_graphs = np.setdiff1d(supervision.nodes, supervision.train)
    best_logits = history[np.argmin(curve)]
    np.testing.assert_allclose(actual.logits[scored_graphs], best_logits[scored_graphs], atol=1e-3)


def test_model_readout_matches_readout_setting():
    assert_same_runs(train_single_run(MaxReadoutModel), train_single_run(PyGModel, readout="max"))


def test_pyg_layer_cache_is_disabled():
    assert_same_runs(train_single_run(PyGModel, cached=True), train_single_run(PyGModel))


@pytest.mark.parametrize(
    "graphs", [create_random_graphs(40), create_random_graphs(80, seed=1)[40:]]
)
def test_model_that_caches_its_graph_is_unsupported(graphs):
    with pytest.raises(Unsupported, match="caches state from its first input graph"):
        check_no_cached_graph(
            create_problem(CachedEdgesModel, create_graph_data(graphs, features=4))
        )


def test_batches_partition_train_val_and_test_graphs():
    trainer = Trainer(create_problem("mlp", DATA, batch_size=15), [0])
    assert [batch.num_graphs for batch in trainer.loader.graphs] == [11, 11, 10, 4, 4]
    assert sum(batch.num_nodes for batch in trainer.loader.graphs) == len(DATA.x)


@pytest.mark.parametrize("name", list_gradient_models("graph"))
def test_built_in_trains_on_degenerate_graphs_with_batch_size_one(name):
    data = create_graph_data(create_random_graphs(10))
    check_no_cached_graph(create_problem(name, data))
    (actual,) = train_single_run(name, data, epochs=1, batch_size=1)
    assert np.isfinite([*actual.logits.ravel(), *actual.training.curves["train_loss"]]).all()


def test_missing_labels_are_masked_in_each_replicas_loss():
    logits, items = torch.randn(2, 5, 3), [torch.tensor([0, 2, 3]), torch.tensor([4])]
    labels = [torch.tensor([[1, -1, 0], [-1, -1, 1], [0, 0, -1]]), torch.tensor([[-1, 1, 0]])]
    expected = [
        binary_cross_entropy_with_logits(replica_logits[rows][y >= 0], y[y >= 0].float())
        for replica_logits, rows, y in zip(logits, items, labels, strict=True)
    ]
    loss = Objective(MULTILABEL, [None] * len(labels), None).build_loss(labels, items)
    torch.testing.assert_close(loss(logits), torch.stack(expected))


@pytest.mark.gpu
@pytest.mark.parametrize("name", list_gradient_models("graph"))
def test_gpu_training_matches_cpu(name):
    def train_on_device(device):
        problem = disable_dropout(create_problem(name, DATA, device, runs=1, epochs=2))
        return EAGER.train(replace(problem, adam_eps=1e-4), [0])

    assert_same_runs(train_on_device("cuda"), train_on_device("cpu"), tolerance=2e-2)
