from itertools import combinations, product

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from hdsbench import NodeData, Split, Unsupported
from hdsbench.training import svm
from hdsbench_datasets.synthetic import sample_block_model
from hdsbench_scattering import node_svm
from helpers.dense_operators import DenseOperators
from helpers.graph_factories import create_double_graph
from helpers.training import create_problem


def fit_and_predict(data, **settings):
    problem = create_problem("gs-svm", data, runs=1, **settings)
    model, supervision = problem.build(0), problem.supervision[0]
    details = model.fit(problem.graph, supervision)
    return details, model.predict(problem.graph, supervision.nodes), supervision


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("floor", [0, 3])
def test_node_svm_matches_dense_features_and_rbf_grid_search(class_count, floor):
    base = sample_block_model(0.5)
    data = NodeData(base.x, base.edge_index, base.y % class_count)
    details, logits, supervision = fit_and_predict(data, floor=floor)

    graph = create_double_graph(data)
    paths = [(), *combinations(range(1, 6), 1), *combinations(range(1, 6), 2)]
    blocks = []
    for path in paths:
        block = DenseOperators(graph).scatter(graph.x, path).numpy()
        scaler = StandardScaler().fit(block[supervision.train])
        min_scale = floor * np.sqrt(scaler.var_.mean())
        blocks.append((block - scaler.mean_) / np.maximum(scaler.scale_, min_scale))
    x = np.hstack(blocks)
    train_x, val_x = x[supervision.train], x[supervision.val]
    gamma_unit = 1 / cdist(train_x, train_x, "sqeuclidean").mean()
    estimators = [
        SVC(C=c, gamma=gamma * gamma_unit, break_ties=True).fit(train_x, supervision.train_labels)
        for c, gamma in product(svm.KernelSVM.c_grid, node_svm.GAMMA_GRID)
    ]
    best = max(estimators, key=lambda estimator: estimator.score(val_x, supervision.val_labels))

    assert details == pytest.approx({"C": best.C, "gamma": best.gamma}, rel=1e-3)
    assert logits.argmax(1).tolist() == best.predict(x[supervision.nodes]).tolist()


def test_class_absent_from_training_is_never_predicted():
    base = sample_block_model(0.8)
    train = [node for node in range(45) if base.y[node] != 1]
    split = Split(train, range(45, 60), range(60, 80))
    _, logits, _ = fit_and_predict(NodeData(base.x, base.edge_index, base.y, splits=[split]))
    assert set(logits.argmax(1).tolist()) == {0, 2}


def test_scaling_does_not_amplify_rounding_error():
    ring = [np.arange(30).repeat(3), (np.arange(30)[:, None] + [1, 2, 15]).ravel() % 30]
    _, logits, _ = fit_and_predict(NodeData(np.full((30, 2), 0.1), ring, np.arange(30) % 2))
    torch.testing.assert_close(logits, logits[:1].expand_as(logits))


def test_too_many_training_nodes_are_unsupported(monkeypatch):
    monkeypatch.setattr(svm, "MAX_TRAINING_ITEMS", 10)
    with pytest.raises(Unsupported, match="at most 10 training nodes, not 54"):
        fit_and_predict(sample_block_model(0.8))
