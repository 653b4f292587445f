from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from hdsbench.analysis import significance
from hdsbench.analysis.result_table import ResultTable
from hdsbench.report import display_tables, summary
from hdsbench.report.figures import find_pareto_front
from helpers.record_factories import create_failed_record, create_record, create_record_grid

SIMULATION_COUNT = 300
# The nominal 5% plus two standard errors of its estimate.
MAX_FALSE_POSITIVE_RATE = 0.05 + 2 * (0.05 * 0.95 / SIMULATION_COUNT) ** 0.5


def test_single_split_matches_students_t_test_and_interval():
    a, b = np.random.default_rng(0).normal(size=(2, 10))
    expected = stats.ttest_rel(a, b)
    assert significance.compute_paired_p_value(a - b) == pytest.approx(expected.pvalue)
    half_width = significance.compute_ci_half_width(a - b, 0)
    assert 2 * half_width == pytest.approx(np.ptp(expected.confidence_interval()))


def test_holm_correction_matches_manual_calculation():
    adjusted = significance.apply_holm_correction([0.01, 0.04, 0.03, 0.005], 4)
    np.testing.assert_allclose(adjusted, [0.03, 0.06, 0.06, 0.02])


@pytest.mark.parametrize("comparison_count", [1, 14, 105])
def test_min_dataset_count_is_minimal(comparison_count):
    min_count = significance.get_min_dataset_count(comparison_count)
    p_values = [stats.wilcoxon(range(1, n + 1)).pvalue for n in (min_count - 1, min_count)]
    assert comparison_count * p_values[1] < 0.05 <= comparison_count * p_values[0]


def enumerate_signed_rank_p_value(differences):
    values = np.array([value for value in differences if value])
    ranks = stats.rankdata(abs(values))
    sums = np.array(list(product([-1, 1], repeat=len(values)))) @ ranks
    return np.mean(abs(sums) >= abs(np.sign(values) @ ranks))


@settings(max_examples=200)
@given(st.lists(st.sampled_from([-1e150, -3, -2, -1, 0, 1, 2, 3, 1e150]), min_size=1, max_size=12))
def test_wilcoxon_with_ties_and_zeros_equals_an_enumeration_of_signs(differences):
    p, _ = significance.compute_signed_rank_test(differences)
    assert p == pytest.approx(enumerate_signed_rank_p_value(differences))


@pytest.mark.parametrize("dataset_count", [6, 25, 60])
def test_wilcoxon_without_ties_equals_scipy(dataset_count):
    differences = np.random.default_rng(0).normal(0.5, size=dataset_count)
    expected = stats.wilcoxon(differences, method="exact").pvalue
    assert significance.compute_signed_rank_test(differences) == (pytest.approx(expected), True)
    assert significance.compute_signed_rank_test(-differences) == (pytest.approx(expected), False)


def test_failed_pairs_are_tied_losses_in_wilcoxon():
    # "b" fails on five datasets, "a" on one, and both on one that only "c" finishes.
    scores = {"a": [9, 9, 9, 9, 9, None, None, 9, 9, 9], "b": [*[None] * 5, 9, None, 8, 7, 6]}
    records = [
        create_failed_record(model, str(index))
        if score is None
        else create_record(model, str(index), [score])
        for model, row in scores.items()
        for index, score in enumerate(row)
    ]
    ranking = ResultTable([*records, create_record("c", "6", [1])]).ranking
    expected = enumerate_signed_rank_p_value([*[100] * 5, -100, 0, 1, 2, 3])
    assert ranking.p_values == {("a", "b"): pytest.approx(expected)}


def replace_scores(template, scores):
    runs = [template.runs[0].model_copy(update={"test": {"accuracy": s}}) for s in scores]
    return template.model_copy(update={"runs": runs})


@pytest.mark.parametrize("baseline", [None, "0"])
def test_equal_models_across_datasets_differ_at_the_nominal_rate(baseline):
    rng, false_positive_count = np.random.default_rng(0), 0
    templates = [create_record(str(m), str(d)) for m in range(3) for d in range(12)]
    for _ in range(SIMULATION_COUNT):
        records = [replace_scores(template, [rng.normal()]) for template in templates]
        ranking = ResultTable(records, baseline).ranking
        false_positive_count += min(ranking.p_values.values()) < 0.05
    assert false_positive_count / SIMULATION_COUNT <= MAX_FALSE_POSITIVE_RATE


def get_marks(table):
    return {row[0].text: row[-1].mark for row in display_tables.create_overview_table(table).rows}


def test_the_marks_of_a_dataset_with_and_without_a_baseline():
    noise = np.random.default_rng(0).normal(size=(4, 10))
    means = {"top": 90, "near": 89.5, "middle": 80, "low": 70}
    records = [create_record(m, scores=means[m] + row) for m, row in zip(means, noise, strict=True)]
    assert get_marks(ResultTable(records)) == {
        "top": "best",
        "near": "tied",
        "middle": "",
        "low": "",
    }
    marks_with_baseline = {"top": "better", "near": "better", "middle": "", "low": "worse"}
    assert get_marks(ResultTable(records, "middle")) == marks_with_baseline


def test_runs_that_repeat_a_split_are_one_sample():
    def create_repeated_record(model, scores):
        record = create_record(model, scores=scores)
        return record.model_copy(update={"runs": record.runs * 20})

    table = ResultTable(
        [create_repeated_record("a", [90, 80]), create_repeated_record("b", [50, 45])]
    )
    assert summary.summarize_table(table)[1].headline == "Not tested"
    assert get_marks(table)["b"] == ""


