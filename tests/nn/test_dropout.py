import pytest
import torch
from torch.func import functional_call, stack_module_state, vmap

from hdsbench import nn
from helpers.graph_factories import create_double_graph, create_small_data


def draw_stacked_masks(modules, x):
    _, buffers = stack_module_state(modules)

    def apply_dropout(replica_buffers):
        return functional_call(modules[0], replica_buffers, x)

    return vmap(apply_dropout, randomness="different")(buffers)


@pytest.mark.usefixtures("kernel_backend")
@pytest.mark.parametrize("p", [0.1, 0.5, 0.9])
def test_masks_have_expected_rate_and_are_independent(p):
    x, modules = torch.ones(100_001), [nn.Dropout(p) for _ in range(2)]
    masks = torch.stack([*draw_stacked_masks(modules, x), nn.Dropout(p)(x)])
    assert masks.unique().tolist() == pytest.approx([0, 1 / (1 - p)], rel=1e-3)
    assert (masks == 0).float().mean(1).tolist() == pytest.approx([p] * 3, abs=0.01)
    shifted = torch.cat([masks, masks.roll(1, 1)])
    assert (shifted.corrcoef() - torch.eye(6)).abs().max() < 0.02


def test_training_draws_new_masks_and_evaluation_is_identity():
    dropout, x = nn.Dropout(0.5), torch.ones(200)
    assert not torch.equal(dropout(x), dropout(x))
    assert dropout.eval()(x) is x


def test_replica_mask_is_independent_of_stack():
    modules, x = [nn.Dropout(0.5) for _ in range(4)], torch.ones(7, 9)
    mask = draw_stacked_masks(modules, x)[3]
    assert torch.equal(mask, draw_stacked_masks(modules[2:], x)[1])
    assert torch.equal(mask, modules[3](x))


def test_sparse_input_drops_stored_entries():
    features = create_double_graph(create_small_data()).features
    assert set((nn.Dropout(0.5)(features).values / features.values).tolist()) == {0, 2}
