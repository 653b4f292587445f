from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hdsbench.training import sizing
from hdsbench.training.strategies import CAPTURED, STACKED, STACKED_CAPTURED
from hdsbench.training.trace import Trace, trace_problem
from helpers.graph_factories import create_small_data
from helpers.training import create_problem, train_with_engine


def compute_group_size(is_cuda, strategy, run_count, element_count, budget_bytes=None):
    x = SimpleNamespace(is_cuda=is_cuda, element_size=lambda: 4)
    problem = SimpleNamespace(graph=SimpleNamespace(x=x), seeds=range(run_count))
    trace = Trace(torch.device("cpu"), parameter_count=0)
    trace.operation_count, trace.element_count = 100, element_count
    return sizing.compute_group_size(problem, strategy, trace, budget_bytes)


@given(
    st.booleans(),
    st.sampled_from([STACKED, CAPTURED, STACKED_CAPTURED]),
    st.integers(1, 1000),
    st.integers(1, 10**10),
    st.integers(1, 10**11),
)
def test_group_fits_budget_or_is_single_run(
    is_cuda, strategy, run_count, element_count, budget_bytes
):
    group_size = compute_group_size(is_cuda, strategy, run_count, element_count, budget_bytes)
    unlimited_size = compute_group_size(is_cuda, strategy, run_count, element_count)
    assert 1 <= group_size <= unlimited_size <= run_count
    assert group_size == 1 or 4 * element_count * group_size <= budget_bytes


@pytest.mark.parametrize(
    ("element_count", "cpu_size", "gpu_size"), [(10**5, 10, 10), (10**7, 1, 10), (10**9, 1, 1)]
)
def test_gpu_stacks_larger_models_than_cpu(element_count, cpu_size, gpu_size):
    assert compute_group_size(False, STACKED, 10, element_count) == cpu_size
    assert compute_group_size(True, STACKED, 10, element_count) == gpu_size


def test_engine_respects_memory_budget(device):
    problem = create_problem("gcn", create_small_data(nodes=200), device=device, runs=10, epochs=2)
    budget_bytes = 6 * 4 * trace_problem(problem).element_count
    assert train_with_engine(problem)[1].group_size == 10
    assert train_with_engine(problem, budget_bytes)[1].group_size == 5


@pytest.mark.parametrize(("rate", "engine_name"), [(0.0, "stacked"), (0.5, "eager")])
def test_cpu_does_not_stack_model_dominated_by_torch_dropout(rate, engine_name):
    class TorchDropoutModel(torch.nn.Linear):
        def __init__(self, in_features, out_features):
            super().__init__(in_features, out_features)

        def forward(self, graph):
            return super().forward(torch.nn.functional.dropout(graph.x, rate, self.training))

    data = create_small_data(nodes=100, features=1000)
    _, engine = train_with_engine(create_problem(TorchDropoutModel, data, runs=10, epochs=2))
    assert engine.name == engine_name
