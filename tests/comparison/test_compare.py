import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from scipy import stats
from typer.testing import CliRunner

import hdsbench
from hdsbench.cli import app
from hdsbench.comparison.changes import Thresholds
from hdsbench.comparison.pairs import find_changes
from hdsbench.comparison.text import format_for_terminal
from hdsbench.report.leaderboard import open_leaderboard
from helpers.record_factories import MARKUP_INJECTION, create_failed_record, create_record

SCORES = np.array([70.0, 85, 60, 90, 75, 80, 65, 88, 72, 79])
NOISE = np.array([1.0, -1, 0.5, -0.5, 0, 1, -1, 0.5, -0.5, 0])
EPOCH_SECONDS = np.array([10, 10.4, 11, 10.2, 14]) / 1000


def get_verdicts(base, new, **thresholds):
    """Return the verdict of each changed measure. `base` and `new` are records or lists of them."""
    base, new = (side if isinstance(side, list) else [side] for side in (base, new))
    changes = find_changes(base, new, Thresholds(**thresholds))
    return {change.measure: change.verdict for change in changes if change.verdict != "same"}


def create_cost_record(
    seconds=EPOCH_SECONDS,
    calibration_seconds=1.0,
    megabytes=100,
    cpu_wait_fraction=0.0,
    **overrides,
):
    cost = {
        "epoch_seconds": list(seconds),
        "yardstick_seconds": {"epoch": calibration_seconds},
        "waiting_shares": {"epoch": cpu_wait_fraction},
        "peak_memory_bytes": int(megabytes * 1e6),
    }
    return create_record(cost=cost, **overrides)


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (SCORES, SCORES - 2 + NOISE, "regression"),  # Much less than the variation across splits.
        (SCORES, SCORES + 2 + NOISE, "improvement"),
        (SCORES, SCORES - 2 + 8 * NOISE, "unclear"),
        (SCORES, SCORES - 0.9 + NOISE / 100, None),
        (SCORES[:4], SCORES[:4] - 5, "regression"),
        ([80, 84], [78, 79], "unclear"),
        ([80, 84], [30, 41], "regression"),
        ([80], [70], "regression"),
    ],
)
def test_accuracy(before, after, verdict):
    verdicts = get_verdicts(create_record(scores=before), create_record(scores=after))
    assert verdicts.get("accuracy") == verdict


def test_p_value_matches_scipy():
    after = SCORES - 2 + 2 * NOISE
    _, change, *_ = find_changes(
        [create_record(scores=SCORES)], [create_record(scores=after)], Thresholds()
    )
    assert change.note == f"p = {stats.ttest_rel(SCORES, after).pvalue:.2g}"


def test_threshold_follows_metric_direction_and_scale():
    loss_metrics = {"accuracy": {"higher_is_better": False, "unit": "", "source": "x"}}
    base, higher, slightly_higher = (
        create_record(scores=(SCORES + NOISE * (f - 1)) * f / 1000, metrics=loss_metrics)
        for f in (1, 1.1, 1.005)
    )
    assert get_verdicts(base, higher) == {"accuracy": "regression"}
    assert get_verdicts(base, slightly_higher) == {}


def test_a_score_that_became_undefined_is_a_regression():
    new = create_record(scores=SCORES)
    new.runs[0].test.clear()
    assert get_verdicts(create_record(scores=SCORES), new) == {"accuracy": "regression"}


@pytest.mark.parametrize("run_count", [2, 3, 10])
def test_false_positive_rate_is_controlled(run_count):
    rng = np.random.default_rng(0)
    templates = [create_record(f"model-{index}", scores=[0] * run_count) for index in range(20)]

    def sample_records():
        def sample_run(run):
            return run.model_copy(update={"test": {"accuracy": rng.normal(80, 3)}})

        return [r.model_copy(update={"runs": list(map(sample_run, r.runs))}) for r in templates]

    accuracy_thresholds = Thresholds(time=math.inf, memory=math.inf)
    false_positive_count = 0
    for _ in range(100):
        changes = find_changes(sample_records(), sample_records(), accuracy_thresholds)
        false_positive_count += any(change.verdict == "regression" for change in changes)
    # The nominal 5% plus two standard errors.
    assert false_positive_count <= 9


