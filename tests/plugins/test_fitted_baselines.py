"""The baselines without a GNN, against scikit-learn called directly, PyG and dense algebra."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_selection import f_classif
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_info, threadpool_limits
from torch_geometric.nn import LabelPropagation

import hdsbench
from hdsbench_baselines import tabular
from hdsbench_baselines.label_propagation import propagate_labels
from helpers.built_ins import REGISTRY
from helpers.dense_operators import DenseOperators
from helpers.graph_factories import create_graph_data, create_random_graphs
from helpers.training import create_problem

TABULAR_MODELS = ["logistic", "boosting", "boosting-neighbors"]
MODELS = [*TABULAR_MODELS, "label-propagation"]
TRAIN, VAL, TEST = np.split(np.arange(240), [60, 150])


def make_arrays(class_count=3, column_count=6):
    """Return noisy features, homophilous edges and labels. The last node is isolated."""
    rng = np.random.default_rng(0)
    y = np.arange(240) % class_count
    x = rng.normal(size=(240, column_count)).astype(np.float32)
    x[np.arange(240), y] += 2
    edges = rng.integers(239, size=(2, 1500))
    return x, edges[:, (y[edges[0]] == y[edges[1]]) | (rng.random(1500) < 0.1)], y


def make_data(x, edges, y, **options):
    return hdsbench.NodeData(x, edges, y, splits=[hdsbench.Split(TRAIN, VAL, TEST)], **options)


def fit_model(name, data, metric="accuracy", run=0, device="cpu", **settings):
    """Return the model, the probabilities of all items and the run's details."""
    problem = create_problem(name, data, device, **settings)
    supervision = replace(problem.supervision[run], metric=REGISTRY.metrics.get(metric))
    model = problem.build(run)
    details = model.fit(problem.graph, supervision)
    logits = model.predict(problem.graph, supervision.nodes)
    assert logits.isfinite().all()
    problem.isolation.check_arrays()
    return model, logits.exp().numpy(), details


def get_table(name, data, **settings):
    problem = create_problem(name, data, **settings)
    return torch.cat(problem.build(0).get_column_blocks(problem.graph), 1).numpy()


@pytest.mark.parametrize("balanced", [False, True])
@pytest.mark.parametrize("class_count", [2, 3])
def test_logistic_equals_scikit_learn_at_the_best_validation_alpha(class_count, balanced):
    x, edges, y = make_arrays(class_count)
    y[:15] = 0
    z = StandardScaler().fit(x[TRAIN]).transform(x)
    options = {"class_weight": "balanced" if balanced else None, "tol": 1e-8}
    estimators = [
        LogisticRegression(alpha=a, **options).fit(z[TRAIN], y[TRAIN]) for a in (1e4, 10, 0.1)
    ]
    expected = max(
        estimators,
        key=lambda f: (f.score(z[VAL], y[VAL]), -log_loss(y[VAL], f.predict_proba(z[VAL]))),
    )

    data = make_data(x, edges, y)
    _, actual, details = fit_model("logistic", data, alphas=[0.1, 1e4, 10], balanced=balanced)

    assert details["alpha"] == expected.alpha
    np.testing.assert_allclose(actual, expected.predict_proba(z), atol=5e-3)


def test_logistic_leaves_sparse_binary_columns_unscaled():
    x, edges, y = make_arrays(column_count=40)
    x = (x > 1.5).astype(float)
    expected = LogisticRegression(alpha=1, tol=1e-8).fit(x[TRAIN], y[TRAIN]).predict_proba(x)
    _, actual, _ = fit_model("logistic", make_data(x, edges, y), alphas=[1])
    np.testing.assert_allclose(actual, expected, atol=5e-3)


@pytest.mark.parametrize("name", ["logistic", "boosting"])
def test_predictions_are_invariant_to_column_units(name):
    x, edges, y = make_arrays()
    unscaled = x * [1e6, 1e-6, 1, 1e30, 10, 1] + [1.6e9, 0, -500, 0, 0, 0]
    expected, actual = (fit_model(name, make_data(v, edges, y))[1] for v in (x, unscaled))
    np.testing.assert_allclose(actual, expected, atol=5e-3)


@pytest.mark.parametrize("name", ["logistic", "boosting"])
def test_feature_only_model_ignores_edges_and_test_features(name):
    x, edges, y = make_arrays()
    _, expected, _ = fit_model(name, make_data(x, edges, y))
    x[TEST] = 100 * x[TEST] + 7
    _, actual, _ = fit_model(name, make_data(x, edges[:, :5], y))
    np.testing.assert_array_equal(actual[: TEST[0]], expected[: TEST[0]])
    assert not REGISTRY.models.get(name).uses_graph


