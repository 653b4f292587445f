"""The summary item "Does the graph help?"."""

import json

import numpy as np
import pytest
from scipy import stats

from hdsbench.analysis.graph_effect import compare_graph_use
from hdsbench.analysis.result_table import ResultTable
from hdsbench.report import figures
from hdsbench.report.summary import summarize_table
from hdsbench.results.record import Record
from helpers.record_factories import (
    MARKUP_INJECTION,
    create_failed_record,
    create_record,
    mark_one_class_runs,
    render_outputs,
)

QUESTION = "Does the graph help?"
GRAPH_FREE_MODELS = ("logistic", "boosting")


def create_records(means, dataset="x", run_count=10, task="node", statistics=None):
    """Return records whose scores have exactly these `means` and a standard deviation of 1."""
    noise = stats.zscore(np.random.default_rng(0).normal(size=(len(means), run_count)), 1, ddof=1)
    dataset_info = {"task": task} | ({"statistics": statistics} if statistics else {})
    return [
        create_record(
            model,
            dataset,
            mean + model_noise,
            model_info={"uses_graph": model not in GRAPH_FREE_MODELS},
            dataset_info=dataset_info,
        )
        for (model, mean), model_noise in zip(means.items(), noise, strict=True)
    ]


def get_graph_summary(records, baseline=None):
    items = summarize_table(ResultTable(records, baseline))
    return next((item for item in items if item.question == QUESTION), None)


@pytest.mark.parametrize("baseline", [None, "gat", "logistic"])
@pytest.mark.parametrize(
    ("mean", "headline"),
    [(90, "Yes"), (80.5, "Not shown"), (80, "Not shown"), (70, "No, worse with it")],
)
def test_best_models_with_and_without_graph_are_compared(mean, headline, baseline):
    records = create_records({"gat": 50, "gcn": mean, "logistic": 60, "boosting": 80})
    item = get_graph_summary(records, baseline)
    assert item.headline == headline
    assert f"gcn, at {mean:.1f} ± 1.0, and the best without is boosting, at 80.0" in item.detail


def test_lower_is_better_metric():
    metrics = {"accuracy": {"higher_is_better": False, "unit": "", "source": None}}
    scores = {"gcn": [1, 2, 1, 2], "mlp": [50, 50, 52, 51]}
    records = [create_record(model, scores=scores[model], metrics=metrics) for model in scores]
    assert get_graph_summary(records).headline == "Yes"


@pytest.mark.parametrize(("declared", "expected"), [(None, "mlp"), (True, None)])
def test_mlp_is_graph_free_only_if_uses_graph_is_unset(declared, expected):
    model_info = {"uses_graph": declared}
    table = ResultTable([create_record(model, model_info=model_info) for model in ("gcn", "mlp")])
    assert compare_graph_use(table.dataset_results[0]).without_graph == expected


def test_selecting_the_best_of_equal_models_controls_false_positives():
    """An uncorrected paired t-test of the two selected models fails the same simulation."""
    rng = np.random.default_rng(0)
    graph_free_template, graph_template = create_records({"logistic": 0, "gcn": 0})

    def create_simulated_record(index, model_scores):
        template = graph_template if index > 0 else graph_free_template
        model = template.model.model_copy(update={"name": str(index)})
        runs = [
            run.model_copy(update={"test": {"accuracy": score}, "split": "public"})
            for run, score in zip(graph_free_template.runs, model_scores, strict=True)
        ]
        return template.model_copy(update={"model": model, "runs": runs})

    rejections, uncorrected_rejections = [], []
    for scores in rng.normal(size=(200, 15, 10)):
        records = [create_simulated_record(index, row) for index, row in enumerate(scores)]
        (results,) = ResultTable(records).dataset_results
        rejections.append(compare_graph_use(results).verdict != "tied")
        best_scores = max(scores[1:], key=np.mean)
        uncorrected_rejections.append(stats.ttest_rel(best_scores, scores[0]).pvalue < 0.05)
    assert np.mean(rejections) <= 0.05 < np.mean(uncorrected_rejections)


def test_untested_summary_shows_scores_and_reason():
    item = get_graph_summary(create_records({"gcn": 90, "logistic": 60}, run_count=2))
    assert item.headline == "Not tested"
    assert all(phrase in item.detail for phrase in ("90.0", "60.0", "fewer than 3 runs"))