def create_ordered_records(model_count, dataset_count):
    """Return records in which a model with a higher index scores higher on every dataset."""
    return [
        create_record(str(model_index), str(dataset_index), [model_index * (dataset_index + 1.0)])
        for model_index in range(model_count)
        for dataset_index in range(dataset_count)
    ]


def test_significance_requires_enough_datasets_or_a_baseline():
    leader_item, test_item, *_ = summary.summarize_table(ResultTable(create_ordered_records(2, 3)))
    assert leader_item.headline == "1 leads, unconfirmed"
    assert test_item.headline == "Too few datasets to tell"
    assert (
        summary.summarize_table(ResultTable(create_ordered_records(2, 6)))[0].headline
        == "1 is best"
    )
    records = create_ordered_records(15, 12)
    test_item = summary.summarize_table(ResultTable(records))[1]
    assert test_item.headline == "Too few datasets to tell"
    assert "that takes 13, or 10 with --baseline" in test_item.detail
    assert (
        summary.summarize_table(ResultTable(records, "14"))[1].headline == "Yes, against all others"
    )


def test_ranking_matches_scipy_and_cliques_exclude_different_models():
    records = create_record_grid(6, 14, run_count=1)
    scores = np.reshape([r.runs[0].test["accuracy"] for r in records], (14, 6))
    ranking, names = ResultTable(records).ranking, [r.model.name for r in records[:6]]
    expected = dict(zip(names, stats.rankdata(-scores, axis=1).mean(0), strict=True))
    assert ranking.mean_ranks == pytest.approx(expected)
    assert ranking.friedman_p_value == pytest.approx(stats.friedmanchisquare(*scores.T).pvalue)
    p = stats.wilcoxon(scores[:, 5], scores[:, 0]).pvalue
    assert ranking.p_values["model-5", "mlp"] == pytest.approx(15 * p)
    assert ranking.cliques == [["model-5", "model-4"]]
    for clique in ranking.cliques:
        assert not any(ranking.are_different(*model_pair) for model_pair in combinations(clique, 2))


CELL_STRATEGY = st.one_of(st.integers(0, 3), st.sampled_from(["oom", "unsupported", None]))


@given(st.lists(st.lists(CELL_STRATEGY, min_size=4, max_size=4), min_size=2, max_size=4), st.data())
def test_failing_or_skipping_a_dataset_never_improves_a_rank(rows, data):
    def get_mean_rank(last_cell):
        records = [
            create_failed_record(str(m), str(d), cell)
            if isinstance(cell, str)
            else create_record(str(m), str(d), [cell])
            for d, row in enumerate([*rows[:-1], [last_cell, *rows[-1][1:]]])
            for m, cell in enumerate(row)
            if cell is not None
        ]
        return ResultTable(records).ranking.mean_ranks.get("0", np.inf) if records else np.inf

    failure = data.draw(st.sampled_from(["oom", "timeout", "error", "unsupported", None]))
    assert get_mean_rank(failure) >= get_mean_rank(data.draw(st.integers(0, 3)))


def test_skipped_dataset_gets_the_last_rank():
    records = [
        create_record("a", "easy", [2]),
        create_record("b", "easy", [1]),
        create_record("b", "hard", [5]),
    ]
    assert ResultTable(records).ranking.mean_ranks == {"a": 1.5, "b": 1.5}


def test_failure_shared_by_all_models_does_not_improve_a_rank():
    records = [
        create_record("a", "easy", [1]),
        create_record("b", "easy", [2]),
        create_failed_record("b", "hard"),
    ]
    with_score = ResultTable([*records, create_record("a", "hard", [0])]).ranking
    with_failure = ResultTable([*records, create_failed_record("a", "hard")]).ranking
    assert with_failure.mean_ranks["a"] >= with_score.mean_ranks["a"]


def test_an_unranked_dataset_changes_no_rank():
    unranked_records = [
        create_record(m, "copy", [s], dataset_info={"unranked": "a copy"})
        for m, s in [("0", 9), ("1", 0)]
    ]
    table = ResultTable([*create_ordered_records(2, 2), *unranked_records])
    assert table.ranking.mean_ranks == {"1": 1, "0": 2}


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1))
def test_pareto_front_contains_the_non_dominated_points(points):
    def is_dominated(a):
        return any(b != a and b[0] <= a[0] and b[1] >= a[1] for b in points)

    expected = {index for index, point in enumerate(points) if not is_dominated(point)}
    assert set(find_pareto_front(dict(enumerate(points)))) == expected


def test_versions_and_copies_of_a_dataset_count_once():
    versions = [{"fingerprint": str(index)} for index in range(7)]
    datasets = [*(("original", version) for version in versions), ("copy", versions[-1])]
    records = [
        create_record(m, name, [int(m)], dataset_info=v) for name, v in datasets for m in "01"
    ]
    assert len(ResultTable(records[:-2]).ranking.dataset_results) == 1
    assert len(ResultTable(records[-4:]).ranking.dataset_results) == 1


def test_model_with_unsupported_datasets_is_not_tested():
    records = [create_record("a", str(d)) for d in range(7)] + [create_record("b", "6", [99.0])]
    records += [create_failed_record("b", str(d), "unsupported") for d in range(6)]
    table = ResultTable(records)
    assert summary.summarize_table(table)[1].headline == "Nothing to test"


def test_deterministic_models_on_one_split_are_one_sample():
    scores = {"a": 80.1, "b": 80}
    table = ResultTable([replace_scores(create_record(m), [scores[m]] * 10) for m in scores])
    assert get_marks(table) == {"a": "best", "b": ""}


def test_a_models_only_variant_can_be_the_baseline_by_name():
    records = [create_record("a", model_info={"variant": {"x": 1}}), create_record("b")]
    table = ResultTable(records, "a")
    assert table.baseline == "a (x=1)"
