"""Reports a model's engine, and what prevents a faster one."""

from hdsbench.testing.contract.harness import ModelHarness
from hdsbench.training.engine import check_strategy_supported, format_fallback_reason
from hdsbench.training.specialization.api import is_specializable, specialize
from hdsbench.training.strategies import (
    CAPTURED,
    EAGER,
    FAST_STRATEGIES,
    STACKED,
    STACKED_CAPTURED,
    find_shared_state,
)
from hdsbench.training.trace import trace_epoch, trace_problem
from hdsbench.training.warm_up import create_warm_trainer

_PYG_ADVICE = (
    "Many of PyG's layers synchronise with the device unless given cached=True or "
    "add_self_loops=False. Graph's operators never do."
)


def describe_engine(harness: ModelHarness) -> str:
    """Without a GPU, support for CUDA graph capture is inferred from the trace only."""
    if harness.uses_fit_predict:
        return "fitted"
    problem = harness.create_problem()
    if not any(strategy.supports_loader(problem.loader_class) for strategy in FAST_STRATEGIES):
        return problem.loader_class.eager_engine_name
    with problem.isolation.track_code([(problem.model.name, problem.model.build)]):
        trace, reasons = trace_epoch(create_warm_trainer(problem)), {}
        if reason := find_shared_state(problem):
            trace.eager_only_reason = trace.eager_only_reason or reason
        specialization_lines = []
        if is_specializable(problem):
            try:
                specialized = specialize(problem, trace)
                problem, trace = specialized, trace_problem(specialized)
                specialization_lines = ["Specialised to the graph."]
            except Exception as error:
                specialization_lines = [f"Not specialised: {format_fallback_reason(error)}."]
        for strategy in (STACKED, CAPTURED):
            try:
                check_strategy_supported(strategy, trace)
                if not strategy.captured or harness.device.type == "cuda":
                    strategy.check_against_eager(problem)
            except Exception as error:
                reasons[strategy] = format_fallback_reason(error)
    cpu_strategy = EAGER if STACKED in reasons else STACKED
    if CAPTURED in reasons:
        gpu_strategy = cpu_strategy
    else:
        gpu_strategy = CAPTURED if STACKED in reasons else STACKED_CAPTURED
    lines = [f"{gpu_strategy.name} on a GPU, {cpu_strategy.name} on a CPU", *specialization_lines]
    lines += [f"Not {strategy.name}: {reason}." for strategy, reason in reasons.items()]
    # `format_user_location` adds this phrase for a frame in torch_geometric.
    if "inside PyG's" in reasons.get(CAPTURED, ""):
        lines.append(_PYG_ADVICE)
    return "\n".join(lines)
