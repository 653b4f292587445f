"""The same graph in each supported file layout and object type."""

import gzip
import json

import networkx
import numpy as np
import pandas as pd
import pytest
import scipy
from typer.testing import CliRunner

import hdsbench
from hdsbench import UsageError
from hdsbench.cli import app
from hdsbench.data.user import table
from hdsbench.registry.user_objects import normalize_datasets
from helpers.user_files import create_ring, extract_schema, load_files, load_path, write_files

NODES = pd.DataFrame({"id": range(12), "label": np.repeat(["a", "b"], 6)})
EDGES = create_ring(12)
WORDS = pd.DataFrame(np.eye(3, dtype=int)[np.arange(12) % 3], columns=list("pqr"))


def to_text(frame, sep=" ", header=False):
    return frame.to_csv(index=False, sep=sep, header=header)


def rename_columns(frame, *names):
    return frame.set_axis(names, axis=1)


def assert_equals_ring(data, feature_count=0):
    assert data.counts == (12, 12, feature_count, 2)
    assert data.y.tolist() == [0] * 6 + [1] * 6
    expected = networkx.cycle_graph(12).to_directed().edges
    assert set(map(tuple, data.edge_index.T.tolist())) == set(expected)
    if feature_count:
        assert data.x.tolist() == WORDS.to_numpy().tolist()


LAYOUTS = {
    "prefixed names": {
        "x_target.csv": rename_columns(NODES, "id", "target"),
        "x_edges.csv": rename_columns(EDGES, "id_1", "id_2"),
    },
    "src and dst": {
        "nodes.csv": rename_columns(NODES, "Node ID", "Class"),
        "links.csv": rename_columns(EDGES, "src", "dst"),
    },
    "reversed columns": {
        "nodes.csv": NODES[["label", "id"]],
        "edges.csv": rename_columns(EDGES, "to", "from"),
    },
    "unusual names": {
        "nodes.csv": rename_columns(NODES, "user", "team"),
        "edges.csv": rename_columns(EDGES, "a", "b"),
    },
    "roles inferred from headers": {"people.csv": NODES, "friends.csv": EDGES},
    "spaces and comments": {
        "labels.txt": "node label\n" + to_text(NODES),
        "ring.edgelist": "# A ring\n# FromNodeId\tToNodeId\n"
        + to_text(EDGES, "\t")
        + "# the end\n",
    },
    "no headers": {
        "ring-labels.txt": to_text(NODES),
        "ring.txt": to_text(EDGES),
        "README.txt": "Hi",
    },
    "no headers and text ids": {
        "labels.csv": to_text(NODES.assign(id="n" + NODES.id.astype(str)), ","),
        "edges.csv": to_text("n" + EDGES.astype(str), ","),
    },
    "NetworkX's edge list": {"nodes.csv": NODES, "g.edgelist": to_text(EDGES.assign(data="{}"))},
    "gzip": {"nodes.csv.gz": NODES, "edges.txt.gz": to_text(EDGES)},
    "Parquet": {"nodes.parquet": NODES.set_index("id"), "edges.parquet": EDGES},
    "Neo4j": {
        "nodes.csv": rename_columns(NODES, "shopId:ID(Shop)", ":LABEL"),
        "relationships.csv": rename_columns(EDGES, ":START_ID(Shop)", ":END_ID(Shop)").assign(
            **{":TYPE": "X"}
        ),
    },
    "a second id that the edges use": {
        "target.csv": NODES.assign(id=[f"u{n}" for n in range(12)], new_id=range(12)),
        "edges.csv": EDGES,
    },
    "a totals row": {"nodes.csv": to_text(NODES, ",", True) + "Total,12\n", "edges.csv": EDGES},
}
FEATURE_LAYOUTS = {
    "LINQS": {
        "x.content": to_text(pd.concat([NODES.id, WORDS, NODES.label], axis=1), "\t"),
        "x.cites": to_text(EDGES, "\t") + "3\t999\n",
    },
    "a wide table": {
        "labels.csv": NODES,
        "features.csv": WORDS.assign(id=range(12))[::-1],
        "edges.csv": EDGES,
    },
    "a long table": {
        "nodes.csv": NODES,
        "features.csv": pd.DataFrame(
            {"node_id": range(12), "feature_id": np.arange(12) % 3, "value": 1}
        ),
        "edges.csv": EDGES,
    },
    "DGL": {
        "nodes.csv": rename_columns(NODES, "node_id", "label").assign(
            feat=[",".join(map(str, row)) for row in WORDS.to_numpy()]
        ),
        "edges.csv": rename_columns(EDGES, "src_id", "dst_id"),
    },
    "lists in Parquet": {
        "nodes.parquet": NODES.assign(x=WORDS.to_numpy().tolist()),
        "edges.csv": EDGES,
    },
}


