"""The dataset statistics that records store, and the summary line that a run prints."""

from typing import Any

import numpy as np

from hdsbench.data.datasets import Data
from hdsbench.data.levels import create_level_analyzer
from hdsbench.data.splits import draw_split
from hdsbench.errors import DataError
from hdsbench.formatting import pluralize


def compute_statistics(data: Data) -> dict[str, Any]:
    counts, analyzer = data.counts, create_level_analyzer(data)
    degrees = np.bincount(data.edge_index[0], minlength=counts.nodes)
    return {
        "task": data.level,
        "graphs": analyzer.count_graphs(),
        **counts._asdict(),
        "edge_rows": data.edge_row_count,
        "repeats": data.edge_row_count - data.self_loop_count - counts.edges,
        "loops": data.self_loop_count,
        "isolated_nodes": int((degrees == 0).sum()),
        **analyzer.compute_size_statistics(degrees),
        f"unlabelled_{data.level}s": int((data.strata < 0).sum()),
        **data.task.target.compute_statistics(data.y),
        "homophily": analyzer.compute_homophily(),
        "official_splits": len(data.splits),
        "split_rule": str(data.split_rule),
    }


def format_summary(data: Data, statistics: dict[str, Any], metric: str = "accuracy") -> str:
    """Describe what was read, merged and dropped. `statistics` is `compute_statistics(data)`."""
    features = pluralize(statistics["features"], "feature")
    sizes = [
        create_level_analyzer(data).format_graph_count(),
        pluralize(statistics["nodes"], "node"),
        pluralize(statistics["edges"], "edge")
        + ("" if data.edge_weight is None else " with weights"),
        features if data.has_features else "the degree as features",
        pluralize(data.output_count, data.task.target.output_noun),
    ]
    clauses = [", ".join(filter(None, sizes))]
    for template, count, noun in [
        ("{} without a label", statistics[f"unlabelled_{data.level}s"], data.level),
        ("merged {}", statistics["repeats"], "repeated or reversed edge"),
        ("dropped {}", statistics["loops"], "loop"),
    ]:
        if count:
            clauses.append(template.format(pluralize(count, noun)))
    clauses += data.notes
    if metric != "accuracy":
        clauses.append(f"ranked by {metric}")
    return "; ".join(clauses)


def get_split_sizes(data: Data) -> dict[str, int] | str:
    """Return the part sizes of the first run's split, or the error message if sampling fails."""
    try:
        if data.splits:
            return data.splits[0].sizes
        return draw_split(data.split_rule, data.strata, data.canonical_indices, 0, 0)[0].sizes
    except DataError as error:
        return str(error)