@pytest.mark.parametrize("class_count", [2, 3])
def test_boosting_equals_scikit_learn_at_the_lowest_validation_loss(class_count):
    x, edges, y = make_arrays(class_count)
    reference = HistGradientBoostingClassifier(
        max_iter=80, max_leaf_nodes=7, min_samples_leaf=2, l2_regularization=1.0
    ).fit(x[TRAIN], y[TRAIN])
    stages = list(reference.staged_predict_proba(x))
    best_index = np.argmin([log_loss(y[VAL], stage[VAL]) for stage in stages])

    data = make_data(x, edges, y)
    model, actual, details = fit_model("boosting", data, column_fraction=1.0, min_leaf_size=2)

    assert details["rounds"] == best_index + 1 < model.estimator.n_iter_ < 80
    np.testing.assert_allclose(actual, stages[best_index], atol=1e-6)


@pytest.mark.parametrize("labels_per_class", [1, 3, 20])
def test_boosting_learns_from_few_labels(labels_per_class):
    _, edges, y = make_arrays()
    split = hdsbench.Split(TRAIN[: 3 * labels_per_class], VAL, TEST)
    _, actual, _ = fit_model("boosting", hdsbench.NodeData(np.eye(3)[y], edges, y, splits=[split]))
    np.testing.assert_array_equal(actual[-len(TEST) :].argmax(1), y[TEST])


def test_boosting_keeps_the_splittable_columns_with_the_largest_f_statistic():
    x, edges, y = make_arrays(column_count=30)
    y[:10] = 0
    expected = np.sort(np.argsort(-f_classif(x[TRAIN, :28], y[TRAIN])[0])[:8])
    # One column is constant on the training nodes, and the other has one non-zero value there.
    x[TRAIN, 28], x[TRAIN[1:], 29] = 5, 0
    data = make_data(x, edges, y)
    assert fit_model("boosting", data)[0].columns.tolist() == list(range(28))
    np.testing.assert_array_equal(fit_model("boosting", data, max_columns=8)[0].columns, expected)


def test_boosting_is_deterministic_per_seed():
    data = make_data(*make_arrays())
    first, repeated, other = (fit_model("boosting", data, run=run)[1] for run in (0, 0, 1))
    np.testing.assert_array_equal(first, repeated)
    assert not np.allclose(first, other)


def test_neighbor_table_equals_dense_weighted_means():
    x, edges, y = make_arrays()
    data = make_data(x, edges, y, edge_weight=np.arange(edges.shape[1]) % 4 / 10)
    graph = hdsbench.Graph.from_data(data)
    dense = DenseOperators(replace(graph, edge_weight=graph.edge_weight.double()))
    means = [dense.walk.T.matrix_power(hop).numpy() @ x for hop in (1, 2, 3)]
    expected = np.column_stack([x, dense.degree, *means])
    np.testing.assert_allclose(get_table("boosting-neighbors", data, hops=3), expected, atol=1e-5)


def test_boosting_neighbors_equals_boosting_on_its_table_and_gains_from_the_edges():
    x, edges, y = make_arrays()
    data = make_data(x, edges, y)
    _, actual, _ = fit_model("boosting-neighbors", data)
    table = get_table("boosting-neighbors", data)
    np.testing.assert_array_equal(actual, fit_model("boosting", make_data(table, edges, y))[1])
    without_edges = fit_model("boosting", data)[1]
    assert log_loss(y[TEST], actual[TEST]) < 0.7 * log_loss(y[TEST], without_edges[TEST])


@pytest.mark.parametrize("name", TABULAR_MODELS)
def test_graph_row_is_sum_mean_and_max_of_node_rows(name):
    data = create_graph_data(create_random_graphs(30), features=3)
    blocks = [data.x]
    if name == "boosting-neighbors":
        dense = DenseOperators(hdsbench.Graph.from_data(data))
        mean = dense.walk.T.numpy()
        blocks += [dense.degree[:, None].numpy(), mean @ data.x, mean @ mean @ data.x]
    poolings = (np.sum, np.mean, np.max)
    expected = [
        np.concatenate([pool(b[data.batch == index], 0) for b in blocks for pool in poolings])
        for index in range(30)
    ]
    np.testing.assert_allclose(get_table(name, data), expected, atol=1e-5)


def test_prediction_is_independent_of_chunk_size(monkeypatch):
    data = make_data(*make_arrays())
    _, expected, _ = fit_model("boosting", data)
    monkeypatch.setattr(tabular, "PREDICTION_CHUNK_ELEMENTS", 6 * 70)
    np.testing.assert_array_equal(fit_model("boosting", data)[1], expected)


def run_pyg_propagation(data, alpha, steps):
    graph = hdsbench.Graph.from_data(data)
    mask = torch.arange(240) < len(TRAIN)
    propagate = LabelPropagation(steps, alpha)
    return propagate(torch.tensor(data.y), graph.edge_index, mask, post_step=lambda f: f).numpy()


