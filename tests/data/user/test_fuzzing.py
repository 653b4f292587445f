"""Corrupt files either load or raise UsageError. FUZZ_EXAMPLES sets the number of examples."""

import io
import os
import tempfile
from pathlib import Path

import numpy as np
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from hdsbench import UsageError
from hdsbench.data.connectivity import compute_connectivity
from hdsbench.data.statistics import compute_statistics, format_summary, get_split_sizes
from helpers.user_files import load_path, write_files

EXAMPLE_COUNT = int(os.environ.get("FUZZ_EXAMPLES", 100))
ROWS = range(12)
RING = [(node, (node + 1) % 12) for node in ROWS]
SEED_CORPUS = [
    {
        "nodes.csv": "id,label,split,size,town,day,vector\n"
        + "".join(
            f"{n},{'ab'[n % 2]},{['train', 'val', 'test'][n // 4]},{n * n % 7}.5,{'xyz'[n % 3]},"
            f'{n + 13}/01/2024,"[{n}, 1]"\n'
            for n in ROWS
        ),
        "edges.csv": "source,target,weight\n" + "".join(f"{a},{b},1.5\n" for a, b in RING),
        "dataset.toml": 'label = "label"\nignore = []\n',
    },
    {
        "labels.txt": "".join(f"n{n} {n % 2}\n" for n in ROWS),
        "g.edgelist": "# ring\n" + "".join(f"n{a} n{b} {{'weight': 2}}\n" for a, b in RING),
    },
    {
        "nodes.tsv": "node\tclass\ttrain_mask\ttest_mask\n"
        + "".join(f"{n}\t{n % 2}\t{n < 8}\t{n >= 8}\n" for n in ROWS),
        "features.csv": "node_id;feature_id;value\n" + "".join(f"{n};{n % 3};0,5\n" for n in ROWS),
        "links.csv": "".join(f"{a},{b}\n" for a, b in RING),
    },
    {
        "g.gml": "graph [\n"
        + "".join(f'node [ id {n} club "{"ab"[n % 2]}" ]\n' for n in ROWS)
        + "".join(f"edge [ source {a} target {b} weight 2 ]\n" for a, b in RING)
        + "]"
    },
    {
        "T_A.txt": "".join(f"{2 * n + 1}, {2 * n + 2}\n" for n in ROWS),
        "T_graph_indicator.txt": "".join(f"{n + 1}\n" * 2 for n in ROWS),
        "T_graph_labels.txt": "0\n1\n" * 6,
        "T_node_labels.txt": "0\n1\n2\n" * 8,
        "T_node_attributes.txt": "0.5, 1\n" * 24,
    },
]
TOKENS = st.sampled_from(
    [
        *',;\t| "\n\r#%-.[]0\0\ufeffé−',
        *("", "# ", "NA", "nan", "inf", "1e400", "1e38", "-1", "9" * 30, "True", "1,000", "²", "٣"),
        *("id", "label", "split", "source", "weight", "x", "y", "Total", "unknown", "column 2"),
        *("2024-02-30", "1 Jan 0001", "9999-12-31 24:00+99", "5 kg", "[]", ":ID", "val_mask"),
    ]
)
# (file index, start in thousandths of the text, length, replacement, replace all occurrences)
EDITS = st.tuples(
    st.integers(0, 9),
    st.integers(0, 999),
    st.sampled_from([0, 0, 1, 2, 5, 20, 999]),
    TOKENS,
    st.booleans(),
)
FUZZING = settings(
    max_examples=EXAMPLE_COUNT,
    derandomize="FUZZ_EXAMPLES" not in os.environ,
    suppress_health_check=list(HealthCheck),
)


def assert_loads_or_raises_usage_error(files, name=""):
    with tempfile.TemporaryDirectory() as directory:
        write_files(Path(directory), files)
        try:
            data = load_path(Path(directory, name))
        except UsageError:
            return
    assert np.isfinite(data.x).all()
    assert format_summary(data, compute_statistics(data))
    assert get_split_sizes(data)
    assert compute_connectivity(data)


@FUZZING
@given(st.sampled_from(SEED_CORPUS), st.lists(EDITS, min_size=1, max_size=4))
@example(SEED_CORPUS[4], [(3, 348, 1, "1e38", True)])
def test_corrupt_text_files_load_or_raise_usage_error(seed_files, edits):
    files = dict(seed_files)
    for file_index, start_permille, length, token, replace_all in edits:
        text = files[name := list(files)[file_index % len(files)]]
        start = len(text) * start_permille // 1000
        if replace_all and (span := text[start : start + length]):
            files[name] = text.replace(span, token)
        else:
            files[name] = text[:start] + token + text[start + length :]
    assert_loads_or_raises_usage_error(files)


ARRAYS = {
    "edges": np.array(RING),
    "edge_weights": np.ones(12),
    "node_features": np.eye(12),
    "node_labels": np.arange(12) % 2,
    "train_masks": np.arange(12) < 8,
    "test_masks": np.arange(12) >= 8,
}
MUTATIONS = [
    *(lambda a: a[:0], lambda a: a[:-1], lambda a: a[None], lambda a: a.ravel()[:1].reshape(())),
    *(
        lambda a, dtype=dtype: a.astype(dtype)
        for dtype in ("U3", "S3", bool, complex, float, "m8[s]")
    ),
    *(
        lambda a, value=value: np.full(a.shape, value)
        for value in (np.nan, np.inf, -1, 2**62, 1e300)
    ),
]


@FUZZING
@given(
    st.dictionaries(st.sampled_from(list(ARRAYS)), st.sampled_from(MUTATIONS), max_size=2),
    st.none() | st.integers(0, 999),
)
def test_corrupt_archives_load_or_raise_usage_error(mutations, corrupt_permille):
    arrays = ARRAYS | {name: mutate(ARRAYS[name]) for name, mutate in mutations.items()}
    np.savez_compressed(stream := io.BytesIO(), **arrays)
    contents = bytearray(stream.getvalue())
    if corrupt_permille is not None:
        contents[len(contents) * corrupt_permille // 1000] ^= 0xFF
    assert_loads_or_raises_usage_error({"a.npz": bytes(contents)}, "a.npz")
