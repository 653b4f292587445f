"""The speed baseline: idiomatic PyG code that does not use hdsbench.

The layers are PyG's, cached where they can be, and the loop is that of PyG's examples. The
architectures are those of the built-ins with the same names, which get the same settings.
"""

from inspect import signature
from itertools import pairwise

import torch
from torch.nn import Linear, Module, ModuleList
from torch.nn.functional import cross_entropy, dropout, elu, linear, normalize
from torch_geometric import nn as pyg
from torch_geometric.utils import add_self_loops, degree


class GCN(Module):
    lr, row_normalize = 0.01, True
    cached = True

    def __init__(self, in_features, out_features, hidden=16, layers=2, dropout=0.5):
        super().__init__()
        widths = pairwise([in_features, *[hidden] * (layers - 1), out_features])
        convs = [pyg.GCNConv(*pair, cached=self.cached, bias=False) for pair in widths]
        self.first, *others = convs
        self.others, self.p = ModuleList(others), dropout

    def forward(self, x, edge_index):
        h = self.first(drop_input(x, self.p, self.training), edge_index)
        for layer in self.others:
            h = layer(dropout(h.relu(), self.p, self.training), edge_index)
        return h

    def parameter_groups(self):
        return [{"params": self.others.parameters(), "weight_decay": 0.0}]


class UncachedGCN(GCN):
    """GCNConv's default, which normalises the edges in every call."""

    cached = False


class GAT(Module):
    """GATConv has no cache, so `prepare_inputs` adds the self-loops once, not in every call."""

    lr, row_normalize = 0.005, True
    add_self_loops = False

    def __init__(
        self,
        in_features,
        out_features,
        hidden=8,
        heads=8,
        output_heads=1,
        dropout=0.6,
        attention_dropout=0.6,
    ):
        super().__init__()
        options = {"dropout": attention_dropout, "add_self_loops": self.add_self_loops}
        self.first = pyg.GATConv(in_features, hidden, heads, **options)
        self.second = pyg.GATConv(
            hidden * heads, out_features, output_heads, concat=False, **options
        )
        self.p = dropout

    @staticmethod
    def prepare_inputs(x, edge_index):
        return x, add_self_loops(edge_index, num_nodes=len(x))[0]

    def forward(self, x, edge_index):
        h = elu(self.first(drop_input(x, self.p, self.training), edge_index))
        return self.second(dropout(h, self.p, self.training), edge_index)


class UncachedGAT(GAT):
    """GATConv's default, which adds the self-loops in every call."""

    add_self_loops = True

    @staticmethod
    def prepare_inputs(x, edge_index):
        return x, edge_index


class APPNP(Module):
    lr, row_normalize = 0.01, True
    cached = True

    def __init__(self, in_features, out_features, hidden=64, steps=10, alpha=0.1, dropout=0.5):
        super().__init__()
        self.first, self.second = Linear(in_features, hidden), Linear(hidden, out_features)
        self.propagation, self.p = pyg.APPNP(K=steps, alpha=alpha, cached=self.cached), dropout

    def forward(self, x, edge_index):
        h = self.first(drop_input(x, self.p, self.training)).relu()
        return self.propagation(self.second(dropout(h, self.p, self.training)), edge_index)


class UncachedAPPNP(APPNP):
    cached = False


class Sage(Module):
    lr, row_normalize = 0.01, True

    def __init__(self, in_features, out_features):
        super().__init__()
        self.net = pyg.GraphSAGE(in_features, 64, 2, out_features, dropout=0.5)

    def forward(self, x, edge_index):
        return self.net(x, edge_index)


