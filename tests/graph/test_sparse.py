import weakref
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.autograd import gradcheck
from torch.func import vmap
from torch.testing import assert_close

from hdsbench import SparseMatrix

pytestmark = pytest.mark.usefixtures("kernel_backend")

# Neither square nor symmetric, with an empty row and an empty column.
ROWS, COLS, SHAPE = torch.tensor([0, 0, 1, 3, 3, 3]), torch.tensor([1, 4, 0, 0, 1, 2]), (4, 5)
MATRIX = SparseMatrix.from_entries(ROWS, COLS, torch.ones(6).double(), SHAPE)


def to_dense_matrix(values):
    dense = values.new_zeros(*values.shape[:-1], *SHAPE)
    dense[..., ROWS, COLS] = values
    return dense


def multiply_sparse(values, dense):
    return MATRIX.with_values(values) @ dense


@pytest.mark.parametrize("heads", [(), (2,)])
@pytest.mark.parametrize("width", [2, 17])
@pytest.mark.parametrize("in_dims", [None, (0, None), (None, 0), (0, 0)])
def test_product_and_gradients_match_dense_with_and_without_vmap(heads, width, in_dims):
    batch_shapes = [(3,) if dim == 0 else () for dim in in_dims or (None, None)]
    values = torch.randn(*batch_shapes[0], *heads, 6, dtype=torch.float64, requires_grad=True)
    dense = torch.randn(*batch_shapes[1], *heads, 5, width, dtype=torch.float64, requires_grad=True)
    function = vmap(multiply_sparse, in_dims) if in_dims else multiply_sparse

    assert_close(function(values, dense), to_dense_matrix(values) @ dense)
    assert gradcheck(function, (values, dense), fast_mode=True)
    # float32 uses a different kernel.
    assert_close(function(values.float(), dense.float()), (to_dense_matrix(values) @ dense).float())


def test_entries_are_sorted_and_summed():
    rows, cols = torch.tensor([1, 0, 1]), torch.tensor([0, 1, 0])
    matrix = SparseMatrix.from_entries(rows, cols, torch.tensor([1.0, 2.0, 4.0]), (2, 2))
    assert (matrix.add_diagonal(9.0) @ torch.eye(2)).tolist() == [[9, 2], [5, 9]]


@given(st.integers(1, 6), st.floats(0, 1), st.integers(0, 99))
def test_add_diagonal_keeps_entries_sorted(size, density, seed):
    dense = torch.rand(size, size, generator=torch.Generator().manual_seed(seed))
    dense *= dense < density
    rows, cols = dense.nonzero(as_tuple=True)
    matrix = SparseMatrix.from_entries(rows, cols, dense[rows, cols], dense.shape)
    actual = matrix.add_diagonal(2.0)
    expected = (dense + 2 * torch.eye(size)).to_sparse()
    assert_close(torch.stack([actual.rows, actual.cols]), expected.indices())
    assert_close(actual.values, expected.values())


def test_softmax_is_numerically_stable():
    scores = torch.tensor([200.0, 1.0, -300.0, 1.0, 2.0, 3.0])
    expected = torch.cat([part.softmax(0) for part in scores.split([2, 1, 3])])
    assert_close(MATRIX.with_values(scores).softmax().values, expected)


@pytest.mark.parametrize("heads", [(), (2,)])
def test_product_supports_in_place_operations(heads):
    values, dense = torch.ones(*heads, 6), torch.randn(*heads, 5, 2, requires_grad=True)
    (actual,) = torch.autograd.grad(multiply_sparse(values, dense).relu_().sum(), dense)
    (expected,) = torch.autograd.grad((to_dense_matrix(values) @ dense).relu().sum(), dense)
    assert_close(actual, expected)


def test_block_cache_does_not_keep_pattern_alive():
    matrix = SparseMatrix.from_entries(ROWS, COLS, torch.ones(6), SHAPE)
    matrix = matrix.with_values(torch.ones(2, 6))
    matrix @ torch.ones(2, 5, 1)
    pattern = weakref.ref(matrix.pattern)
    del matrix
    assert pattern() is None


def test_shape_error_names_expected_and_actual_shape():
    with pytest.raises(ValueError, match=r"\[5, width\], not \[4, 2\]"):
        MATRIX @ torch.ones(4, 2)


@pytest.mark.parametrize("coefficients", [(2.0,), (0.0, 1.0), (0.5, 0.0, -1.0, 0.25)])
@pytest.mark.parametrize("width", [2, 17])
@pytest.mark.parametrize("replicas", [(), (3,)])
def test_polynomial_matches_sum_of_dense_powers(coefficients, width, replicas):
    matrix = SparseMatrix.from_entries(ROWS, COLS, torch.randn(6).double(), (5, 5))
    dense_matrix = torch.zeros(5, 5).double().index_put((ROWS, COLS), matrix.values)
    expected = sum(c * dense_matrix.matrix_power(k) for k, c in enumerate(coefficients))
    dense = torch.randn(*replicas, 5, width, dtype=torch.float64, requires_grad=True)
    function = partial(matrix.polynomial, coefficients)
    function = vmap(function) if replicas else function

    assert_close(function(dense), expected @ dense)
    assert gradcheck(function, dense, fast_mode=True)


def test_polynomial_rejects_trainable_values():
    matrix = SparseMatrix.from_entries(ROWS, COLS, torch.ones(6, requires_grad=True), (5, 5))
    with pytest.raises(ValueError, match="not trained"):
        matrix.polynomial([0, 1], torch.ones(5, 1))


def test_torch_func_grad_raises():
    with pytest.raises(NotImplementedError, match=r"not torch\.func"):
        torch.func.grad(lambda dense: (MATRIX @ dense).sum())(torch.ones(5, 1).double())


def test_softmax_gradient_with_and_without_vmap():
    def apply_softmax(scores):
        return MATRIX.with_values(scores).softmax().values

    scores = torch.randn(3, 2, 6, dtype=torch.float64, requires_grad=True)
    assert gradcheck(apply_softmax, scores, fast_mode=True)
    assert gradcheck(vmap(apply_softmax), scores, fast_mode=True)
