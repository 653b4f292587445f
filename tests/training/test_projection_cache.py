"""`nn.Projection` trains like torch's linear layer, however a model calls it."""

import pytest
import torch

from hdsbench import nn
from hdsbench.training.strategies import CAPTURED, EAGER, STACKED, STACKED_CAPTURED
from hdsbench.training.trace import trace_problem
from helpers.training import assert_same_runs, create_problem, train_eagerly


def project_once(layer, x):
    return layer(x)


def modify_output_in_place(layer, x):
    return layer(x).mul_(2)


def project_two_inputs(layer, x):
    return layer(x) + layer(x.flip(0))


def project_twice(layer, x):
    return layer(x) * layer(x)


def scale_features_in_training(layer, x):
    return layer(2 * x if layer.training else x)


def scale_weights_in_training(layer, x):
    if layer.training:
        with torch.no_grad():
            layer.weight.mul_(0.5)
    return layer(x)


def project_without_grad_in_training(layer, x):
    if not layer.training:
        return x @ layer.weight.T
    student = layer(x)
    with torch.no_grad():
        teacher = layer(x)
    return 2 * student - teacher


def create_model_class(apply_layer, uses_cache):
    class Model(torch.nn.Module):
        def __init__(self, in_features, out_features):
            super().__init__()
            self.layer = nn.Projection(in_features, out_features)
            if not uses_cache:
                self.layer.forward = lambda x: torch.nn.functional.linear(x, self.layer.weight)

        def forward(self, graph):
            return apply_layer(self.layer, graph.x)

    return Model


@pytest.mark.parametrize(
    "apply_layer",
    [
        project_once,
        modify_output_in_place,
        project_two_inputs,
        project_twice,
        scale_features_in_training,
        scale_weights_in_training,
        project_without_grad_in_training,
    ],
)
def test_cached_product_is_never_stale(apply_layer, device):
    options = {"device": device, "runs": 2, "epochs": 6, "patience": 6, "lr": 0.1}
    expected = train_eagerly(
        create_problem(create_model_class(apply_layer, uses_cache=False), **options)
    )
    problem = create_problem(create_model_class(apply_layer, uses_cache=True), **options)
    for strategy in (EAGER, STACKED, CAPTURED, STACKED_CAPTURED):
        assert_same_runs(strategy.train(problem, range(2)), expected, tolerance=1e-4)


def test_cache_saves_one_product_per_epoch():
    uncached = trace_problem(create_problem(create_model_class(project_once, uses_cache=False)))
    cached = trace_problem(create_problem(create_model_class(project_once, uses_cache=True)))
    assert uncached.flops - cached.flops == 2 * 30 * 12 * 3