@pytest.mark.parametrize(
    ("new", "verdicts"),
    [
        (create_cost_record(2 * EPOCH_SECONDS), {"epoch ms": "regression"}),
        (create_cost_record(EPOCH_SECONDS / 2), {"epoch ms": "improvement"}),
        (create_cost_record(1.4 * EPOCH_SECONDS), {}),
        (create_cost_record([*EPOCH_SECONDS[:4], 9]), {}),
        (create_cost_record([EPOCH_SECONDS[0], *3 * EPOCH_SECONDS[1:]]), {"epoch ms": "unclear"}),
        (create_cost_record([3 * EPOCH_SECONDS[0]]), {"epoch ms": "unclear"}),
        (create_cost_record(2 * EPOCH_SECONDS, calibration_seconds=1.8), {"epoch ms": "unclear"}),
        (
            create_cost_record(4 * EPOCH_SECONDS, calibration_seconds=1.8),
            {"epoch ms": "regression"},
        ),
        (create_cost_record(3 * EPOCH_SECONDS, cpu_wait_fraction=0.4), {"epoch ms": "unclear"}),
        (create_cost_record(9 * EPOCH_SECONDS, cpu_wait_fraction=0.4), {"epoch ms": "regression"}),
        (create_cost_record(9 * EPOCH_SECONDS, hardware={"name": "other"}), {"time": "skipped"}),
        (create_cost_record(9 * EPOCH_SECONDS, hardware={"threads": 1}), {"time": "skipped"}),
        (create_cost_record(megabytes=200), {"peak MB": "regression"}),
        (create_cost_record(megabytes=120), {}),
        (
            create_cost_record(megabytes=200, hardware={"name": "x"}),
            {"time": "skipped", "peak MB": "regression"},
        ),
        (
            create_cost_record(megabytes=200, hardware={"device": "cuda"}),
            {"time": "skipped", "memory": "skipped"},
        ),
        (create_cost_record(engine={"name": "eager"}), {"engine": "changed"}),
    ],
)
def test_costs(new, verdicts):
    assert get_verdicts(create_cost_record(), new) == verdicts


def test_doubled_costs_below_the_noise_floor_are_unchanged():
    base, new = (
        create_cost_record(EPOCH_SECONDS / 200, megabytes=1),
        create_cost_record(EPOCH_SECONDS / 100, megabytes=4),
    )
    assert get_verdicts(base, new) == {}


def test_thresholds():
    base = create_cost_record(scores=SCORES)
    new = create_cost_record(1.3 * EPOCH_SECONDS, megabytes=115, scores=SCORES - 0.5 + NOISE / 10)
    strict_verdicts = get_verdicts(base, new, accuracy=0.2, time=10, memory=10)
    assert get_verdicts(base, new) == {}
    assert strict_verdicts == dict.fromkeys(["accuracy", "epoch ms", "peak MB"], "regression")
    much_worse = create_cost_record(9 * EPOCH_SECONDS, megabytes=900, scores=SCORES - 50)
    assert get_verdicts(base, much_worse, accuracy=math.inf, time=math.inf, memory=math.inf) == {}


@pytest.mark.parametrize(
    ("base", "new", "verdict"),
    [
        *(
            ([create_record()], [create_failed_record("gcn", status=s)], "regression")
            for s in ("oom", "unsupported")
        ),
        ([create_record()], [], "regression"),
        ([create_failed_record("gcn")], [create_record()], "improvement"),
        ([create_failed_record("gcn")], [create_failed_record("gcn", status="timeout")], "changed"),
        ([create_failed_record("gcn")], [], "changed"),
        ([create_failed_record("gcn")], [create_failed_record("gcn")], None),
        ([], [create_failed_record("gcn", status="error")], "new"),
        # Only the latest record is compared.
        ([create_record()], [create_failed_record("gcn"), create_record()], None),
        ([create_record(), create_record(hardware={"name": "other"})], [create_record()], None),
    ],
)
def test_statuses(base, new, verdict):
    assert get_verdicts(base, new).get("status") == verdict


@pytest.mark.parametrize(
    ("overrides", "note"),
    [({"protocol": {"seed": 1}}, "seed=1"), ({"dataset_info": {"fingerprint": "x"}}, "other data")],
)
def test_pair_with_other_conditions_is_missing_with_a_note(overrides, note):
    changes = find_changes([create_record()], [create_record(**overrides)], Thresholds())
    assert {c.verdict: c.note for c in changes} == {
        "new": "",
        "regression": f"present only with {note}",
    }


def create_metric_record(main_metric, accuracy=80.0, f1=40.0):
    metric_info = {"higher_is_better": True, "unit": "%", "source": None}
    metrics = dict.fromkeys(["accuracy", "f1"], metric_info)
    record = create_record(scores=[0], metrics=metrics, dataset_info={"metric": main_metric})
    record.runs[0].test.update(accuracy=accuracy, f1=f1)
    return record


def test_records_are_paired_by_their_main_metric():
    # The main metric selects the epoch, so the two records of a leaderboard differ in every score.
    base = [create_metric_record("accuracy", 80, 20), create_metric_record("f1", 70, 50)]
    new = [create_metric_record("f1", 70, 40), create_metric_record("accuracy", 80, 20)]
    changes = find_changes(base, new, Thresholds())
    assert [(c.measure, c.base, c.new, c.verdict) for c in changes if c.aspect == "accuracy"] == [
        ("accuracy", 80, 80, "same"),
        ("f1", 50, 40, "regression"),
    ]