@pytest.mark.parametrize("steps", [1, 7])
def test_propagation_equals_pyg(steps):
    x, edges, y = make_arrays()
    data = make_data(x, edges, y)
    one_hot_labels = np.eye(3)[y] * (np.arange(240) < len(TRAIN))[:, None]
    actual = propagate_labels(hdsbench.Graph.from_data(data), one_hot_labels, [0.3, 0.9], steps)
    expected = [run_pyg_propagation(data, alpha, steps) for alpha in (0.3, 0.9)]
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_label_propagation_equals_the_closed_form_at_the_best_validation_alpha():
    x, edges, y = make_arrays()
    y[:12] = 0
    data = make_data(x, edges, y, edge_weight=1 + np.arange(edges.shape[1]) % 4)
    graph = hdsbench.Graph.from_data(data)
    s = DenseOperators(replace(graph, edge_weight=graph.edge_weight.double())).symmetric.numpy()
    one_hot_labels = np.eye(3)[y] * (np.arange(240) < len(TRAIN))[:, None]
    solutions = {a: np.linalg.solve(np.eye(240) - a * s, one_hot_labels) for a in (0.98, 0.5, 0.97)}
    accuracies = {a: np.mean(f[VAL].argmax(1) == y[VAL]) for a, f in solutions.items()}
    assert accuracies[0.5] > max(accuracies[0.97], accuracies[0.98])

    _, actual, details = fit_model("label-propagation", data, alphas=list(solutions), steps=400)

    assert details == {"alpha": 0.5}
    is_reached = solutions[0.5].sum(1) > 0
    reached = solutions[0.5][is_reached]
    np.testing.assert_allclose(actual[is_reached], reached / reached.sum(1)[:, None], atol=1e-5)
    assert not is_reached[-1]
    np.testing.assert_allclose(actual[-1], np.bincount(y[TRAIN]) / len(TRAIN))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("class_count", [3, 4])
def test_class_absent_from_training_has_probability_zero(name, class_count):
    x, edges, y = make_arrays(class_count)
    split = hdsbench.Split(TRAIN[y[TRAIN] != 1], VAL, np.r_[TRAIN[y[TRAIN] == 1], TEST])
    _, actual, _ = fit_model(name, hdsbench.NodeData(x, edges, y, splits=[split]))
    assert not actual[:, 1].any()
    np.testing.assert_allclose(actual.sum(1), 1)
    test_nodes = TEST[y[TEST] != 1]
    assert np.mean(actual[test_nodes].argmax(1) == y[test_nodes]) > 0.7


@pytest.mark.parametrize("name", MODELS)
def test_one_training_class_is_always_predicted(name):
    x, edges, y = make_arrays()
    y[TRAIN] = 2
    _, actual, _ = fit_model(name, make_data(x, edges, y))
    np.testing.assert_array_equal(actual, np.tile([0, 0, 1], (240, 1)))


@pytest.mark.parametrize("name", MODELS)
def test_constant_features_without_edges_give_the_prior(name):
    x, edges, y = make_arrays()
    y[:12] = 0
    _, actual, _ = fit_model(name, make_data(np.full_like(x, 0.1), edges[:, :0], y))
    np.testing.assert_allclose(actual[TEST], [np.bincount(y[TRAIN]) / len(TRAIN)] * len(TEST))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("val_class", [0, 2], ids=["in_training", "absent_from_training"])
def test_fit_succeeds_when_validation_roc_auc_is_undefined(name, val_class):
    x, edges, y = make_arrays(2)
    y[VAL] = val_class
    settings = {"max_rounds": 20} if "boosting" in name else {}
    _, actual, _ = fit_model(name, make_data(x, edges, y), "roc-auc", **settings)
    assert np.mean(actual[TEST].argmax(1) == y[TEST]) > 0.7


@pytest.mark.parametrize(
    ("name", "estimator"),
    [("logistic", LogisticRegression), ("boosting", HistGradientBoostingClassifier)],
)
@pytest.mark.parametrize(("min_elements", "expected"), [(0, 2), (10**6, 1)], ids=["large", "small"])
def test_only_a_large_table_uses_torchs_thread_count(
    name, estimator, min_elements, expected, monkeypatch
):
    thread_counts, original_fit = set(), estimator.fit

    def record_thread_counts(*arguments, **options):
        thread_counts.update(pool["num_threads"] for pool in threadpool_info())
        return original_fit(*arguments, **options)

    monkeypatch.setattr(estimator, "fit", record_thread_counts)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(tabular, "MIN_PARALLEL_ELEMENTS", min_elements)
    with threadpool_limits(3):
        fit_model(name, make_data(*make_arrays()))
    assert thread_counts == {expected}


@pytest.mark.gpu
@pytest.mark.parametrize("name", MODELS)
def test_gpu_probabilities_match_cpu(name):
    x, edges, y = make_arrays()
    # Sums of integers are exact in any order, so no split depends on the device's rounding.
    data = make_data(x.round(), edges, y)
    settings = {"hops": 1} if "neighbors" in name else {}
    expected, actual = (fit_model(name, data, device=d, **settings)[1] for d in ("cpu", "cuda"))
    np.testing.assert_allclose(actual, expected, atol=1e-4)
