"""Extra attributes of PyG data reach a model, unless they reveal labels or splits."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import one_hot
from torch_geometric.data import Batch, Data
from torch_geometric.utils import degree

import hdsbench
from hdsbench.data.pyg import convert_to_data
from hdsbench.graph.data_view import DataView

NODE_COUNT = 120
generator = torch.Generator().manual_seed(0)
Y = torch.randint(3, (NODE_COUNT,), generator=generator)
X = torch.randn(NODE_COUNT, 5, generator=generator)
EDGES = torch.randint(NODE_COUNT, (2, 1500), generator=generator)
ORDER = torch.randperm(NODE_COUNT, generator=generator)
PARTS = torch.bucketize(ORDER.argsort(), torch.tensor([29, 69]))
MASKS = {f"{name}_mask": index == PARTS for index, name in enumerate(["train", "val", "test"])}
IS_TRAIN, (SOURCES, TARGETS) = MASKS["train_mask"], EDGES
IS_KNOWN = X[:, 0] > 0


def convert_with(**attributes):
    return convert_to_data(Data(X, EDGES, y=Y, **MASKS, **attributes))


LEAKS = {
    "copy": Y.clone(),
    "list": Y.tolist(),
    "relabelled": torch.tensor([7.5, -1, 2])[Y],
    "offset": Y[:, None] + 1,
    "rolled": Y.roll(1),
    "noisy": Y + X[:, 0] / 100,
    "one class": Y == 2,
    "one-hot": one_hot(Y),
    "scores": one_hot(Y) + X[:, :3] / 10,
    "beside features": torch.cat([X, one_hot(Y)], 1),
    "masked": torch.where(IS_KNOWN, Y, -1),
    "masked by NaN": torch.where(IS_KNOWN, Y, torch.nan),
    "masked by a class": Y * IS_KNOWN,
    "masked and relabelled": torch.tensor([5, 9, 2])[Y] * IS_KNOWN,
    "few labels": torch.where(torch.arange(NODE_COUNT) < 5, Y, -1),
    "masked one-hot beside features": torch.cat([X, one_hot(Y) * IS_KNOWN[:, None]], 1),
    "mask": IS_TRAIN.float(),
    "inverted mask": ~MASKS["test_mask"],
    "parts": PARTS,
    "masked weights": X[:, 0] * IS_TRAIN,
    "permutation": ORDER,
    "indices": IS_TRAIN.nonzero()[:, 0],
    "one row": Y[None],
    "source label": Y[SOURCES],
    "masked target label": torch.where(IS_KNOWN, Y, -1)[TARGETS],
    "same class": Y[SOURCES] == Y[TARGETS],
    "label sum": Y[SOURCES] + Y[TARGETS],
    "training edges": IS_TRAIN[SOURCES] & IS_TRAIN[TARGETS],
}


@pytest.mark.parametrize("values", LEAKS.values(), ids=LEAKS)
def test_labels_and_masks_are_withheld_under_any_name(values):
    data = convert_with(extra=values)
    assert not data.attributes
    assert data.notes[0] in ("withheld from models as labels or masks: extra", "not read: extra")
    assert data.fingerprint == convert_with().fingerprint


def test_reserved_names_are_withheld():
    data = convert_with(stopping_mask=IS_KNOWN, node_labels=X, y2=X, eigenvalue=X)
    assert data.notes == [
        "extra attributes: eigenvalue",
        "withheld from models as labels or masks: node_labels, stopping_mask, y2",
    ]


@given(st.integers(0, 99))
def test_ordinary_attributes_are_kept(seed):
    torch.manual_seed(seed)
    attributes = {
        "pos": torch.randn(NODE_COUNT, 3) + one_hot(Y),
        "n_id": torch.arange(NODE_COUNT),
        "constant": torch.ones(NODE_COUNT),
        "category": torch.randint(3, (NODE_COUNT,)),
        "flag": torch.rand(NODE_COUNT) < 0.3,
        "words": torch.rand(NODE_COUNT, 12) < 0.05,
        "edge_type": torch.randint(4, (1500,)),
        "source_id": SOURCES,
        "source_degree": degree(SOURCES)[SOURCES],
    }
    assert convert_with(**attributes).attributes.keys() == attributes.keys()


def test_edge_attributes_follow_coalescing_and_keep_their_direction():
    edges = torch.tensor([[2, 1, 0, 1, 1], [1, 1, 1, 0, 0]])
    data = convert_to_data(Data(X[:3], edges, y=Y[:3] * 0, time=torch.arange(10, 15)))
    assert data.edge_index.T.tolist() == [[0, 1], [1, 0], [1, 2], [2, 1]]
    assert hdsbench.Graph.from_data(data).time.tolist() == [12, 13, 10, 10]


def test_fingerprint_covers_names_and_values():
    options = [{}, {"a": X}, {"b": X}, {"a": X + 1}]
    assert len({convert_with(**attributes).fingerprint for attributes in options}) == 4


def test_data_argument_prefers_an_attribute_to_a_member():
    graph = hdsbench.Graph.from_data(convert_with(degree=X))
    assert torch.equal(DataView(graph).degree, X)
    assert torch.equal(graph["degree"], X)


def test_attributes_of_a_graph_list_follow_selection():
    graphs = [
        Data(
            torch.ones(size, 1),
            torch.tensor([[0, 1], [1, 0]]),
            y=label[None],
            pos=torch.randn(size, 2),
            edge_time=torch.randn(2),
            u=torch.randn(1, 4),
            answer=int(label) + 3,
            broadcast=label.expand(size),
        )
        for label, size in zip(Y[:40], [2, 3, 4, 5] * 10, strict=True)
    ]
    data = convert_to_data(graphs)
    assert data.notes[1].endswith("masks: answer, broadcast")
    actual = hdsbench.Graph.from_data(data).select(torch.tensor([7, 2]))
    expected = Batch.from_data_list([graphs[7], graphs[2]])
    for name in ("pos", "edge_time", "u", "ptr"):
        assert torch.equal(actual[name], expected[name])
