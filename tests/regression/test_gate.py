"""Regression tests of every built-in model. `tox -e regression -- --renew` renews the baseline."""

from functools import partial

import pytest
import torch

from hdsbench.config import create_protocol
from hdsbench.registry.dataset_loading import load_dataset
from hdsbench.runner.plan import plan_runs
from helpers import pyg_baseline
from helpers.built_ins import NODE_MODELS, REGISTRY

pytestmark = pytest.mark.regression

NODE_DATASET, GRAPH_DATASET = "digits-100", "synthetic-graphs"
# These spend their time in scikit-learn or SciPy, so a ratio to PyG would not measure hdsbench.
UNTIMED_MODELS = {"logistic", "boosting", "boosting-neighbors", "label-propagation"}
PAIRS = [
    *((model, NODE_DATASET) for model in NODE_MODELS if model not in UNTIMED_MODELS),
    *((model, GRAPH_DATASET) for model in ("gin", "gs-svm", "wl")),
]
RUNS, EPOCHS = 4, 40


def test_accuracy_and_memory(gate):
    small_datasets = [NODE_DATASET, "synthetic-heterophilous", GRAPH_DATASET]
    gate.check_results(
        # Large test sets: a prediction flipped by rounding on another CPU is under one point.
        {"datasets": small_datasets, "runs": 5, "epochs": EPOCHS, "splits": "30/10/60"},
        # Large enough for the smallest model's peak to exceed the measurement noise.
        {"datasets": "synthetic:10k", "runs": 1, "epochs": 2, "splits": "10/10/80"},
    )


@pytest.mark.bench
@pytest.mark.parametrize(("model", "dataset"), PAIRS)
def test_speed(model, dataset, gate, benchmark):
    """The reference is the same model in plain PyG, or PyG's GCN if there is no equivalent."""
    data = load_dataset(REGISTRY.datasets.get(NODE_DATASET), None).data
    protocol = create_protocol(runs=RUNS, epochs=EPOCHS, patience=EPOCHS, min_epochs=EPOCHS)
    splits = [list(map(torch.tensor, run.split.parts)) for run in plan_runs(data, protocol)]
    tensors = map(torch.tensor, (data.x, data.edge_index, data.y))
    model_class = pyg_baseline.MODELS.get(model, pyg_baseline.GCN)
    fit_reference = partial(pyg_baseline.fit_runs, model_class, *tensors, splits, protocol)
    settings = pyg_baseline.get_matching_settings(model)
    gate.check_speed(
        benchmark, model, dataset, fit_reference, runs=RUNS, epochs=EPOCHS, settings=settings
    )