@pytest.mark.parametrize("files", LAYOUTS.values(), ids=LAYOUTS)
def test_layout_without_features_loads(files, tmp_path):
    assert_equals_ring(load_files(tmp_path, files))


@pytest.mark.parametrize("files", FEATURE_LAYOUTS.values(), ids=FEATURE_LAYOUTS)
def test_layout_with_features_loads(files, tmp_path):
    assert_equals_ring(load_files(tmp_path, files), 3)


def create_graph(graph_class=networkx.Graph):
    graph = networkx.cycle_graph(12, graph_class)
    networkx.set_node_attributes(graph, dict(NODES.label), "club")
    return graph


@pytest.mark.parametrize("suffix", ["graphml", "gml", "gexf", "graphml.gz"])
def test_graph_file_loads_with_weights(suffix, tmp_path):
    graph, path = create_graph(), tmp_path / f"ring.{suffix}"
    graph.edges[0, 1]["weight"] = 2.5
    getattr(networkx, f"write_{suffix.removesuffix('.gz')}")(graph, path)
    for data in (load_path(path, "club"), load_path(tmp_path, "club")):
        assert_equals_ring(data)
        assert sorted(data.edge_weight) == [1] * 22 + [2.5] * 2


ADJACENCY = networkx.to_scipy_sparse_array(create_graph())
Y = np.repeat([1, 2], 6)


@pytest.mark.parametrize(
    "labels", [Y, scipy.sparse.csr_array(np.eye(2)[Y - 1])], ids=["vector", "one-hot"]
)
def test_matlab_file_loads(labels, tmp_path):
    variables = {"Network": ADJACENCY, "Attributes": scipy.sparse.csr_array(WORDS.to_numpy())}
    scipy.io.savemat(tmp_path / "ring.mat", variables | {"Label": labels, "note": "text"})
    assert_equals_ring(data := load_path(tmp_path / "ring.mat"), 3)
    assert "not read: note" in data.notes


@pytest.mark.parametrize(
    ("value", "feature_count"),
    [
        (create_graph(), 0),
        (create_graph(networkx.MultiDiGraph), 0),
        ((NODES, EDGES), 0),
        ((WORDS.assign(label=NODES.label), EDGES), 3),
        ((ADJACENCY, Y), 0),
        ((ADJACENCY.toarray(), scipy.sparse.csr_matrix(WORDS.to_numpy()), list(NODES.label)), 3),
    ],
)
def test_a_python_object_is_one_dataset(value, feature_count):
    for wrapped in (value, [value]):
        (dataset,) = normalize_datasets(wrapped)
        assert_equals_ring(dataset.load(), feature_count)


def test_ambiguous_object_error_suggests_read_graph_arguments():
    graph = create_graph()
    networkx.set_node_attributes(graph, {node: node % 3 for node in graph}, "floor")
    with pytest.raises(
        UsageError, match=r"could be floor, club.*read_graph\(data, label='floor'\)"
    ):
        normalize_datasets(graph)
    assert hdsbench.read_graph(graph, label="club").counts == (12, 12, 1, 2)


NODES_WITH_UNIQUE_LABELS = NODES.assign(
    label=[f"Volume {letter}" for letter in "ABCDEFGHIJKL"], shelf=NODES.label
)
AMBIGUOUS_LAYOUTS = {
    "contains names.*--label-column 'shelf'": {
        "nodes.csv": NODES_WITH_UNIQUE_LABELS,
        "edges.csv": EDGES,
    },
    "label could be class, target": {
        "nodes.csv": rename_columns(NODES, "id", "class").assign(target=""),
        "edges.csv": EDGES,
    },
    "edges could be in": {"nodes.csv": NODES, "edges_1.csv": EDGES, "edges_2.csv": EDGES},
    "both have label": {"nodes_1.csv": NODES, "nodes_2.csv": NODES, "edges.csv": EDGES},
    "do not indicate which": {"a.txt": to_text(NODES), "b.txt": to_text(EDGES) * 2},
    "no columns named source": {
        "nodes.csv": NODES.assign(note=None, size=""),
        "edges.csv": "when,p,q\n" + "".join(f"x,{a},{b}\n" for a, b in EDGES.to_numpy()),
    },
    "is negative": {"nodes.csv": NODES, "edges.txt": to_text(EDGES.assign(sign=-1))},
}


