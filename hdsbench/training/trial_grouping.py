"""Partitions the trials of a search into groups that can share a stack."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import torch

from hdsbench.nn.dropout import Dropout, PerReplicaRate
from hdsbench.training.forward_call import call_model
from hdsbench.training.problem import TrainingProblem


def partition_stackable_runs(
    problem: TrainingProblem,
) -> Iterator[tuple[list[int], TrainingProblem]]:
    """Yield the runs and subproblem of each group that varies only Adam's and dropout's rates."""
    runs = range(len(problem.seeds))
    if not problem.run_overrides:
        yield list(runs), problem
        return
    unstackable_settings = [
        name
        for name in problem.find_varying_settings(runs)
        if not _is_used_only_by_dropout(problem, name)
    ]
    partitions = defaultdict(list)
    for run in runs:
        run_settings = problem.get_run_settings(run)
        partitions[tuple(run_settings[name] for name in unstackable_settings)].append(run)
    for partition_runs in partitions.values():
        subproblem = replace(
            problem,
            seeds=[problem.seeds[run] for run in partition_runs],
            supervision=[problem.supervision[run] for run in partition_runs],
            run_overrides=[problem.run_overrides[run] for run in partition_runs],
        )
        yield partition_runs, subproblem


def _is_used_only_by_dropout(problem: TrainingProblem, name: str) -> bool:
    try:
        probe = problem.build(0, per_replica_rates=[name])
        with torch.no_grad():
            call_model(probe.train(), problem.probe_graph)
    except Exception:
        return False
    # A model that checks the type of the setting builds different layers without raising.
    layers, default_layers = list(probe.modules()), problem.build(0).modules()
    has_replica_rate = any(
        isinstance(layer, Dropout) and isinstance(layer.p, PerReplicaRate) for layer in layers
    )
    return has_replica_rate and list(map(type, layers)) == list(map(type, default_layers))
