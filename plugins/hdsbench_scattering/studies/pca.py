"""GS-SVM's accuracy against the number of principal components of the unnormalised moments.

As in the paper, `dimensions` counts the components of a PCA of all graphs. The classifier does not
use that PCA: it fits one on each training set.
"""

from __future__ import annotations

import pandas as pd

import hdsbench
from hdsbench_scattering.reduction import FeatureReducer
from hdsbench_scattering.studies.features import compute_study_moments, get_study_settings

VARIANCES = (0.5, 0.8, 0.9, 0.99, 1.0)
COLUMNS = ["dataset", "variance", "dimensions", "status", "metric", "mean", "std", "runs"]


def run_pca_study(experiment: hdsbench.Experiment) -> hdsbench.Findings:
    settings = get_study_settings(experiment)
    dimensions: dict[tuple[str, float], int] = {}
    for _, data, graph in experiment.graph_datasets():
        features = compute_study_moments(graph, experiment)
        for variance in VARIANCES:
            dimensions[data.fingerprint, variance] = FeatureReducer(features, variance).dimensions
    tables = []
    for variance in VARIANCES:
        rows = experiment.run("gs-svm", settings=settings | {"gs-svm.variance": variance})
        counts = [dimensions[fingerprint, variance] for fingerprint in rows["fingerprint"]]
        tables.append(rows.assign(variance=variance, dimensions=counts))
    table = pd.concat(tables).sort_values(["dataset", "fingerprint"], kind="stable")

    figure, (dimension_panel, score_panel) = experiment.figure(2)
    labels = [f"{variance:.0%}" for variance in VARIANCES[:-1]] + ["no PCA"]
    for (dataset, _), rows in table.groupby(["dataset", "fingerprint"]):
        dimension_panel.plot(labels, rows["dimensions"], marker="o", label=dataset)
        for label, count in zip(labels, rows["dimensions"], strict=True):
            dimension_panel.annotate(
                count, (label, count), (-6, 4), textcoords="offset points", ha="right"
            )
        score_panel.errorbar(labels, rows["mean"], rows["std"], marker="o", capsize=3)
    dimension_panel.set(
        title="Dimensions", xlabel="Explained variance", ylim=(0, None), xmargin=0.12
    )
    score_panel.set(title="GS-SVM", xlabel="Explained variance")
    score_panel.set_ylabel(f"Test {' or '.join(table['metric'].unique())}, mean ± sd")
    dimension_panel.legend()
    return hdsbench.Findings(table[COLUMNS].reset_index(drop=True), figure)


STUDY = hdsbench.Study(
    "pca",
    run_pca_study,
    description="GS-SVM's dimensions and accuracy against explained variance",
    datasets="enzymes",
)