@pytest.mark.parametrize("message", AMBIGUOUS_LAYOUTS)
def test_suggested_schema_resolves_the_ambiguity(message, tmp_path):
    with pytest.raises(UsageError, match=message) as error:
        load_files(tmp_path, AMBIGUOUS_LAYOUTS[message])
    assert_equals_ring(load_files(tmp_path, {"dataset.toml": extract_schema(error)}))


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ('lable = "x"', "Did you mean 'label'"),
        ("label = [1]", r"label=\[1\]: Input should be"),
        ("label = x", "not valid TOML"),
        ('ignore = ["lavel"]', "Unknown column 'lavel'. Did you mean 'label'"),
        ('weight = "km"', "Unknown column of edges.csv 'km'"),
        ('nodes = "absent.csv"', "not a file"),
        ('label_type = "regression"', "only classification"),
    ],
)
def test_invalid_schema_raises(schema, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        load_files(tmp_path, {"nodes.csv": NODES, "edges.csv": EDGES, "dataset.toml": schema})


def test_notes_report_unread_files_and_changes(tmp_path):
    edges = pd.concat(
        [
            EDGES,
            rename_columns(EDGES[:5], "target", "source"),
            pd.DataFrame({"source": [0], "target": [99]}),
        ]
    )
    files = {"nodes.csv": NODES, "edges.csv": edges, "prices.csv": "sku,price\n1,2", "x.json": "{}"}
    assert load_files(tmp_path, files).notes == [
        "not read: prices.csv, x.json",
        "nodes that appear only in edges.csv: 1",
        "made 8 one-way edges undirected",
    ]


def test_disjoint_node_and_edge_ids_raise(tmp_path):
    with pytest.raises(UsageError, match="contains nodes such as 'n0'"):
        load_files(tmp_path, {"nodes.csv": NODES, "edges.csv": "n" + EDGES.astype(str)})


def test_joined_table_imputes_missing_rows_and_locates_errors(tmp_path):
    files = {"labels.csv": NODES, "edges.csv": EDGES, "features.csv": "id,size\n7,1.5\n3,2\n5,4\n"}
    data = load_files(tmp_path, files)
    assert np.flatnonzero(data.x[:, 1] == 0).tolist() == [3, 5, 7]
    with pytest.raises(UsageError, match=r"features\.csv, line 3: size is '2 kg'"):
        load_files(tmp_path, {"features.csv": "id,size\n7,1.5\n3,2 kg\n5,4\n"})


def test_nine_thousand_columns_load_with_tabs(tmp_path):
    names = [f"a_long_feature_name_{number}" for number in range(9000)]
    words = pd.DataFrame(np.eye(12, 9000, dtype=int), columns=names)
    nodes = to_text(pd.concat([NODES, words], axis=1), "\t", True)
    data = load_files(tmp_path, {"nodes.tsv": nodes, "edges.csv": EDGES})
    assert np.array_equal(data.x, words)


def test_a_compressed_file_is_limited_by_its_unpacked_size(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "MAX_FILE_BYTES", 1000)
    with pytest.raises(UsageError, match="unpacks to more than the limit"):
        load_files(tmp_path, {"nodes.csv": NODES, "edges.csv.gz": "0,1\n" * 1000})
    (tmp_path / "edges.csv.gz").write_bytes(gzip.compress(b"0,1\n" * 100)[:-12])
    with pytest.raises(UsageError, match="not a complete gzip file"):
        load_path(tmp_path)


def test_describe_shows_each_columns_role(tmp_path):
    nodes = NODES_WITH_UNIQUE_LABELS.assign(
        size=[1.5, None, 2] * 4, town=["Oslo", "OSLO", "Rome"] * 4, row=range(12)
    )
    write_files(tmp_path, {"nodes.csv": nodes, "edges.csv": EDGES})
    command = ["describe", str(tmp_path), "--label-column", "Shelf"]
    assert json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)["columns"] == {
        "nodes.csv": {
            "id": "id",
            "label": "dropped: a different text for every node",
            "shelf": "label",
            "size": "number, scaled, gaps imputed",
            "town": "category",
            "row": "dropped: row numbers",
        },
        "edges.csv": {"source": "source", "target": "target"},
    }
    assert "dropped: row numbers row" in " ".join(CliRunner().invoke(app, command).stdout.split())
    assert CliRunner().invoke(app, ["describe", "karate", "--label-column", "x"]).exit_code == 2
