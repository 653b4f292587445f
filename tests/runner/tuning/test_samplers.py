from collections import Counter
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st
from optuna.distributions import CategoricalDistribution, FloatDistribution

from hdsbench.results.record import Dependencies, Trial
from hdsbench.runner.tuning.journal import Journal
from hdsbench.runner.tuning.samplers import (
    get_settings_key,
    sample_adaptive_rounds,
    sample_quasi_random,
)
from hdsbench.runner.tuning.search import select_best_trial
from hdsbench.runner.tuning.space import Space

DEFAULTS = {"lr": 0.5, "hops": 2, "p": 0.5, "path": [1], "mode": "a", "step": 0.0, "fixed": 7}
SPACE = {
    "lr": (1e-4, 1e-2),
    "hops": (1, 4),
    "p": (0, 1),
    "path": [(1,), (1, 2)],
    "mode": CategoricalDistribution(["a", "b"]),
    "step": FloatDistribution(0, 1, step=0.25),
}


def test_sobol_sequence_starts_at_defaults_and_is_uniform():
    first, *samples = islice(sample_quasi_random(Space(SPACE, DEFAULTS), 0), 65)
    assert first == DEFAULTS
    assert Counter(sample["hops"] for sample in samples) == {1: 16, 2: 16, 3: 16, 4: 16}
    assert Counter(str(sample["path"]) for sample in samples) == {"[1]": 32, "[1, 2]": 32}
    assert sum(sample["lr"] < 1e-3 for sample in samples) == pytest.approx(32, abs=1)
    assert sum(0.25 < sample["p"] < 0.75 for sample in samples) == pytest.approx(32, abs=1)
    assert {sample["step"] for sample in samples} == {0, 0.25, 0.5, 0.75, 1}
    assert {(sample["mode"], sample["fixed"]) for sample in samples} == {("a", 7), ("b", 7)}


@given(st.floats(-1e3, 1e3), st.floats(1e-6, 1e3), st.integers(0, 2**32 - 1))
def test_candidates_are_in_range_and_deterministic(low, width, seed):
    space = Space({"a": (low, low + width)}, {"a": low})
    samples = list(islice(sample_quasi_random(space, seed), 6))
    assert all(low <= settings["a"] <= low + width for settings in samples)
    assert len(set(map(get_settings_key, samples))) == 6
    assert samples[:3] == list(islice(sample_quasi_random(space, seed), 3))


def run_adaptive_search(space, budget, get_score):
    rounds = sample_adaptive_rounds(space, 0, budget, get_score)
    return [settings for candidates in rounds for settings in candidates]


@pytest.mark.parametrize(("entries", "size"), [({}, 1), ({"hops": (1, 6), "mode": ["a", "b"]}, 12)])
def test_finite_space_is_exhausted_without_duplicates(entries, size):
    space = Space(entries, DEFAULTS)
    for candidates in (
        list(sample_quasi_random(space, 0)),
        run_adaptive_search(space, 30, lambda sample: sample["hops"]),
    ):
        assert len(set(map(get_settings_key, candidates))) == len(candidates) == size


def test_adaptive_search_converges_and_avoids_failures():
    def get_score(settings):
        return None if settings["mode"] == "a" else -abs(settings["p"] - 0.9)

    space = Space({name: SPACE[name] for name in ("p", "mode")}, DEFAULTS)
    candidates = run_adaptive_search(space, 41, get_score)
    assert len(candidates) == 41
    assert candidates[0] == DEFAULTS
    # Uniform sampling would give about 4 of 20.
    assert sum(sample["mode"] == "b" and sample["p"] > 0.6 for sample in candidates[-20:]) > 10


@pytest.mark.parametrize("default", [None, 99])
def test_defaults_may_lie_outside_the_space(default):
    candidates = run_adaptive_search(Space({"n": (1, 50)}, {"n": default}), 12, lambda sample: 1.0)
    assert len(candidates) == 12
    assert candidates[0] == {"n": default}


def create_trial(scores, loss=1.0, status="ok"):
    return Trial(settings={}, status=status, val=scores, val_loss=dict.fromkeys(scores, loss))


def test_best_trial_is_selected_per_split_by_score_then_loss():
    trials = [
        create_trial({"a": 1, "b": 2}),
        create_trial({"a": 3}, status="diverged"),
        create_trial({"b": 2}, 0.5),
    ]
    assert [select_best_trial(trials, split, 1) for split in "abc"] == [1, 2, 0]
    assert select_best_trial(trials, "a", -1) == 0


def test_journal_ignores_truncated_line(tmp_path):
    dependencies = Dependencies(libraries={"torch": "2"}, files={})
    journal = Journal(path := tmp_path / "search.jsonl", lambda: dependencies)
    journal.add_trials([create_trial({"a": 1})])
    journal.add_trials([create_trial({"a": 2})])
    path.write_bytes(path.read_bytes()[:-9])
    journal.add_trials([create_trial({"a": 3}), create_trial({}, status="oom")])
    assert [trial.val for trial in journal.read_trials()] == [{"a": 1}, {"a": 3}]
    assert journal.read_dependencies() == dependencies
