"""Models in the styles of PyG's examples, written without regard to hdsbench."""

import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch.nn import Linear, Module, ModuleList, ReLU, Sequential

NUM_FEATURES, NUM_CLASSES = 10, 3


class WeightedGCN(Module):
    def __init__(self, in_channels, hidden_channels, out_channels):
        super().__init__()
        self.conv1 = pyg.GCNConv(in_channels, hidden_channels, cached=True)
        self.conv2 = pyg.GCNConv(hidden_channels, out_channels, cached=True)

    def forward(self, x, edge_index, edge_weight=None):
        x = F.dropout(self.conv1(x, edge_index, edge_weight).relu(), 0.5, self.training)
        return self.conv2(x, edge_index, edge_weight)


class MultiHeadGAT(Module):
    def __init__(self, num_features, hidden_channels, num_classes, heads):
        super().__init__()
        self.conv1 = pyg.GATConv(num_features, hidden_channels, heads, dropout=0.2)
        self.conv2 = pyg.GATConv(hidden_channels * heads, num_classes)

    def forward(self, data):
        x = F.elu(self.conv1(data.x, data.edge_index))
        return F.log_softmax(self.conv2(x, data.edge_index), dim=1)


class FixedSizeAPPNP(Module):
    def __init__(self):
        super().__init__()
        self.lin, self.prop = Linear(NUM_FEATURES, NUM_CLASSES), pyg.APPNP(K=3, alpha=0.5)

    def forward(self, data):
        return self.prop(self.lin(data["x"]), data["edge_index"]).log_softmax(-1)


class SparseSAGE(Module):
    def __init__(self, in_channels, hidden_channels, out_channels, num_layers, dropout):
        super().__init__()
        widths = [in_channels, *[hidden_channels] * (num_layers - 1), out_channels]
        self.convs = ModuleList(map(pyg.SAGEConv, widths, widths[1:]))
        self.dropout = dropout

    def forward(self, x, adj_t):
        for conv in self.convs[:-1]:
            x = F.dropout(conv(x, adj_t).relu(), self.dropout, self.training)
        return self.convs[-1](x, adj_t)


class LazyGraphConv(Module):
    def __init__(self, hidden_channels, out_channels):
        super().__init__()
        self.conv, self.lin = pyg.GraphConv(-1, hidden_channels), pyg.Linear(-1, out_channels)

    def forward(self, x, edge_index):
        return self.lin(self.conv(x, edge_index).relu())


class SpmmGCN(Module):
    def __init__(self, nfeat, nhid, nclass):
        super().__init__()
        self.first, self.second = Linear(nfeat, nhid), Linear(nhid, nclass)

    def forward(self, x, adj):
        x = self.first(x)
        return self.second((x + torch.spmm(adj, x)).relu())


class FeatureMLP(Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.mlp = pyg.MLP([in_channels, 16, out_channels])

    def forward(self, x):
        return self.mlp(x)


def create_sequential(in_channels, out_channels):
    layers = [(pyg.SAGEConv(in_channels, 16), "x, edge_index -> x"), ReLU()]
    return pyg.Sequential("x, edge_index", [*layers, Linear(16, out_channels)])


class PooledGIN(Module):
    def __init__(self, in_channels, dim, out_channels):
        super().__init__()
        self.conv = pyg.GINConv(Sequential(Linear(in_channels, dim), ReLU(), Linear(dim, dim)))
        self.lin = Linear(dim, out_channels)

    def forward(self, x, edge_index, batch):
        return self.lin(pyg.global_mean_pool(self.conv(x, edge_index), batch))


class KernelBenchmarkGCN(Module):
    def __init__(self, dataset, num_layers, hidden):
        super().__init__()
        widths = [dataset.num_features, *[hidden] * num_layers]
        self.convs = ModuleList(map(pyg.GCNConv, widths, widths[1:]))
        self.lin = Linear(hidden, dataset.num_classes)

    def forward(self, data):
        for conv in self.convs:
            data.x = conv(data.x, data.edge_index).relu()
        return self.lin(pyg.global_max_pool(data.x, data.batch, data.num_graphs))


class EdgePNA(Module):
    def __init__(self, in_channels, out_channels, edge_dim, deg):
        super().__init__()
        self.conv = pyg.PNAConv(
            in_channels, 16, ["mean", "max"], ["identity", "amplification"], deg, edge_dim
        )
        self.lin = Linear(16, out_channels)

    def forward(self, x, edge_index, edge_attr, batch):
        return self.lin(pyg.global_add_pool(self.conv(x, edge_index, edge_attr).relu(), batch))


class PointNet(Module):
    def __init__(self, num_node_features, num_classes):
        super().__init__()
        self.conv = pyg.PointNetConv(Linear(num_node_features + 3, 16))
        self.lin = Linear(16, num_classes)

    def forward(self, batch):
        x = self.conv(batch.x, batch.pos, batch.edge_index).relu()
        return self.lin(pyg.global_mean_pool(x, batch.batch))


NODE_MODELS = [
    *(WeightedGCN, MultiHeadGAT, FixedSizeAPPNP, SparseSAGE),
    *(LazyGraphConv, SpmmGCN, FeatureMLP, create_sequential),
]
GRAPH_MODELS = [PooledGIN, KernelBenchmarkGCN, EdgePNA, PointNet]
