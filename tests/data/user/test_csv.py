"""Reading a directory with nodes.csv and edges.csv."""

import csv
import io
import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from hdsbench import UsageError
from hdsbench.cli import app
from hdsbench.data.statistics import compute_statistics, format_summary
from hdsbench.data.user import edge_table, table
from hdsbench.registry.dataset_loading import load_dataset
from helpers.built_ins import REGISTRY

NODES = """id,label,split,size,colour,member
007,cat,train,1.5,red,True
7,dog,train,-2,NA,False
NA,cat,val,0.25,red,True
Zoë,dog,test,1e3,blue,False
12,,,0,blue,True
"""
EDGES = "source,target,weight\n007,7,0.5\n7,007,2\nNA,Zoë,1\n12,12,1\n"


def load_tables(directory, nodes=NODES, edges=EDGES, names=("nodes.csv", "edges.csv")):
    for name, text in zip(names, (nodes, edges), strict=True):
        if text is not None:
            (directory / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_dataset(REGISTRY.datasets.get(str(directory)), None).data


def test_tables_are_parsed_and_summarized(tmp_path):
    data = load_tables(tmp_path)
    assert data.ids == ["007", "7", "NA", "Zoë", "12"]
    assert data.class_names == ["cat", "dog"]
    assert data.y.tolist() == [0, 1, 0, 1, -1]
    # The size; blue, red and the rare NA; False and True.
    assert data.x[:, 0].argsort().tolist() == [1, 4, 2, 0, 3]
    assert data.x[:2, 1:].tolist() == [[0, 1, 0, 0, 1], [0, 0, 1, 1, 0]]
    assert data.edge_index.T.tolist() == [[0, 1], [1, 0], [2, 3], [3, 2]]
    assert data.edge_weight.tolist() == [2, 2, 1, 1]
    assert [part.tolist() for part in data.splits[0].parts] == [[0, 1], [2], [3]]
    assert format_summary(data, compute_statistics(data)) == (
        "5 nodes, 2 edges with weights, 6 features, 2 classes; 1 node without a label; "
        "merged 1 repeated or reversed edge; dropped 1 loop; made one-hot: colour, member; "
        "made 1 one-way edge undirected"
    )


def rewrite_csv(text, **dialect):
    csv.writer(stream := io.StringIO(), **dialect).writerows(csv.reader(text.splitlines()))
    return stream.getvalue()


def transform_header(text, transform):
    header, _, rows = text.partition("\n")
    return f"{transform(header)}\n{rows}"


def add_row_numbers(text):
    lines = text.splitlines()
    return "".join(f"{n - 1 if n else ''},{line}\n" for n, line in enumerate(lines))


FORMAT_VARIANTS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "tabs and decimal commas": lambda text: text.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": lambda text: rewrite_csv(text, quoting=csv.QUOTE_ALL).replace(
        ".", ","
    ),
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "letter case": lambda text: transform_header(text, str.title).replace("train", "Train"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n,,\n  \n"),
    "a title": lambda text: 'My "graph, of 2027;;\n\n' + text,
    "Excel's hint": lambda text: "sep=;\n" + text.replace(",", ";"),
    "spaces": lambda text: text.replace(",", " , "),
    "a trailing separator": lambda text: text.replace("\n", ",\n"),
    "a trailing separator except in the header": lambda text: transform_header(
        text.replace("\n", ",\n"), lambda header: header[:-1]
    ),
    "row numbers": add_row_numbers,
    "row numbers with a name": lambda text: "index" + add_row_numbers(text),
    "a typographic minus": lambda text: text.replace("-", "−"),
    "R's missing split": lambda text: text.replace("12,,,", "12,,NA,"),
    "a repeated header": lambda text: text + text.partition("\n")[0].upper() + "\n",
    "comments": lambda text: "# made in 2027, by id\n" + text + "# the end, at last\n",
    "no last newline": str.rstrip,
}


