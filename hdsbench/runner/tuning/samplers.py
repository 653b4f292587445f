"""Samplers of candidate settings. They yield the defaults first, and no duplicates."""

import json
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice

import optuna
from optuna.samplers import BaseSampler, QMCSampler, TPESampler

from hdsbench.runner.tuning.space import Settings, Space

QUASI_RANDOM_TRIALS = 10
ROUND_SIZE = 4
# A finite space is considered exhausted after this many consecutive duplicates.
MAX_CONSECUTIVE_DUPLICATES = 300


def get_settings_key(settings: Settings) -> str:
    return json.dumps(settings, sort_keys=True)


def sample_quasi_random(space: Space, seed: int) -> Iterator[Settings]:
    """Yield a scrambled Sobol sequence, which does not depend on any score."""
    yield space.defaults
    study = _create_study(lambda: QMCSampler(scramble=True, seed=seed))
    distributions = space.get_distributions(ordered=True)
    # The sampler infers the space from a first trial, which it samples at random.
    study.tell(study.ask(distributions), 0)
    seen_keys, duplicate_count = {get_settings_key(space.defaults)}, 0
    while distributions and duplicate_count < MAX_CONSECUTIVE_DUPLICATES:
        trial = study.ask(distributions)
        study.tell(trial, 0)
        settings = space.to_settings(trial.params)
        duplicate_count = duplicate_count + 1 if get_settings_key(settings) in seen_keys else 0
        if not duplicate_count:
            seen_keys.add(get_settings_key(settings))
            yield settings


def sample_adaptive_rounds(
    space: Space, seed: int, budget: int, get_score: Callable[[Settings], float | None]
) -> Iterator[list[Settings]]:
    """Yield a quasi-random round, then rounds from TPE. A round's candidates can run in parallel.

    After each round, `get_score` is called for its candidates. Higher is better, and None means
    that the trial failed.
    """
    study = _create_study(
        lambda: TPESampler(n_startup_trials=0, multivariate=True, constant_liar=True, seed=seed)
    )
    distributions = space.get_distributions(ordered=False)
    sequence = sample_quasi_random(space, seed)
    candidates = list(islice(sequence, min(budget, QUASI_RANDOM_TRIALS)))
    seen_keys = set(map(get_settings_key, candidates))
    unseen = (settings for settings in sequence if get_settings_key(settings) not in seen_keys)
    while candidates:
        yield candidates
        for settings in candidates:
            if (point := space.to_point(settings)) is None:
                continue
            value = -math.inf if (score := get_score(settings)) is None else score
            with suppress(ValueError):  # The defaults may lie outside the ranges.
                study.add_trial(
                    optuna.create_trial(params=point, distributions=distributions, value=value)
                )
        trials = [study.ask(distributions) for _ in range(min(ROUND_SIZE, budget - len(seen_keys)))]
        candidates = []
        for trial in trials:
            # `add_trial` reports the evaluated settings, which are rounded or replace a duplicate.
            study.tell(trial, state=optuna.trial.TrialState.FAIL)
            proposal = space.to_settings(trial.params)
            candidate = next(unseen, None) if get_settings_key(proposal) in seen_keys else proposal
            if candidate:
                seen_keys.add(get_settings_key(candidate))
                candidates.append(candidate)


def _create_study(create_sampler: Callable[[], BaseSampler]) -> optuna.Study:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            return optuna.create_study(sampler=create_sampler(), direction="maximize")
    finally:
        optuna.logging.set_verbosity(verbosity)