@pytest.mark.parametrize(("index", "headline"), [(0, "Not tested"), (1, "Yes")])
def test_one_class_model_is_reported_and_never_wins(index, headline):
    records = create_records({"gcn": 90, "logistic": 60})
    records[index] = mark_one_class_runs(records[index])
    item = get_graph_summary(records)
    assert item.headline == headline
    assert f"{records[index].model.name} predicts one class in 10 of 10 runs" in item.detail


def test_one_class_predictions_do_not_prevent_a_verdict_in_roc_auc():
    records = [
        Record.model_validate_json(
            mark_one_class_runs(original).model_dump_json().replace('"accuracy"', '"roc-auc"')
        )
        for original in create_records({"gcn": 72, "logistic": 85})
    ]
    item = get_graph_summary(records)
    assert item.headline == "No, worse with it"
    assert "logistic predicts one class in 10 of 10 runs" in item.detail


@pytest.mark.parametrize(
    ("models", "suggestion"),
    [
        (("gcn", "gat"), "without the graph: add logistic and boosting."),
        (GRAPH_FREE_MODELS, "add gcn."),
    ],
)
def test_missing_model_group_is_suggested(models, suggestion):
    records = [*create_records(dict.fromkeys(models, 80)), create_failed_record("mlp", "x")]
    item = get_graph_summary(records)
    assert item.headline == "Not tested"
    assert item.detail.endswith(suggestion)


def test_one_model_and_graph_classification_get_no_suggestion():
    assert get_graph_summary(create_records({"gcn": 80})) is None
    assert get_graph_summary(create_records({"gcn": 80, "gat": 70}, task="graph")) is None
    assert (
        get_graph_summary(create_records({"gcn": 80, "logistic": 60}, task="graph")).headline
        == "Yes"
    )


@pytest.mark.parametrize("feature_count", [0, 5])
def test_the_degree_is_mentioned_without_features(feature_count):
    records = create_records({"gcn": 80, "logistic": 60}, statistics={"features": feature_count})
    assert ("still get the one-hot degree" in get_graph_summary(records).detail) == (
        feature_count == 0
    )


def test_every_output_counts_the_verdicts_of_several_datasets(tmp_path):
    means = {"a": 90, "b": 85, "c": 70.2, "d": 50}
    records = [r for d, m in means.items() for r in create_records({"gcn": m, "logistic": 70}, d)]
    outputs = render_outputs([*records, *create_records({"gcn": 60}, "e")], tmp_path)
    del outputs["table.tex"]
    for name, text in outputs.items():
        for phrase in (
            QUESTION,
            "Better on 2, worse on 1 of 5 datasets",
            "Better on 2: a (gcn 90.0, logistic 70.0) and b (gcn 85.0, logistic 70.0).",
            "Not shown to differ on 1: c (gcn 70.2, logistic 70.0).",
            "Worse on 1: d (gcn 50.0, logistic 70.0).",
            "Not tested on 1 (no model without the graph has a score): e (gcn 60.0).",
        ):
            assert phrase in text.replace("\\", ""), name
    comparisons = json.loads(outputs["table.json"])["graph_comparisons"]
    verdicts = [comparison["verdict"] for comparison in comparisons.values()]
    assert verdicts == ["better", "better", "tied", "worse", None]


def test_model_names_are_escaped(tmp_path):
    outputs = render_outputs(create_records({MARKUP_INJECTION: 90, "logistic": 70}), tmp_path)
    assert f"with it is {MARKUP_INJECTION}" in outputs["index.html"]
    assert "<img" not in (tmp_path / "index.html").read_text("utf-8")


def test_homophily_figure_shows_gain_over_best_graph_free_model():
    means = {"gcn": 80, "logistic": 70}
    records = [
        *create_records(means | {"boosting": 60}, "a", statistics={"homophily": 1}),
        *create_records(means | {"boosting": 85}, "b", statistics={"homophily": 0}),
    ]
    tooltips = {dot.tooltip for dot in figures.create_homophily_figure(ResultTable(records)).dots}
    assert tooltips == {"gcn on a: +10.0", "gcn on b: -5.0"}