class HDSGCN(Module):
    """As published. The features are scattered once, with sparse products."""

    lr, row_normalize = 0.01, False

    def __init__(self, in_features, out_features, hidden=64, scales=3, layers=3, dropout=0.7):
        super().__init__()
        self.projections = ModuleList(
            Linear(scales**d * in_features, hidden) for d in range(layers)
        )
        widths = [in_features] + [2 * hidden] * (layers - 1)
        self.convs = ModuleList(pyg.GCNConv(width, hidden, cached=True) for width in widths)
        self.head, self.p = pyg.GCNConv(2 * hidden, out_features, cached=True), dropout
        bound = scales**-0.5
        self.omega = torch.nn.Parameter(torch.empty(scales, 1).uniform_(-bound, bound))

    @staticmethod
    def prepare_inputs(x, edge_index, scales=3, layers=3, operator="rw"):
        t = create_lazy_walk_matrix(edge_index, len(x), operator).to_sparse_csr()
        levels = [x]
        for _ in range(layers - 1):
            powers = [levels[-1]]
            for _ in range(2 ** (scales - 1)):
                powers.append(t @ powers[-1])
            responses = [powers[2**j // 2] - powers[2**j] for j in range(scales)]
            levels.append(torch.cat(responses, 1).abs())
        return levels, edge_index

    def forward(self, levels, edge_index):
        h = levels[0]
        for depth, (project, conv) in enumerate(zip(self.projections, self.convs, strict=True)):
            s = self.scale_and_project(levels[depth], project) if depth else project(levels[0])
            h = dropout(torch.cat([s, conv(h, edge_index)], 1).relu(), self.p, self.training)
        return self.head(h, edge_index)

    def scale_and_project(self, f, project):
        return project((f.unflatten(1, (len(self.omega), -1)) * self.omega).flatten(1))


class ReorderedHDSGCN(HDSGCN):
    """The same function with ω applied to the weights, as in hdsbench, which avoids a copy of F."""

    def scale_and_project(self, f, project):
        weight = (project.weight.unflatten(1, (len(self.omega), -1)) * self.omega).flatten(1)
        return linear(f, weight, project.bias)


# The work is fixed, so that ratios stay comparable when hdsbench's defaults change.
STOPPING_OPTIONS = {"epochs": 300, "patience": 20, "min_epochs": 75}
MODELS = {"gcn": GCN, "gat": GAT, "appnp": APPNP, "hds-gcn": HDSGCN}
PYG_MODELS = {
    "pyg-gcn": UncachedGCN,
    "pyg-gat": UncachedGAT,
    "pyg-appnp": UncachedAPPNP,
    "pyg-sage": Sage,
}


def get_matching_settings(model):
    """The `settings` under which hdsbench's `model` matches the baseline model."""
    if model.startswith(("hds-gcn", "hds-gat")):
        return {f"{model}.layers": 3}
    return {f"{model}.row_normalize": True} if model in MODELS else {}


def drop_input(x, p, training):
    if not x.is_sparse_csr:
        return dropout(x, p, training)
    values = dropout(x.values(), p, training)
    return torch.sparse_csr_tensor(
        x.crow_indices(), x.col_indices(), values, x.shape, check_invariants=False
    )


def normalize_rows(x, method):
    if method == "scaled":
        word_count = normalize(x, p=torch.inf).abs().sum(1).mean()
        return normalize(x, p=1) * (word_count / 32).clamp(min=1)
    return normalize(x, p=2 if method == "l2" else 1) if method else x


def create_lazy_walk_matrix(edge_index, node_count, operator="rw"):
    """½(I + AD⁻¹) or its symmetric form, with a self-loop on each isolated node."""
    degrees = degree(edge_index[0], node_count)
    entries = add_self_loops(edge_index, num_nodes=node_count)[0]
    divisors = degrees[edge_index[1]] if operator == "rw" else degrees[edge_index].prod(0).sqrt()
    values = torch.cat([0.5 / divisors, 0.5 + 0.5 * (degrees == 0)])
    return torch.sparse_coo_tensor(
        entries, values, (node_count, node_count), check_invariants=False
    )


def fit_runs(model_class, x, edge_index, y, splits, protocol, sparse_input=False, settings=None):
    """Train one run on each (train, val, test) of `splits`, and return the test accuracies.

    `sparse_input` enables sparse input dropout, which PyG's examples lack, to measure its effect.
    """
    defaults = {
        "lr": model_class.lr,
        "weight_decay": 5e-4,
        "row_normalize": model_class.row_normalize,
    }
    settings = defaults | (settings or {})

    def select_settings(function):
        return {name: settings[name] for name in signature(function).parameters if name in settings}

    in_features, out_features = x.shape[1], int(y.max()) + 1
    x = normalize_rows(x, settings["row_normalize"])
    inputs = x.to_sparse_csr() if sparse_input else x, edge_index
    if hasattr(model_class, "prepare_inputs"):
        inputs = model_class.prepare_inputs(*inputs, **select_settings(model_class.prepare_inputs))
    accuracies = []
    for seed, split in enumerate(splits):
        torch.manual_seed(seed)
        model = model_class(in_features, out_features, **select_settings(model_class)).to(x.device)
        accuracies.append(train_model(model, inputs, y, split, protocol, settings))
    return accuracies


def train_model(model, inputs, y, split, protocol, settings):
    train_nodes, val_nodes, test_nodes = split
    groups = model.parameter_groups() if hasattr(model, "parameter_groups") else []
    groups = [group | {"params": list(group["params"])} for group in groups]
    grouped_parameters = {weight for group in groups for weight in group["params"]}
    groups.append(
        {"params": [weight for weight in model.parameters() if weight not in grouped_parameters]}
    )
    optimizer = torch.optim.Adam(groups, settings["lr"], weight_decay=settings["weight_decay"])
    best_loss = float("inf")
    for epoch in range(1, protocol.epochs + 1):
        model.train()
        optimizer.zero_grad()
        cross_entropy(model(*inputs)[train_nodes], y[train_nodes]).backward()
        optimizer.step()
        model.eval()
        with torch.no_grad():
            logits = model(*inputs)
        loss = cross_entropy(logits[val_nodes], y[val_nodes]).item()
        if loss < best_loss:
            best_loss, best_epoch, best_logits = loss, epoch, logits
        if epoch >= protocol.min_epochs and epoch - best_epoch >= protocol.patience:
            break
    correct = best_logits[test_nodes].argmax(1) == y[test_nodes]
    return 100 * correct.float().mean().item()
