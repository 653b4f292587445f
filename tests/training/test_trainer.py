"""The trainer against a reference training loop."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import cross_entropy

from hdsbench import NodeData, Split
from hdsbench.config import create_protocol
from hdsbench.training.early_stopping import EarlyStopping
from hdsbench.training.strategies import EAGER, STACKED
from hdsbench.training.trace import trace_problem
from helpers.graph_factories import create_small_data
from helpers.training import create_problem


class AllHooksModel(torch.nn.Module):
    def __init__(self, in_features, out_features):
        super().__init__()
        self.linear1 = torch.nn.Linear(in_features, 8)
        self.linear2 = torch.nn.Linear(8, out_features)
        self.gain = torch.nn.Parameter(torch.tensor(1.0))
        self.frozen = torch.nn.Parameter(torch.rand(8), requires_grad=False)

    def forward(self, graph):
        self.hidden = self.linear1(graph.x).tanh() * self.frozen
        return self.gain * self.linear2(graph.propagate(self.hidden))

    def extra_loss(self):
        return 0.1 * self.hidden.square().mean()

    def parameter_groups(self):
        return [{"params": self.linear2.parameters(), "lr": 0.2, "weight_decay": 0.0}]

    def lr_factor(self, schedule):
        return torch.where(schedule.stale > 0, schedule.factor / 2, schedule.factor)


def train_reference_run(problem, run):
    model, supervision, graph = problem.build(run), problem.supervision[run], problem.graph
    groups = [*model.parameter_groups(), {"params": [*model.linear1.parameters(), model.gain]}]
    optimizer = torch.optim.Adam(groups, lr=0.05, weight_decay=0.01)
    losses, outputs = [], []
    while len(losses) < 40:
        optimizer.zero_grad()
        loss = cross_entropy(model(graph)[supervision.train], supervision.train_labels)
        (loss + model.extra_loss()).backward()
        optimizer.step()
        outputs.append(model(graph).detach())
        losses.append(cross_entropy(outputs[-1][supervision.val], supervision.val_labels).item())
        best = int(np.argmin(losses))
        if len(losses) - 1 - best >= 4:
            break
        for group in optimizer.param_groups:
            group["lr"] /= 1 if best == len(losses) - 1 else 2
    return losses, best + 1, outputs[best][supervision.nodes]


@pytest.mark.parametrize("strategy", [EAGER, STACKED], ids=lambda strategy: strategy.name)
def test_parameter_groups_schedule_extra_loss_and_uneven_splits_match_reference(strategy):
    base = create_small_data(density=0.6)
    order = np.random.default_rng(0).permutation(30)
    splits = [Split(*np.split(np.roll(order, size), [size, 25])) for size in (9, 14, 20)]
    data = NodeData(base.x, base.edge_index, base.y, splits=splits)
    problem = create_problem(AllHooksModel, data, epochs=40, patience=4, lr=0.05, weight_decay=0.01)
    results = strategy.train(problem, range(3))
    assert len({result.training.epochs for result in results}) > 1
    for run, result in enumerate(results):
        losses, best_epoch, logits = train_reference_run(problem, run)
        assert result.training.curves["val_loss"] == pytest.approx(losses, abs=1e-4)
        assert result.training.best_epoch == best_epoch
        np.testing.assert_allclose(result.logits, logits, atol=1e-4)


@given(
    st.lists(st.lists(st.integers(0, 6), min_size=12, max_size=12), min_size=1, max_size=3),
    st.integers(1, 5),
    st.integers(0, 12),
)
def test_replicas_stop_independently_and_keep_best_epoch(curves, patience, min_epochs):
    protocol = create_protocol(runs=1, epochs=12, patience=patience, min_epochs=min_epochs)
    stopping = EarlyStopping(protocol, (len(curves), 1, 1), torch.zeros(1))
    for epoch, losses in enumerate(torch.tensor(curves).float().T, start=1):
        logits = torch.full((len(curves), 1, 1), float(epoch))
        stopping.update(losses, losses, -losses.double(), logits)
    for replica, curve in enumerate(curves):
        stopping_epochs = (
            epoch
            for epoch in range(max(min_epochs, 1), 13)
            if epoch - 1 - np.argmin(curve[:epoch]) >= patience
        )
        last_epoch = next(stopping_epochs, 12)
        best_epoch = np.argmin(curve[:last_epoch]) + 1
        assert stopping.last_epoch[replica] == last_epoch
        assert stopping.best_epoch[replica] == best_epoch
        assert stopping.best_logits[replica].item() == best_epoch


@pytest.mark.usefixtures("kernel_backend")
def test_flops_count_only_the_non_zeros_of_sparse_products():
    data = create_small_data(nodes=60, features=2000, density=0.02)
    # Two forward products and one backward, each a multiplication and an addition.
    first_layer_flops = 3 * 2 * np.count_nonzero(data.x) * 16
    flops = trace_problem(create_problem("gcn", data)).flops
    assert first_layer_flops < flops < 2 * first_layer_flops
