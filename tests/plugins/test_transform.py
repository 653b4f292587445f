from itertools import product

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import hdsbench
from hdsbench_scattering import transform
from hdsbench_scattering.transform import (
    apply_wavelets,
    build_diffusion_operator,
    compute_scattering,
)
from helpers.dense_operators import DenseOperators
from helpers.graph_factories import create_double_graph, create_small_data, graphs

OPERATORS = st.tuples(st.sampled_from(["rw", "sym"]), st.booleans())
PATHS = [path for length in range(3) for path in product(range(3), repeat=length)]


@given(graphs() | graphs(weighted=True), OPERATORS)
def test_wavelets_match_dense_powers_and_sum_with_low_pass_to_identity(graph, operator):
    dense = DenseOperators(graph)
    filter_bank = dict(
        apply_wavelets(build_diffusion_operator(graph, *operator), dense.eye, range(5))
    )
    assert_close(filter_bank, {j: dense.wavelet(j, *operator) for j in range(5)})
    assert_close(sum(filter_bank.values()) + dense.diffusion(*operator).matrix_power(16), dense.eye)


@given(graphs(), OPERATORS, st.lists(st.sampled_from(PATHS), min_size=1, unique=True))
def test_scattering_matches_dense_cascade(graph, operator, paths):
    dense = DenseOperators(graph)
    expected = torch.stack([dense.scatter(graph.x, path, *operator) for path in paths], 1)
    assert_close(
        compute_scattering(build_diffusion_operator(graph, *operator), graph.x, [paths]), [expected]
    )


@given(graphs(), st.randoms())
def test_scattering_is_permutation_equivariant(graph, random):
    order = torch.tensor(random.sample(range(graph.num_nodes), graph.num_nodes))
    permuted = hdsbench.Graph(graph.x[order], order.argsort()[graph.edge_index])
    expected = compute_scattering(build_diffusion_operator(graph), graph.x, [PATHS])[0][order]
    assert_close(
        compute_scattering(build_diffusion_operator(permuted), permuted.x, [PATHS]), [expected]
    )


@pytest.mark.parametrize("operator", ["rw", "sym"])
def test_scattering_is_independent_of_chunks_groups_and_row_selection(operator, monkeypatch):
    graph, rows = create_double_graph(create_small_data(features=37)), torch.tensor([3, 4, 29])
    (unchunked,) = compute_scattering(build_diffusion_operator(graph, operator), graph.x, [PATHS])
    monkeypatch.setattr(transform, "CHUNK_ELEMENTS", 1)
    actual = compute_scattering(
        build_diffusion_operator(graph, operator), graph.x, [PATHS[:4], PATHS[4:]], rows
    )
    assert_close(actual, unchunked[rows].split([4, 9], 1))
