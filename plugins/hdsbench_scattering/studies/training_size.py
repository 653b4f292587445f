"""Each model's score as its training set shrinks from 80% of the data to 20%."""

from __future__ import annotations

import pandas as pd

import hdsbench

SPLITS = ("80/10/10", "70/10/20", "40/10/50", "20/10/70")
COLUMNS = ["dataset", "model", "variant", "splits", "status", "metric", "mean", "std", "runs"]


def run_training_size_study(experiment: hdsbench.Experiment) -> hdsbench.Findings:
    results = pd.concat([experiment.run(splits=splits) for splits in SPLITS])
    table = results.sort_values(["dataset", "fingerprint", "model"], kind="stable")
    datasets = table.groupby(["dataset", "fingerprint"])
    figure, panels = experiment.figure(len(datasets))
    for panel, (_, rows) in zip(panels, datasets, strict=True):
        train_percent = rows["splits"].str[:2].astype(int)
        experiment.plot(panel, rows.assign(train_percent=train_percent), "train_percent")
        panel.set_xlabel("Training set, % of the data")
    return hdsbench.Findings(table[COLUMNS].reset_index(drop=True), figure)


STUDY = hdsbench.Study(
    "training-size",
    run_training_size_study,
    description=f"Any model's scores at the splits {', '.join(SPLITS)}",
    models="gs-svm",
    datasets="mutag",
)
