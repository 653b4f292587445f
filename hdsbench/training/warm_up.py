"""The first epochs of a model, and the contract checks that every job runs with them."""

import torch

from hdsbench.errors import ModelContractError, Unsupported, format_exception_summary
from hdsbench.graph.graph import Graph
from hdsbench.torch_compat import get_tensor_version
from hdsbench.training.forward_call import call_model
from hdsbench.training.memory_errors import is_out_of_memory
from hdsbench.training.output_checks import check_evaluation_is_deterministic, check_logits_are_raw
from hdsbench.training.problem import TrainingProblem
from hdsbench.training.randomness import seed_everything
from hdsbench.training.trainer import Trainer

# The second epoch is the first to hold Adam's state throughout.
PROFILE_WARM_UP_EPOCHS = 2


def create_warm_trainer(problem: TrainingProblem) -> Trainer:
    """Return the trainer of run 0 after its warm-up. Raises ModelContractError or Unsupported."""
    initial_versions = _get_tensor_versions(problem.graph)
    trainer = Trainer(problem, [0])
    module, graph = trainer.replicas.module, trainer.loader.graphs[0]
    if not trainer.loader.is_full_batch:
        check_no_cached_graph(problem)
        initial_versions = _get_tensor_versions(graph)
        # Precomputations for the test batches count in the peak memory.
        trainer.predict(trainer.loader.graphs)
    for _ in range(PROFILE_WARM_UP_EPOCHS):
        trainer.run_epoch()
    versions = _get_tensor_versions(graph)
    if changed := [name for name in initial_versions if versions[name] != initial_versions[name]]:
        raise ModelContractError(
            f"The model changes graph.{changed[0]} in place, and all epochs share it."
        )
    problem.isolation.check_arrays()
    check_logits_are_raw(module, graph)
    check_evaluation_is_deterministic(module, graph, allows_sampling=not problem.model.equivariant)
    return trainer


def _get_tensor_versions(graph: Graph) -> dict[str, int]:
    attributes = (vars(graph) | {name: graph[name] for name in graph.attributes}).items()
    return {name: get_tensor_version(value) for name, value in attributes if torch.is_tensor(value)}


@torch.no_grad()
def check_no_cached_graph(problem: TrainingProblem) -> None:
    """Raise Unsupported if the model's output on a batch depends on an earlier batch."""
    second_graph = problem.graph.select(problem.supervision[0].val[:2])
    new_model, used_model = (problem.instantiate(0).eval() for _ in range(2))
    reason = (
        "it caches state from its first input graph, so its output on later batches is wrong; "
        "compute graph-dependent values in a function decorated with @hdsbench.precomputed"
    )
    seed_everything(0)
    call_model(used_model, problem.probe_graph)
    seed_everything(0)
    expected = call_model(new_model, second_graph)
    seed_everything(0)
    try:
        actual = call_model(used_model, second_graph)
    except (RuntimeError, IndexError) as error:
        if is_out_of_memory(error):
            raise
        raise Unsupported(f"{reason} ({format_exception_summary(error)})") from error
    if not problem.has_lazy_parameters and not torch.allclose(
        actual, expected, rtol=1e-3, atol=1e-3, equal_nan=True
    ):
        raise Unsupported(reason)
