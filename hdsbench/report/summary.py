"""The summary of a table: the best model, its significance and cost, and the graph's effect."""

from collections.abc import Sequence
from statistics import geometric_mean
from typing import NamedTuple

from hdsbench.analysis import significance
from hdsbench.analysis.dataset_results import DatasetResults, has_one_split
from hdsbench.analysis.graph_effect import summarize_graph_effect
from hdsbench.analysis.ranking import Ranking
from hdsbench.analysis.result_table import ResultTable
from hdsbench.formatting import format_names, format_number, pluralize
from hdsbench.results.labels import format_one_class_warning, format_score_cell
from hdsbench.results.record import Record
from hdsbench.results.summary import get_costs


class SummaryItem(NamedTuple):
    question: str
    headline: str
    detail: str


def summarize_table(table: ResultTable) -> list[SummaryItem]:
    """Return the summary items, or an empty list if fewer than two models are ranked."""
    ranking = table.ranking
    if len(ranking.mean_ranks) < 2:
        return []
    if len(ranking.dataset_results) == 1:
        test_summary = _describe_dataset_test(ranking.dataset_results[0])
    else:
        test_summary = _describe_rank_tests(ranking)
    if ranking.is_eligible_for_best(top_model := next(iter(ranking.mean_ranks))):
        leader_summary = _describe_leader(ranking, _is_leader_significant(ranking))
    else:
        leader_summary = "No leader", _explain_missing_leader(ranking)
        if not ranking.baseline:
            test_summary = "No leader to test", f"{top_model} comes first, but predicts one class."
    items = [
        SummaryItem("Which is best here?", *leader_summary),
        SummaryItem("Is the difference real?", *test_summary),
        SummaryItem("What does it cost?", *_describe_cost(table)),
    ]
    if graph_summary := summarize_graph_effect(ranking.dataset_results):
        items.append(SummaryItem("Does the graph help?", *graph_summary))
    return items


def _is_leader_significant(ranking: Ranking) -> bool:
    leader, *others = ranking.mean_ranks
    if len(ranking.dataset_results) > 1:
        return all(ranking.outperforms(leader, other) for other in others)
    comparison = ranking.dataset_results[0].compare_models()
    return comparison.reference == leader and comparison.is_reference_best


def _describe_leader(ranking: Ranking, is_significant: bool) -> tuple[str, str]:
    ranks = ranking.mean_ranks
    best_rank = next(iter(ranks.values()))
    top_models = [model for model, rank in ranks.items() if rank == best_rank]
    leaders = [model for model in top_models if ranking.is_eligible_for_best(model)]
    runner_up = next((model for model in ranks if model not in leaders), None)
    verb = "is best" if is_significant else "leads, unconfirmed"
    headline = f"{format_names(leaders)} {verb if len(leaders) == 1 else 'share the lead'}"
    if (dataset_count := len(ranking.dataset_results)) == 1:
        (results,) = ranking.dataset_results
        score = format_score_cell(results.records[leaders[0]])
        detail = f"{score} {results.dataset.metric} on {results.label}."
        if runner_up and runner_up in results.compare_models().signed_means:
            detail += f" Next is {runner_up}, at {format_score_cell(results.records[runner_up])}."
        if excluded := [model for model in top_models if model not in leaders]:
            detail += f" The same mean comes from predicting one class: {format_names(excluded)}."
        return headline, detail
    detail = f"Mean rank {best_rank:.1f} among {len(ranks)} models on {dataset_count} datasets."
    if runner_up:
        detail += f" Next is {runner_up}, at {ranks[runner_up]:.1f}."
    for model in leaders:
        if datasets := ranking.find_one_class_datasets(model):
            detail += f" {model} predicts one class on {format_names(datasets)}."
    return headline, detail


def _explain_missing_leader(ranking: Ranking) -> str:
    (first, rank), *_ = ranking.mean_ranks.items()
    if len(ranking.dataset_results) > 1:
        datasets = format_names(ranking.find_one_class_datasets(first))
        return f"{first} has the best mean rank, {rank:.1f}, but predicts one class on {datasets}."
    (results,) = ranking.dataset_results
    record, signed_means = results.records[first], results.compare_models().signed_means
    detail = (
        f"The best mean is {format_score_cell(record)} {results.dataset.metric} "
        f"on {results.label}, but {format_one_class_warning(record)}."
    )
    if other := next(filter(ranking.is_eligible_for_best, signed_means), None):
        detail += f" Without such models, {other} has {format_score_cell(results.records[other])}."
    return detail


def _describe_dataset_test(results: DatasetResults) -> tuple[str, str]:
    comparison = results.compare_models()
    if not comparison.reference:
        reason = comparison.untested_reason or "only one model has a score"
        return "Not tested", f"No test is possible: {reason}."
    worse, better, tied = (
        [model for model in comparison.gaps if comparison.get_relation(model) == relation]
        for relation in ("worse", "better", "tied")
    )
    headline, detail = _describe_relations(comparison.reference, worse, better, tied)
    if has_one_split(results.representative_record):
        detail += " The runs share one split, so this holds for its test set alone."
    return headline, detail


