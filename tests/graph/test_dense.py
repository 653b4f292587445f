"""The custom dense product against `torch.matmul`, for each kernel."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.func import vmap
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from hdsbench import nn
from hdsbench.graph import dense


def assert_same_product(actual, expected, inputs, output_grad):
    assert_close(actual, expected, atol=1e-3, rtol=1e-4)
    gradients = (torch.autograd.grad(z, inputs, output_grad) for z in (actual, expected))
    assert_close(*gradients, atol=1e-3, rtol=1e-4)


@pytest.mark.usefixtures("kernel_backend")
@pytest.mark.parametrize("out_features", [3, 16])
@pytest.mark.parametrize("in_dims", [None, (0, None), (None, 0), (0, 0)])
def test_product_and_gradients_match_torch_with_and_without_vmap(out_features, in_dims):
    batch_shapes = [(2,) if dim == 0 else () for dim in in_dims or (None, None)]
    x = torch.randn(*batch_shapes[0], 9, dense.MIN_WIDE_COLUMNS, requires_grad=True)
    weight = torch.randn(*batch_shapes[1], dense.MIN_WIDE_COLUMNS, out_features, requires_grad=True)
    actual = (vmap(dense.multiply_dense, in_dims) if in_dims else dense.multiply_dense)(x, weight)
    assert_same_product(actual, x @ weight, (x, weight), torch.randn_like(actual))


@given(
    st.integers(1, 40),
    st.sampled_from([1, 7, dense.MIN_WIDE_COLUMNS + 1]),
    st.integers(1, 20),
    st.sampled_from([0, 0.02, 1]),
    st.sampled_from([torch.clone, lambda x: x.T.contiguous().T, lambda x: x.repeat(1, 2)[:, ::2]]),
)
def test_product_matches_torch_for_any_layout_and_gradient_density(
    row_count, in_features, out_features, density, layout
):
    x = layout(torch.randn(row_count, in_features)).requires_grad_()
    weight = layout(torch.randn(in_features, out_features)).requires_grad_()
    output_grad = torch.randn(row_count, out_features) * (
        torch.rand(row_count, out_features) < density
    )
    assert_same_product(dense.multiply_dense(x, weight), x @ weight, (x, weight), output_grad)


def test_column_slice_does_not_use_onednn():
    assert not dense._can_use_onednn(torch.ones(8, 8)[:, :4])


def test_flop_count_is_independent_of_kernel():
    x, weight = (
        torch.randn(10, dense.MIN_WIDE_COLUMNS),
        torch.randn(dense.MIN_WIDE_COLUMNS, 4, requires_grad=True),
    )
    with FlopCounterMode(display=False) as counter:
        dense.multiply_dense(x, weight).backward(torch.zeros(10, 4))
    assert counter.get_total_flops() == 2 * (2 * 10 * dense.MIN_WIDE_COLUMNS * 4)


@pytest.mark.parametrize("dims", [(4000,), (2, 2000)])
def test_large_linear_layer_matches_torch(dims):
    layer, x = nn.Linear(300, 5), torch.randn(*dims, 300, requires_grad=True)
    actual, expected = layer(x).relu_(), (x @ layer.weight + layer.bias).relu()
    assert_same_product(actual, expected, (x, layer.weight), (expected > 1e-3).float())


def compute_gradient_penalty(multiply, x, weight):
    (x_grad,) = torch.autograd.grad(multiply(x, weight).tanh().sum(), x, create_graph=True)
    return torch.autograd.grad(x_grad.square().sum(), weight)


def differentiate_with_torch_func(multiply, x, weight):
    return torch.func.grad(lambda w: multiply(x, w).sum())(weight)


def multiply_with_autocast(multiply, x, weight):
    with torch.autocast("cpu", torch.bfloat16):
        return multiply(x.bfloat16(), weight)


def multiply_sparse_coo(multiply, x, weight):
    return multiply(x.detach().to_sparse(), weight)


@pytest.mark.parametrize(
    "compute",
    [
        compute_gradient_penalty,
        differentiate_with_torch_func,
        multiply_with_autocast,
        multiply_sparse_coo,
    ],
)
def test_large_product_supports_torch_features(compute):
    x, weight = torch.randn(200, 300, requires_grad=True), nn.glorot(300, 64)
    assert dense.should_use_custom_matmul(x, weight)
    assert_close(
        compute(nn.matmul, x, weight), compute(torch.matmul, x, weight), atol=1e-3, rtol=1e-3
    )


def test_shape_error_names_both_shapes():
    with pytest.raises(RuntimeError, match="600x300 and 200x64"):
        nn.Linear(200, 64)(torch.ones(600, 300))
