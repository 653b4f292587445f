import json

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

import hdsbench
from hdsbench.registry.dataset_loading import load_dataset
from hdsbench_datasets.synthetic import sample_community_graphs
from hdsbench_scattering.moments import compute_scattering_moments
from hdsbench_scattering.reduction import FeatureReducer
from hdsbench_scattering.studies import ablations
from hdsbench_scattering.studies.class_exchange import compute_class_exchange
from helpers.built_ins import REGISTRY
from helpers.commands import run_command

# Table 6 of Gao et al. 2019, with 149.14 and 19% where it prints 49.14 and 67%.
PUBLISHED_DISTANCES = [
    [18.15, 98.44, 75.47, 62.87, 53.07, 84.86],
    [22.65, 9.43, 30.14, 22.66, 18.45, 22.75],
    [107.23, 252.31, 30.40, 144.08, 117.24, 168.56],
    [117.68, 127.27, 122.30, 29.59, 94.30, 149.14],
    [45.46, 66.57, 60.00, 50.07, 15.09, 58.22],
    [62.38, 58.88, 73.96, 51.94, 59.23, 13.56],
]


def compute_unnormalized_moments(data):
    return compute_scattering_moments(hdsbench.Graph.from_data(data), 5, "unnormalized")


@pytest.fixture(scope="module")
def enzymes(real_data):
    data = load_dataset(REGISTRY.datasets.get("enzymes"), real_data("enzymes")).data
    return compute_unnormalized_moments(data), data.y


def test_enzymes_dimensions_match_paper(enzymes):
    features, _ = enzymes
    variances = (0.5, 0.8, 0.9, 0.99)
    dimensions = [FeatureReducer(features, variance).dimensions for variance in variances]
    assert dimensions == [3, 9, 16, 44]


def test_enzymes_distances_match_paper(enzymes):
    actual = compute_class_exchange(*enzymes)
    assert actual.dimensions == [9, 8, 8, 9, 10, 6]
    np.testing.assert_allclose(actual.distances, PUBLISHED_DISTANCES, atol=0.0051)
    assert (100 * actual.nearest_fractions).round().tolist() == [45, 53, 32, 24, 67, 19]
    assert (100 * actual.second_nearest_fractions).round().tolist() == [28, 24, 7, 12, 21, 21]
    assert actual.preferences[0, 1] == pytest.approx(0.47 / min(98.44 / 18.15, 22.65 / 9.43), 1e-3)


def test_class_exchange_writes_its_tables_and_figure(tmp_path):
    result = run_command(
        "study", "Class_Exchange", "--datasets", "synthetic-graphs", "--out", tmp_path
    )
    assert result.returncode == 0
    assert "own first %" in result.stdout
    data = sample_community_graphs()
    expected = compute_class_exchange(compute_unnormalized_moments(data), data.y)
    for name, values in [("", expected.distances), ("-preferences", expected.preferences)]:
        table = pd.read_csv(tmp_path / f"class-exchange{name}.csv")
        np.testing.assert_allclose(table[["to 0", "to 1"]], values, rtol=1e-6)
    assert (tmp_path / "class-exchange.png").read_bytes().startswith(b"\x89PNG")


def test_pca_dimensions_match_scikit_learn(tmp_path):
    table = hdsbench.study("pca", datasets="synthetic-graphs", out=tmp_path, runs=1, quiet=True)
    features = compute_unnormalized_moments(sample_community_graphs()).numpy()
    z = scale(features[:, features.any(0)])
    expected = [PCA(variance).fit(z).n_components_ for variance in table.variance[:4]]
    assert table.dimensions.tolist() == [*expected, z.shape[1]]
    assert set(table.status) == {"ok"}
    assert {file.name for file in tmp_path.iterdir()} == {"pca.csv", "pca.png", "pca.pdf", "board"}


def test_training_size_supports_any_model_and_both_levels(tmp_path):
    options = {"out": tmp_path, "runs": 1, "epochs": 2, "quiet": True}
    table = hdsbench.study("training-size", "mlp,wl", "synthetic-graphs,digits-100", **options)
    assert table.status.tolist() == ["ok"] * 4 + ["unsupported"] * 4 + ["ok"] * 8
    runs = pd.read_csv(tmp_path / "board/runs.csv").query("dataset == 'digits-100'")
    sizes = runs[["train_nodes", "val_nodes", "test_nodes"]].to_numpy().tolist()
    assert sizes == [[80, 10, 10], [70, 10, 20], [40, 10, 50], [20, 10, 70]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["pcb"], "Did you mean 'pca'"),
        (["pca", "gcn"], "takes no --models"),
        (["class-exchange", None, "karate"], "needs graphs with one label each"),
    ],
)
def test_invalid_arguments_raise_usage_error(arguments, message, tmp_path):
    with pytest.raises(hdsbench.UsageError, match=message):
        hdsbench.study(*arguments, out=tmp_path)
    assert not list(tmp_path.iterdir())


SHORT_RUN_OPTIONS = {"runs": 2, "epochs": 3, "quiet": True, "datasets": "karate"}


def test_depth_counts_convolutions_and_applies_per_model_settings(tmp_path, monkeypatch):
    monkeypatch.setattr(ablations, "DEPTHS", (2, 4))
    table = hdsbench.study("depth", out=tmp_path, settings={"gat.heads": 2}, **SHORT_RUN_OPTIONS)
    assert table.depth.tolist() == [2, 4] * 3
    results = pd.read_csv(tmp_path / "board/results.csv")
    settings = {
        model: list(map(json.loads, column)) for model, column in results.groupby("model").settings
    }
    assert [(s["layers"], s["heads"]) for s in settings["gat"]] == [(2, 2), (4, 2)]
    assert [(s["layers"], s["scales"]) for s in settings["hds-gcn"]] == [(1, 1), (3, 1)]


def test_sensitivity_varies_one_setting_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(ablations, "SCALES", (2, 3))
    monkeypatch.setattr(ablations, "LAYERS", (2,))
    table = hdsbench.study("sensitivity", out=tmp_path, **SHORT_RUN_OPTIONS)
    assert table.setting.tolist() == ["scales", "scales", "layers"]
    assert table.peak_memory_mb[1] == table.peak_memory_mb[2]


def test_scale_weights_reports_learned_and_fixed_weights(tmp_path):
    table = hdsbench.study("scale-weights", out=tmp_path, **SHORT_RUN_OPTIONS)
    assert table.weights.tolist() == ["off", "global", "layer-wise"]
    learned = pd.read_csv(tmp_path / "scale-weights-learned.csv")
    assert learned.weights.value_counts().to_dict() == {"global": 2 * 3, "layer-wise": 2 * 2 * 3}
    runs = pd.read_csv(tmp_path / "board/runs.csv")
    fixed_runs = runs.query("variant == 'layers=3, scale_weights=false'")
    assert [json.loads(details) for details in fixed_runs.details] == [{"omega": [[1, 1, 1]]}] * 2
