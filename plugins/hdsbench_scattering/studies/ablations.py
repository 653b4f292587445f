"""Ablation studies of HDS-GNN: depth, wavelet count J and layer count L, and scale weights."""

from __future__ import annotations

import json
from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

import hdsbench

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DEPTHS = (2, 3, 4, 6, 8, 10)
SCALES, LAYERS = (1, 2, 3, 4), (1, 2, 3)
_SCORE_COLUMNS = ["status", "metric", "mean", "std", "val_mean", "runs"]
_DATASET_COLUMNS = ["dataset", "fingerprint"]
_MARKERS = "osD^v"


def run_depth_study(experiment: hdsbench.Experiment) -> hdsbench.Findings:
    """HDS-GNN has L + 1 convolutions. It runs with one wavelet, since it has J^(L-1) paths."""
    tables = []
    for model in experiment.models:
        is_hds = model.startswith(("hds-gcn", "hds-gat"))
        head_count = 1 if is_hds else 0
        layers = [depth - head_count for depth in DEPTHS]
        settings = {f"{model}.scales": 1} if is_hds else {}
        table = experiment.sweep("layers", layers, model, settings=settings)
        tables.append(table.assign(depth=table["value"] + head_count))
    table = pd.concat(tables, ignore_index=True)
    datasets = table.groupby(_DATASET_COLUMNS)
    figure, panels = experiment.figure(len(datasets))
    for panel, (_, rows) in zip(panels, datasets, strict=True):
        experiment.plot(panel, rows, "depth")
        panel.set_xlabel("Graph convolutions")
    return hdsbench.Findings(table[["dataset", "model", "depth", *_SCORE_COLUMNS]], figure)


def run_sensitivity_study(experiment: hdsbench.Experiment) -> hdsbench.Findings:
    table = pd.concat([experiment.sweep("scales", SCALES), experiment.sweep("layers", LAYERS)])
    groups = table.groupby([*_DATASET_COLUMNS, "setting"])
    figure, panels = experiment.figure(len(groups))
    for panel, ((*_, setting), rows) in zip(panels, groups, strict=True):
        experiment.plot(panel, rows)
        panel.set_xlabel("Wavelets, J" if setting == "scales" else "Layers, L")
    columns = ["dataset", "model", "setting", "value", *_SCORE_COLUMNS, "peak_memory_mb"]
    return hdsbench.Findings(table[columns].reset_index(drop=True), figure)


def run_scale_weights_study(experiment: hdsbench.Experiment) -> hdsbench.Findings:
    layerwise = experiment.run("hds-gcn-l").assign(weights="layer-wise")
    # The two models differ in their default depth. With tuning, the search selects the depth.
    first_row = layerwise.iloc[0]
    settings = {}
    if not first_row["trials"]:
        settings["hds-gcn.layers"] = json.loads(first_row["settings"])["layers"]
    global_rows = experiment.sweep("scale_weights", [False, True], "hds-gcn", settings=settings)
    global_rows["weights"] = np.where(global_rows["value"], "global", "off")
    table = pd.concat([global_rows, layerwise])
    runs = experiment.runs[["key", "run", "details"]].merge(table[table["weights"] != "off"])
    learned = pd.DataFrame(
        [
            (run.dataset, run.fingerprint, run.weights, run.run, layer, scale, omega)
            for run in runs.itertuples()
            for layer, vector in enumerate(json.loads(str(run.details))["omega"], 1)
            for scale, omega in enumerate(vector)
        ],
        columns=[*_DATASET_COLUMNS, "weights", "run", "layer", "scale", "omega"],
    )
    datasets = table.groupby(_DATASET_COLUMNS)
    figure, panels = experiment.figure(2 * len(datasets))
    for score_panel, weight_panel, ((name, fingerprint), rows) in zip(
        panels[::2], panels[1::2], datasets, strict=True
    ):
        experiment.plot(score_panel, rows.assign(model="HDS-GCN"), "weights")
        score_panel.set_xlabel("Scale weights")
        _plot_learned_weights(weight_panel, learned[learned["fingerprint"] == fingerprint], name)
    scores = table[["dataset", "weights", *_SCORE_COLUMNS]].reset_index(drop=True)
    return hdsbench.Findings(scores, figure, {"learned": learned.drop(columns="fingerprint")})


def _plot_learned_weights(panel: Axes, learned: pd.DataFrame, title: Hashable) -> None:
    for index, ((mode, layer), rows) in enumerate(learned.groupby(["weights", "layer"])):
        # The sign of ω is arbitrary, since Θ can absorb it.
        magnitudes = rows["omega"].abs().groupby(rows["scale"]).agg(["mean", "std"])
        panel.errorbar(
            magnitudes.index + 0.04 * (index - 1),
            magnitudes["mean"],
            magnitudes["std"],
            marker=_MARKERS[index % len(_MARKERS)],
            capsize=3,
            label=mode if mode == "global" else f"layer {layer}",
        )
        panel.legend()
    panel.set(title=title, xlabel="Wavelet j", ylabel="Learned |ω|, mean ± sd")
    panel.set_xticks(learned["scale"].unique())


STUDIES = [
    hdsbench.Study(
        "depth",
        run_depth_study,
        description="Over-smoothing: scores against the number of graph convolutions",
        models="gcn,gat,hds-gcn",
        datasets="cora",
    ),
    hdsbench.Study(
        "sensitivity",
        run_sensitivity_study,
        description="HDS-GNN's scores against its wavelets J and its layers L",
        models="hds-gcn",
        datasets="cora",
    ),
    hdsbench.Study(
        "scale-weights",
        run_scale_weights_study,
        description="HDS-GCN's scale weights off, global and layer-wise, and those that it learns",
        datasets="cora",
    ),
]
