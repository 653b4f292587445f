import networkx
import pytest
import torch
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.datasets import KarateClub

from hdsbench import UsageError
from hdsbench.data.pyg import convert_to_data
from hdsbench.registry.user_objects import normalize_datasets

EDGES = torch.tensor([[0, 1], [1, 2]])
MASKS = dict(zip(("train_mask", "val_mask", "test_mask"), torch.eye(3).bool(), strict=True))
GRAPHS = [Data(torch.full((3, 2), n), EDGES, y=torch.tensor([n % 2])) for n in range(4)]


def create_graph(**overrides):
    return Data(**{"x": torch.eye(3), "edge_index": EDGES, "y": torch.arange(3)} | overrides)


def test_masks_weights_and_missing_labels_are_converted():
    masks = {name: torch.stack([mask, mask.roll(1)], 1) for name, mask in MASKS.items()}
    data = convert_to_data(
        create_graph(x=torch.eye(3).to_sparse(), edge_weight=torch.tensor([2, 3]), **masks)
    )
    assert [split.train.tolist() for split in data.splits] == [[0], [1]]
    assert data.edge_weight.tolist() == [2, 2, 3, 3]
    assert convert_to_data(create_graph(y=torch.tensor([[0], [1], [torch.nan]]))).y.tolist() == [
        0,
        1,
        -1,
    ]


def test_train_mask_alone_defines_no_split():
    data = convert_to_data(KarateClub())
    assert data.counts == (34, 78, 34, 4)
    assert data.splits == ()
    assert "splits are drawn" in data.notes[0]


def test_validation_is_held_out_from_training_nodes():
    nodes = torch.arange(30)
    masks = {"train_mask": nodes < 20, "test_mask": nodes >= 20}
    (split,) = convert_to_data(create_graph(x=None, y=nodes % 2, num_nodes=30, **masks)).splits
    assert split.test.tolist() == list(range(20, 30))
    assert sorted([*split.train, *split.val]) == list(range(20))
    assert sorted(split.val % 2) == [0, 0, 1, 1]


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr])
def test_adj_t_is_converted_to_weighted_edges(layout):
    adjacency = torch.tensor([[0, 2.0, 0], [0, 0, 3], [0, 0, 0]]).T.to_sparse(layout=layout)
    value = create_graph(edge_index=None, adj_t=adjacency)
    expected = convert_to_data(create_graph(edge_weight=torch.tensor([2, 3])))
    assert convert_to_data(value).fingerprint == expected.fingerprint
    assert "edge_index" not in value


def test_networkx_weights_are_read_and_unread_attributes_are_reported():
    data = convert_to_data(create_graph(weight=torch.tensor([2, 3]), title="toy"))
    assert data.edge_weight.tolist() == [2, 2, 3, 3]
    assert data.notes == ["not read: title"]


@pytest.mark.parametrize("value", [GRAPHS, Batch.from_data_list(GRAPHS)], ids=["list", "batch"])
def test_concatenation_matches_pyg_batch(value):
    data, batch = convert_to_data(value), Batch.from_data_list(GRAPHS)
    for name in ("x", "batch", "y"):
        assert getattr(data, name).tolist() == batch[name].tolist()
    forward = data.edge_index[:, data.edge_index[0] < data.edge_index[1]]
    assert forward.tolist() == batch.edge_index.tolist()


@pytest.mark.parametrize(
    ("value", "names"),
    [
        (create_graph(), ["data"]),
        (GRAPHS, ["data"]),
        (
            [create_graph(), create_graph(name="mine"), GRAPHS, create_graph()],
            ["data", "mine", "data-2", "data-3"],
        ),
    ],
)
def test_objects_are_grouped_into_named_datasets(value, names):
    assert [dataset.name for dataset in normalize_datasets(value)] == names


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (create_graph(**MASKS | {"test_mask": None}), "no test_mask"),
        (networkx.path_graph(3), "No column contains classes"),
        (create_graph(y=None), "no y"),
        (create_graph(y=torch.rand(3)), "regression"),
        (create_graph(**MASKS | {"val_mask": torch.tensor([1])}), "true or false for every node"),
        ([[create_graph(), create_graph()]], "each y must have one row"),
        (HeteroData(), "Heterogeneous"),
        ([3], "It is int"),
    ],
)
def test_unsupported_objects_raise(value, message):
    with pytest.raises(UsageError, match=message):
        normalize_datasets(value)
