"""No built-in model reads from the device in an epoch, tested on fake tensors that hold no data."""

import pytest
import torch
from torch._subclasses.fake_tensor import (
    DataDependentOutputException,
    DynamicOutputShapeException,
    FakeTensorMode,
)

from hdsbench.graph import kernels
from hdsbench.training.trainer import Trainer
from helpers.built_ins import list_gradient_models
from helpers.training import create_problem


@pytest.fixture
def fake_tensor_epoch(monkeypatch):
    """Runs the CUDA code paths, with dense products in place of CSR, which fake tensors lack."""

    def to_dense_tensor(pattern, values):
        return values.new_zeros(pattern.shape).index_put((pattern.rows, pattern.cols), values)

    def compute_sampled_product(pattern, left, right):
        return (left @ right.T)[pattern.rows, pattern.cols]

    def run_epoch(problem, runs):
        trainer = Trainer(problem, runs)
        trainer.run_epoch()
        with FakeTensorMode(allow_non_fake_inputs=True):
            trainer.run_epoch()
            return trainer.predict(trainer.loader.graphs)

    monkeypatch.setattr(kernels, "uses_cuda_kernels", lambda _: True)
    monkeypatch.setattr(kernels.SparsityPattern, "to_csr_tensor", to_dense_tensor)
    monkeypatch.setattr(kernels, "compute_sampled_product", compute_sampled_product)
    return run_epoch


@pytest.mark.parametrize("runs", [[0], [0, 1]], ids=["single", "stacked"])
@pytest.mark.parametrize("name", list_gradient_models("node"))
def test_built_in_epoch_runs_on_fake_tensors(name, runs, fake_tensor_epoch):
    assert fake_tensor_epoch(create_problem(name), runs).shape == (len(runs), 30, 3)


@pytest.mark.parametrize("read", [lambda z: z.max().item(), lambda z: z[z > 0].sum()])
def test_host_read_raises_on_fake_tensors(read, fake_tensor_epoch):
    class HostReadModel(torch.nn.Linear):
        def __init__(self, in_features, out_features):
            super().__init__(in_features, out_features)

        def forward(self, graph):
            z = super().forward(graph.x)
            return z + read(z)

    with pytest.raises((DataDependentOutputException, DynamicOutputShapeException)):
        fake_tensor_epoch(create_problem(HostReadModel), [0])
