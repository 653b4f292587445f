"""The peak memory on a CPU counts only tensors that are live at the same time."""

import hdsbench

PLUGIN = """
import torch, hdsbench

@hdsbench.precomputed
def compute_features(graph):
    blocks = [torch.ones(2_000_000) for _ in range(24)]
    del blocks[::2]
    return graph.x * torch.ones(24_000_000)[0]

class Net(torch.nn.Linear):
    def __init__(self, in_features, out_features):
        super().__init__(in_features, out_features)

    def forward(self, graph):
        return super().forward(compute_features(graph))

@hdsbench.hookimpl
def register_models():
    return [hdsbench.Model("fragmenting", Net)]
"""


def test_peak_excludes_memory_that_a_precomputation_freed(tmp_path):
    """It allocates 192 MB in 24 blocks, frees every second one, then allocates one 96 MB block."""
    (tmp_path / "plugin.py").write_text(PLUGIN)
    options = {"runs": 1, "epochs": 2, "device": "cpu", "quiet": True, "out": tmp_path / "out"}
    table = hdsbench.run("fragmenting", "karate", plugins=tmp_path / "plugin.py", **options)
    assert 180 < table.peak_memory_mb.item() < 215
