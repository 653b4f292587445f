"""Checks of a model's outputs that are cheap enough to run in every job."""

import torch
from torch import Tensor
from torch.nn import Module

from hdsbench.errors import ModelContractError
from hdsbench.graph.graph import Graph
from hdsbench.training.forward_call import call_model
from hdsbench.training.randomness import DisabledDropout, get_rng_states

# As a fraction of the largest output.
ROUNDING_TOLERANCE = 1e-3


def check_logits_are_raw(model: Module, graph: Graph) -> None:
    """Raise ModelContractError if `model` returns probabilities, or normalises over nodes."""
    with torch.no_grad():
        logits = call_model(model.eval(), graph)
    if logits.min() >= 0 and logits.max() <= 1:
        if logits.shape[1] > 1 and (logits.sum(1) - 1).abs().max() < 1e-4:
            raise ModelContractError(
                "It returns probabilities. Return logits: the loss applies the softmax."
            )
        if (name := type(call_model(model.train(), graph).grad_fn).__name__).startswith(
            ("Sigmoid", "Softmax")
        ):
            function = name.partition("Backward")[0].lower()
            raise ModelContractError(
                f"It returns probabilities. Remove the last {function}: return logits."
            )
    if len(logits) > 1 and logits.logsumexp(0).abs().max() < 1e-4:
        raise ModelContractError(
            "Its log_softmax runs over the nodes. Use dim=1, or return raw logits."
        )


@torch.no_grad()
def check_evaluation_is_deterministic(model: Module, graph: Graph, allows_sampling: bool) -> None:
    """Raise ModelContractError if two calls of `model` in evaluation mode differ.

    With `allows_sampling`, only a difference that dropout causes counts.
    """

    def calls_differ() -> bool:
        rng_states = get_rng_states(graph.x.device)
        first, second = call_model(model, graph).clone(), call_model(model, graph)
        # On a GPU, the rounding of sums is nondeterministic, and a top-k can amplify the error.
        may_differ = not graph.x.is_cuda or rng_states != get_rng_states(graph.x.device)
        return may_differ and bool(first.isfinite().all()) and outputs_differ(second, first)

    model.eval()
    if not calls_differ():
        return
    if allows_sampling:
        with DisabledDropout():
            if calls_differ():
                return
    raise ModelContractError(
        "Two calls in evaluation differ. Is a dropout called without training=self.training, or a "
        "layer created inside forward?"
    )


def outputs_differ(actual: Tensor, expected: Tensor, tolerance: float = ROUNDING_TOLERANCE) -> bool:
    """Whether any element differs by more than `tolerance` times the largest of `expected`."""
    return not (actual - expected).abs().max() <= tolerance * expected.abs().max()
