"""Formats a pair's predictions as CSV, with the dataset's original ids and class names."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from hdsbench.data.datasets import Data
from hdsbench.data.splits import PARTS, Split
from hdsbench.messages import RunResult
from hdsbench.report.dataframes import escape_formulas
from hdsbench.training.loaders import LOADERS


def format_predictions_csv(
    data: Data, splits: Sequence[Split], run_results: Sequence[RunResult]
) -> Iterator[str]:
    """Yield one CSV chunk for each run. The logits of a run must cover all items."""
    ids = (
        np.arange(len(data.y))
        if data.ids is None
        else escape_formulas(pd.Series(data.ids)).to_numpy()
    )
    # Label -1, a missing label, indexes the empty name at the end.
    class_names = escape_formulas(pd.Series([*data.class_names, ""])).to_numpy()
    for run, (split, run_result) in enumerate(zip(splits, run_results, strict=True)):
        parts = np.full(len(data.y), "", object)
        for name, items in zip(PARTS, split.parts, strict=True):
            parts[items] = name
        table = pd.DataFrame({"run": run, "id": ids, "split": parts})
        if data.is_multilabel:
            labels = pd.DataFrame(data.y, columns=[f"label({n})" for n in data.class_names])
            labels = labels.astype("Int8").mask(labels < 0)
        else:
            predicted_names = class_names[run_result.logits.argmax(1)]
            labels = pd.DataFrame({"label": class_names[data.y], "predicted": predicted_names})
        probabilities = data.task.target.to_probabilities(run_result.logits)
        columns = [f"p({name})" for name in data.class_names]
        table = pd.concat([table, labels, pd.DataFrame(probabilities, columns=columns)], axis=1)
        if not LOADERS[data.level].is_full_batch:  # Training batches are not predicted.
            table = table[parts != "train"]
        yield table.to_csv(index=False, header=run == 0, lineterminator="\n", float_format="%.6g")
