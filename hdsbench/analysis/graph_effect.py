"""Comparison of the best model that uses the graph with the best model that does not."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from hdsbench.analysis.dataset_results import DatasetResults, has_one_split
from hdsbench.formatting import format_names, pluralize
from hdsbench.results.labels import format_one_class_warning, format_score, format_score_cell
from hdsbench.results.record import Record
from hdsbench.results.summary import get_scores

MAX_LISTED_DATASETS = 3
# These score the ranking of the probabilities, which is informative even with a constant argmax.
THRESHOLD_FREE_METRICS = ("roc-auc", "average-precision")
_VERDICT_PHRASES = {"better": "Better", "tied": "Not shown to differ", "worse": "Worse"}


class GraphComparison(NamedTuple):
    """The best model with the graph and the best without it on one dataset.

    Attributes:
        with_graph: None if no model that uses the graph has a score.
        without_graph: None if no model that ignores the graph has a score.
        verdict: Whether `with_graph` is "better", "tied" or "worse". None if no test was run.
        untested_reason: Why `verdict` is None.
    """

    with_graph: str | None
    without_graph: str | None
    verdict: str | None = None
    margin: float | None = None
    untested_reason: str | None = None


def uses_graph(record: Record) -> bool:
    """In records that predate `uses_graph`, `mlp` is the only built-in model that does not."""
    model = record.model
    return model.name != "mlp" if model.uses_graph is None else model.uses_graph


def compare_graph_use(results: DatasetResults) -> GraphComparison:
    """Compare the best model with the graph and the best without it.

    One of the two has the best mean, so the all-pairs test corrects for the selection of both.
    """
    comparison = results.all_pairs_comparison
    models = list(comparison.signed_means)
    with_graph = next((m for m in models if uses_graph(results.records[m])), None)
    without_graph = next((m for m in models if not uses_graph(results.records[m])), None)
    best = next(iter(models), None)
    if with_graph is None or without_graph is None:
        reason = f"no model {'without' if with_graph else 'with'} the graph has a score"
    elif best in results.one_class_models and results.dataset.metric not in THRESHOLD_FREE_METRICS:
        reason = "the best mean comes from predicting one class"
    elif comparison.untested_reason:
        reason = comparison.untested_reason
    else:
        verdict = comparison.get_relation(with_graph) or comparison.get_relation(without_graph)
        if best == with_graph and verdict == "worse":
            verdict = "better"
        return GraphComparison(with_graph, without_graph, verdict, comparison.margin)
    return GraphComparison(with_graph, without_graph, untested_reason=reason)


def summarize_graph_effect(dataset_results: Sequence[DatasetResults]) -> tuple[str, str] | None:
    """Return a headline and its detail, or None if no dataset qualifies.

    A graph-level dataset qualifies only if it has scores both with and without the graph.
    """
    comparisons, complete = {}, {}
    for results in dataset_results:
        comparison = compare_graph_use(results)
        if comparison.with_graph and comparison.without_graph:
            complete[results] = comparison
        if results in complete or results.dataset.task == "node":
            comparisons[results] = comparison
    if not comparisons:
        return None
    if not complete:
        if any(comparison.with_graph for comparison in comparisons.values()):
            missing, suggestion = "without", "logistic and boosting"
        else:
            missing, suggestion = "with", "gcn"
        return "Not tested", f"It takes a score of a model {missing} the graph: add {suggestion}."
    if len(dataset_results) == 1:
        headline, detail = _summarize_one_dataset(dataset_results[0], complete[dataset_results[0]])
    else:
        headline, detail = _summarize_datasets(comparisons)
    if labels := [r.label for r in complete if r.dataset.statistics.get("features") == 0]:
        detail += (
            f" For lack of features on {format_names(labels)}, "
            "models without the graph still get the one-hot degree."
        )
    return headline, detail


def _summarize_one_dataset(results: DatasetResults, comparison: GraphComparison) -> tuple[str, str]:
    records = dict(_find_records(results, comparison))
    with_graph, without_graph = (f"{m}, at {format_score_cell(r)}" for m, r in records.items())
    sentences = [f"The best model with it is {with_graph}, and the best without is {without_graph}"]
    if comparison.verdict is None:
        sentences.append(f"No test is possible: {comparison.untested_reason}")
    else:
        position = "within" if comparison.verdict == "tied" else "above"
        scope = ", for this one test set" if has_one_split(results.representative_record) else ""
        sentences.append(f"The gap is {position} the margin of {comparison.margin:.3g}{scope}")
    sentences += filter(None, map(format_one_class_warning, records.values()))
    headlines = {"better": "Yes", "tied": "Not shown", "worse": "No, worse with it"}
    return headlines.get(comparison.verdict or "", "Not tested"), f"{'. '.join(sentences)}."


def _summarize_datasets(comparisons: dict[DatasetResults, GraphComparison]) -> tuple[str, str]:
    tested: dict[str, list[str]] = defaultdict(list)
    untested: dict[str | None, list[str]] = defaultdict(list)
    for results, comparison in comparisons.items():
        scores = ", ".join(
            f"{model} {format_score(fmean(get_scores(record, results.dataset.metric)), record)}"
            for model, record in _find_records(results, comparison)
        )
        entry = f"{results.label} ({scores})"
        if comparison.verdict:
            tested[comparison.verdict].append(entry)
        else:
            untested[comparison.untested_reason].append(entry)
    groups = {
        f"{phrase} on {len(tested[verdict])}": tested[verdict]
        for verdict, phrase in _VERDICT_PHRASES.items()
        if verdict in tested
    }
    for reason, entries in untested.items():
        groups[f"Not tested on {len(entries)} ({reason})"] = entries
    detail = " ".join(
        f"{heading}: {format_names(entries, MAX_LISTED_DATASETS)}."
        for heading, entries in groups.items()
    )
    if counts := [f"{v} on {len(tested[v])}" for v in ("better", "worse") if v in tested]:
        headline = f"{', '.join(counts).capitalize()} of {pluralize(len(comparisons), 'dataset')}"
    else:
        headline = "Not shown" if tested else "Not tested"
    return headline, f"The best model with it, against the best without. {detail}"


def _find_records(
    results: DatasetResults, comparison: GraphComparison
) -> Iterator[tuple[str, Record]]:
    for model in filter(None, [comparison.with_graph, comparison.without_graph]):
        yield model, results.records[model]