def _describe_rank_tests(ranking: Ranking) -> tuple[str, str]:
    comparison_count, models = ranking.comparison_count, ranking.tested_models
    if not comparison_count:
        headline, detail = "Nothing to test", "A test needs models that ran on every dataset."
    elif not ranking.p_values:
        headline = "Too few datasets to tell"
        required_count = significance.get_min_dataset_count(comparison_count)
        detail = (
            f"{len(ranking.dataset_results)} datasets cannot reach p < {significance.ALPHA} in "
            f"{pluralize(comparison_count, 'comparison')}: that takes {required_count}"
        )
        count_with_baseline = significance.get_min_dataset_count(len(models) - 1)
        if count_with_baseline < required_count:
            detail += f", or {count_with_baseline} with --baseline"
        detail += "."
    else:
        reference = ranking.baseline or models[0]
        others = [model for model in models if model != reference]
        headline, detail = _describe_relations(
            reference,
            worse=[model for model in others if ranking.outperforms(reference, model)],
            better=[model for model in others if ranking.outperforms(model, reference)],
            tied=[model for model in others if not ranking.are_different(reference, model)],
        )
        failed = [m for m in models if any(r.records[m].failure for r in ranking.dataset_results)]
        if failed:
            detail += f" The failures of {format_names(failed)} count as losses."
    if ranking.friedman_p_value is not None:
        detail += f" Friedman's test of any difference gives p = {ranking.friedman_p_value:.2g}."
    untested = [model for model in ranking.mean_ranks if model not in models]
    if comparison_count and untested:
        detail += f" Left out for not running everywhere: {format_names(untested)}."
    return headline, f"{detail} {_describe_dataset_leaders(ranking)}".strip()


def _describe_dataset_leaders(ranking: Ranking) -> str:
    comparisons = {results: results.compare_models() for results in ranking.dataset_results}
    if not any(comparison.test for comparison in comparisons.values()):
        return "No test is possible on any single dataset."
    if ranking.baseline:
        return ""
    leaders = [
        f"{comparison.reference} on {results.label}"
        for results, comparison in comparisons.items()
        if comparison.is_reference_best and comparison.reference not in results.one_class_models
    ]
    if not leaders:
        return "No tested dataset has a leader that is ahead of all others."
    return f"Ahead of all others on one dataset: {format_names(leaders)}."


def _describe_relations(
    reference: str, worse: Sequence[str], better: Sequence[str], tied: Sequence[str]
) -> tuple[str, str]:
    """Describe `reference` from the models that are `worse` than, `better` than or `tied` to it."""
    different_count = len(worse) + len(better)
    if not better and not tied:
        headline = "Yes, against all others"
    elif different_count:
        headline = f"Yes, against {different_count} of {different_count + len(tied)}"
    else:
        headline = "Not shown"
    groups = [("better than", worse), ("worse than", better), ("not shown to differ from", tied)]
    clauses = "; ".join(f"{phrase} {format_names(models)}" for phrase, models in groups if models)
    return headline, f"{reference} is {clauses}."


def _describe_cost(table: ResultTable) -> tuple[str, str]:
    leader, runner_up, *_ = table.ranking.mean_ranks
    for hardware in table.hardware_identities:
        dataset_records = [r.records_by_hardware[hardware] for r in table.ranking.dataset_results]
        measured = [
            records for records in dataset_records if _get_time_and_memory(records.get(leader))
        ]
        if measured:
            break
    else:
        return "Not measured", f"{leader} has no costs."
    leader_costs = [_get_time_and_memory(records[leader]) for records in measured]
    runner_up_costs = [_get_time_and_memory(records.get(runner_up)) for records in measured]
    seconds, megabytes = map(geometric_mean, zip(*leader_costs, strict=True))
    scope = f", as the geometric mean over {len(measured)} datasets" if len(measured) > 1 else ""
    detail = f"For {leader} on {hardware}{scope}."
    ratios = [
        (costs[0] / other_costs[0], costs[1] / other_costs[1])
        for costs, other_costs in zip(leader_costs, runner_up_costs, strict=True)
        if other_costs
    ]
    if ratios:
        time_ratio, memory_ratio = map(geometric_mean, zip(*ratios, strict=True))
        detail += (
            f" That is {format_number(time_ratio)}× the time and "
            f"{format_number(memory_ratio)}× the memory of {runner_up}."
        )
    return f"{format_number(seconds)} s and {format_number(megabytes)} MB a run", detail


def _get_time_and_memory(record: Record | None) -> tuple[float, ...]:
    """Return the seconds per run and the peak MB, or an empty tuple if either is missing or 0."""
    costs = get_costs(record) if record and not record.failure else {}
    seconds, megabytes = costs.get("run_seconds"), costs.get("peak_memory_mb")
    return (seconds, megabytes) if seconds and megabytes else ()
