"""The feature count and the class count are bound to constructor parameters by name."""

from functools import partial

import pytest
import torch_geometric.nn as pyg

import hdsbench


def create_model(parameters):
    return hdsbench.Model("net", eval(f"lambda {parameters}: list(locals().values())"))


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ("in_channels, hidden_channels=64, out_channels=2", [7, 64, 3]),
        ("nfeat, nhid=16, nclass=2, dropout=0.5", [7, 16, 3, 0.5]),
        ("num_classes, num_features", [3, 7]),
        ("hidden=8, input_dim=1, output_dim=1", [8, 7, 3]),
        ("d, h=8, *, n_classes", [7, 8, 3]),
        ("in_channels, out_channels=64, num_classes=2", [7, 64, 3]),
        ("in_features, out_features, out_channels=16", [7, 3, 16]),
        ("a, b, out_channels=16, in_channels=4", [7, 3, 16, 4]),
        ("in_features, out_features, num_features=32", [7, 3, 32]),
        ("in_features, out_features, num_tasks=1", [7, 3, 1]),
        ("in_width, out_width", [7, 3]),
        ("in_channels, h_feats=16, out_ch=2", [7, 16, 3]),
        ("in_channels, dim=64, n_targets=2", [7, 64, 3]),
        ("a, b, /, hidden=4", [7, 3, 4]),
        ("*sizes", [(7, 3)]),
        ("in_channels, hidden_channels, out_channels, num_layers, dropout", [7, 64, 3, 2, 0.5]),
        ("nfeat, nhid, nclass, heads", [7, 64, 3, 4]),
        ("", []),
        ("hidden_channels", [64]),
        ("hidden_channels, num_layers", [64, 2]),
        ("K=10, alpha=0.1", [10, 0.1]),
        ("hidden_channels, out_channels, aggr='sum'", [64, 3, "sum"]),
        ("num_classes, K=10", [3, 10]),
        ("in_channels", [7]),
        ("dim, num_classes", [7, 3]),
        ("a=1, b=2", [7, 3]),
        ("in_features, out_features, deg=2, edge_dim=16", [7, 3, 2, 16]),
    ],
)
def test_sizes_are_bound_by_name_or_else_by_position(parameters, expected):
    model = create_model(parameters)
    assert model.instantiate(7, 3, model.resolve()) == expected


def test_hidden_width_is_a_setting_and_class_count_is_not():
    settings = create_model("in_channels, hidden_channels=64, out_channels=2").settings
    assert "hidden_channels" in settings
    assert "out_channels" not in settings


def test_class_count_is_never_bound_to_a_hidden_width():
    with pytest.raises(hdsbench.UsageError, match="hidden_dim would get the number of classes"):
        create_model("in_dim, hidden_dim=64, c=2")


@pytest.mark.parametrize("name", ["h", "size", "args"])
def test_required_parameter_without_a_usual_default_needs_a_value(name):
    model = create_model(f"in_channels, {name}, out_channels=2")
    with pytest.raises(TypeError, match=f"needs a default.*'{name}'.*--set net.{name}=VALUE"):
        model.instantiate(7, 3, model.resolve())
    assert model.instantiate(7, 3, model.resolve({name: "5"})) == [7, 5, 3]


def test_only_settings_with_a_usual_default_are_searched():
    model = create_model("in_channels, hidden_channels, out_channels, num_layers=5")
    space = model.get_search_space("node")
    assert space["hidden_channels"] == [16, 32, 64, 128]
    assert "num_layers" not in space


def test_sizes_are_bound_for_a_partial_of_a_pyg_model():
    model = hdsbench.Model("net", partial(pyg.GCN, hidden_channels=8, num_layers=2))
    instance = model.instantiate(7, 3, model.resolve())
    assert (instance.in_channels, instance.hidden_channels, instance.out_channels) == (7, 8, 3)