@pytest.mark.parametrize(("accuracy", "expected"), [(80, {}), (60, {"accuracy": "regression"})])
def test_changed_main_metric_is_compared_in_the_base_metric(accuracy, expected):
    verdicts = get_verdicts(create_metric_record("accuracy"), create_metric_record("f1", accuracy))
    assert verdicts == {"main metric": "changed"} | expected


def test_a_second_main_metric_is_new_or_missing():
    one_metric = [create_metric_record("accuracy")]
    two_metrics = [*one_metric, create_metric_record("f1", accuracy=10)]
    assert get_verdicts(one_metric, two_metrics) == {"status": "new"}
    assert get_verdicts(two_metrics, one_metric) == {"status": "regression"}
    changes = find_changes(two_metrics, one_metric, Thresholds())
    notes = [change.note for change in changes if change.note]
    assert notes == ["present only with metric=accuracy"]


RECORD_STRATEGY = st.builds(
    create_cost_record,
    st.lists(st.floats(1e-5, 1), min_size=1, max_size=5),
    st.floats(0.5, 2),
    st.floats(0, 500),
    scores=st.lists(st.integers(0, 100), min_size=4, max_size=4),
)


@given(RECORD_STRATEGY, RECORD_STRATEGY)
def test_swapping_base_and_new_inverts_the_verdicts(base, new):
    opposite = {"regression": "improvement", "improvement": "regression", "unclear": "unclear"}
    assert get_verdicts(base, base) == {}
    expected = {measure: opposite[verdict] for measure, verdict in get_verdicts(base, new).items()}
    assert get_verdicts(new, base) == expected


@pytest.fixture
def leaderboards(tmp_path):
    contents = {
        "base": [
            create_record(scores=SCORES),
            create_record(MARKUP_INJECTION),
            create_record("mlp"),
        ],
        "new": [
            create_record(scores=SCORES - 9 + NOISE),
            create_failed_record(MARKUP_INJECTION, reason=MARKUP_INJECTION),
            create_record("mlp"),
        ],
    }
    for name, records in contents.items():
        for record in records:
            open_leaderboard(tmp_path / name).add(record)
    return tmp_path / "base", tmp_path / "new"


def invoke_compare(*arguments):
    return CliRunner().invoke(app, ["compare", *map(str, arguments)])


def test_command_and_function_report_regressions(leaderboards):
    base, new = leaderboards
    assert invoke_compare(base, base).exit_code == 0
    assert invoke_compare(new, base).exit_code == 0
    result = invoke_compare(base, new)
    assert result.exit_code == 1
    assert result.stdout.endswith("2 regressions in 3 pairs.\n")
    assert "mlp" not in result.stdout
    assert "gcn" not in invoke_compare(base, new, "--accuracy", "10").stdout
    regressions = hdsbench.compare(base, new).query("verdict == 'regression'").set_index("measure")
    assert regressions.new["status"] == "oom"
    assert regressions.new["accuracy"] == pytest.approx(SCORES.mean() - 9)


def test_markdown_escapes_names_and_reasons(leaderboards):
    tokens = MarkdownIt().enable("table").parse(invoke_compare(*leaderboards, "--markdown").stdout)
    inline = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inline[1:] for child in children} == {"text"}
    texts = {"".join(child.content for child in children) for children in inline}
    assert {MARKUP_INJECTION, f"{MARKUP_INJECTION} on karate"} <= texts


def test_invalid_options_and_unreadable_records_are_reported(leaderboards, tmp_path):
    base, new = leaderboards
    for options in (["--time", "-1"], ["--memory", "nan"]):
        assert invoke_compare(base, base, *options).exit_code == 2
    assert invoke_compare(base, tmp_path / "nowhere").exit_code == 2
    next(new.glob("records/*mlp*")).write_text("{")
    assert "mlp on karate" in invoke_compare(base, new).stdout
    assert invoke_compare(new, base).exit_code == 2


def test_tables_with_the_same_title_are_both_printed():
    # The title omits `patience` if `min_epochs` equals `epochs`.
    protocols = [{"epochs": 50, "min_epochs": 50, "patience": patience} for patience in (10, 20)]
    base = [create_record(scores=SCORES, protocol=protocol) for protocol in protocols]
    new = [create_record(scores=SCORES - 5 + NOISE, protocol=protocol) for protocol in protocols]
    output = format_for_terminal(find_changes(base, new, Thresholds()), 120)
    assert sum(line.startswith("regression") for line in output.splitlines()) == 2