@pytest.mark.parametrize("transform", FORMAT_VARIANTS.values(), ids=FORMAT_VARIANTS)
def test_format_variants_have_the_same_fingerprint(transform, tmp_path):
    assert (
        load_tables(tmp_path).fingerprint
        == load_tables(tmp_path, transform(NODES), transform(EDGES)).fingerprint
    )


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("edges", "NA,Zoë", "NA,Zoe", "edges.csv, line 4: target 'Zoe' is not among the nodes"),
        ("edges", "NA,Zoë", ",Zoë", "edges.csv, line 4: source is missing"),
        ("edges", "007,2", "007,-2", "edges.csv, line 3: weight is negative"),
        ("edges", "007,2", "007,", "edges.csv, line 3: weight is missing"),
        ("edges", "007,2", "007,heavy", "line 3: weight is 'heavy', not a finite number"),
        ("edges", "0.5", "0,5", "edges.csv, line 2: it has 4 cells and the header has 3"),
        ("edges", "0.5", "0,,5", "edges.csv, line 2: it has 5 cells"),
        ("edges", "007,2", "007,2,,,9", "edges.csv, line 3: it has 6 cells"),
        ("edges", EDGES, "", "edges.csv needs at least two columns.*It is empty"),
        ("nodes", "\n12,", "\n7,", "nodes.csv, line 6: id '7' is already on line 3"),
        ("nodes", "\n12,", "\n,", "nodes.csv, line 6: id is missing"),
        ("nodes", "-2", "70 kg", "nodes.csv, line 3: size is '70 kg', not a finite number"),
        ("nodes", "-2", "EUR 3", "nodes.csv, line 3: size is 'EUR 3', not a finite number"),
        ("nodes", "-2", '"800,5"', "line 3: size is '800,5', but another cell is '1.5'"),
        ("nodes", "-2", "inf", "nodes.csv, line 3: size is 'inf'"),
        ("nodes", "-2", "1e40", "nodes.csv, line 3: size is '1e\\+40'"),
        ("nodes", "-2", "2..0", "nodes.csv, line 3: size is '2..0'"),
        ("nodes", "-2", '"1,250"', "line 3: size is '1,250'.*decimals or thousands"),
        ("nodes", "-2,NA", '-2,"NA', "nodes.csv, line 3: a quote is not closed"),
        ("nodes", "cat,val", "Cat,val", "line 4: label is 'Cat', which differs from 'cat' only in"),
        ("nodes", "cat,val", "cat.,val", "line 4: label is 'cat.', which differs from 'cat' only"),
        (
            "nodes",
            "cat,train,1.5,red,True\n7,dog",
            "1,train,1.5,red,True\n7,1.0",
            "'1.0', which.*'1'",
        ),
        ("nodes", "red", '"red', "nodes.csv, line 2: a stray quote merges the rows below"),
        ("nodes", NODES, "id,label,cost\na,x,$1.50\nb,y,$2", r"line 2: cost is '\$1.50'"),
        ("nodes", NODES, "id;label;f\na;x;1\u202f234,5\nb;y;2\u202f000", "thousands separators"),
        ("nodes", "cat,val", "cat,vall", "line 4: split is 'vall'"),
        ("nodes", "dog,test", "dog,val", "No labelled node has the split test"),
        ("nodes", "dog", "cat", "2 to 5,000 different labels, not 1"),
        ("nodes", "colour", "Size", "line 1: two columns are named 'size'"),
        ("nodes", NODES, "id,label\n", "nodes.csv has no node"),
    ],
)
def test_errors_name_the_file_and_line(file, old, new, message, tmp_path):
    text = {"nodes": NODES, "edges": EDGES}[file].replace(old, new)
    with pytest.raises(UsageError, match=message):
        load_tables(tmp_path, **{file: text})


def test_line_numbers_count_titles_blank_rows_and_multiline_cells(tmp_path, monkeypatch):
    monkeypatch.setattr(edge_table, "CHUNK_ROWS", 2)
    edges = 'Title\n\nsource,target,note\n007,7,"two\nlines"\n\n7,NA,\n\n7,nobody,\n'
    with pytest.raises(UsageError, match="line 9: target 'nobody'"):
        load_tables(tmp_path, edges=edges)


def test_missing_files_other_encodings_and_size_limits_raise(tmp_path, monkeypatch):
    with pytest.raises(UsageError, match=r"edges\.csv, is missing"):
        load_tables(tmp_path, edges=None)
    for encoding in ("cp1252", "utf-16"):
        with pytest.raises(UsageError, match=r"nodes\.csv is not UTF-8"):
            load_tables(tmp_path, NODES.encode(encoding))
    for module, limit, message in [
        (table, "MAX_FILE_BYTES", "the limit is 2"),
        (table, "MAX_ELEMENTS", "would have 3 columns"),
    ]:
        with monkeypatch.context() as patch:
            patch.setattr(module, limit, 2)
            with pytest.raises(UsageError, match=message):
                load_tables(tmp_path)


def test_defaults_apply_without_features_or_splits(tmp_path):
    nodes = "id,label,name\n" + "".join(f"{n},{9 + n % 2},n{n}\n" for n in range(1, 7))
    data = load_tables(
        tmp_path, nodes, "source,target,kind\n1,2,a\n1,3,b\n", ("Nodes.CSV", "edges.tsv")
    )
    assert data.class_names == ["9", "10"]
    assert data.x.argmax(1).tolist() == [2, 1, 1, 0, 0, 0]
    assert data.notes == [
        "dropped from Nodes.CSV: name (a different text for every node)",
        "dropped from edges.tsv: kind (not used)",
        "made the edges undirected",
    ]
    split = data.split_rule.sample_split(data.y, np.random.default_rng(0))
    assert [sorted(data.y[part]) for part in split.parts] == [[0, 1]] * 3
    assert REGISTRY.datasets.get(str(tmp_path / "edges.tsv")).name == tmp_path.name


def test_describe_reports_connectivity_and_class_sizes(tmp_path):
    nodes = "id,label,f\na,x,1\nb,x,1\nc,y,1\nd,y,-0.0\ne,y,0\nf,,2\n"
    load_tables(tmp_path, nodes, "source,target\na,c\nb,c\nc,a\n")
    statistics = json.loads(CliRunner().invoke(app, ["describe", str(tmp_path), "--json"]).stdout)
    expected = {"components": 4, "largest_component": 3, "isolated_nodes": 3, "duplicate_nodes": 2}
    expected |= {"homophily": 0, "split_sizes": {"train": 3, "val": 1, "test": 1}}
    assert {name: statistics[name] for name in expected} == expected
    assert "2 x / 3 y" in CliRunner().invoke(app, ["describe", str(tmp_path)]).stdout


IDS = (
    st.text('ab ,;"\t\n0.é', min_size=1, max_size=4)
    .map(str.strip)
    .filter(lambda id: id and not ("\n" in id and set(id) & set(",;\t")))
)


@given(st.lists(IDS, min_size=3, max_size=8, unique=True), st.sampled_from(",;\t"), st.randoms())
def test_arbitrary_ids_and_numbers_round_trip(ids, separator, random):
    sizes = [np.float32(random.uniform(-1, 1)) for _ in ids]
    edge_pairs = [random.sample(range(len(ids)), 2) for _ in range(5)]
    nodes = [("id", "label", "size"), *zip(ids, "abababab", sizes, strict=False)]
    edges = [("source", "target"), *((ids[a], ids[b]) for a, b in edge_pairs)]
    texts = [io.StringIO(), io.StringIO()]
    for text, rows in zip(texts, (nodes, edges), strict=True):
        csv.writer(text, delimiter=separator).writerows(rows)
    with tempfile.TemporaryDirectory() as directory:
        data = load_tables(Path(directory), *(text.getvalue() for text in texts))
    assert data.ids == ids
    assert (np.diff(data.x[np.argsort(sizes), 0]) >= 0).all()
    assert set(map(frozenset, data.edge_index.T.tolist())) == set(map(frozenset, edge_pairs))
