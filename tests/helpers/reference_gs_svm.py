"""A reference GS-SVM without hdsbench: NetworkX, dense powers, and an SVC for each grid point."""

from itertools import combinations, product

import networkx as nx
import numpy as np
from scipy.stats import kurtosis, skew
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

C_GRID = (0.001, 0.01, 0.1, 1, 10, 25, 50, 100, 1000)
GAMMA_GRID = (1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1, 10, 100)


def to_networkx_graphs(data):
    offsets = np.searchsorted(data.batch, np.arange(len(data.y) + 1))
    graphs = [nx.empty_graph(int(size)) for size in np.diff(offsets)]
    for source, target in data.edge_index.T.tolist():
        graph_index = data.batch[source]
        offset = int(offsets[graph_index])
        graphs[graph_index].add_edge(source - offset, target - offset)
    return graphs


def compute_eccentricity(graph):
    if nx.is_connected(graph):
        return nx.eccentricity(graph)
    components = map(graph.subgraph, nx.connected_components(graph))
    return {
        node: value
        for component in components
        for node, value in nx.eccentricity(component).items()
    }


def compute_structural_signals(graph, names):
    signal_functions = {
        "eccentricity": compute_eccentricity,
        "degree": nx.degree,
        "clustering": nx.clustering,
    }
    columns = [signal_functions[name](graph) for name in names]
    return np.array([[column[node] for column in columns] for node in graph], float)


def compute_moments(graph, x, normalized=True):
    """Return the moments of the signals `x`, [signals × 16 paths × 4]."""
    a = nx.to_numpy_array(graph)
    powers = [(np.eye(len(a)) + a / np.where(a.any(0), a.sum(0), 1)) / 2]
    for _ in range(5):
        powers.append(powers[-1] @ powers[-1])
    wavelets = [powers[j] - powers[j + 1] for j in range(5)]
    first_order = [abs(wavelet @ x) for wavelet in wavelets]
    second_order = [abs(wavelets[k] @ first_order[j]) for j, k in combinations(range(5), 2)]
    u = np.stack([x, *first_order, *second_order], 2)
    noise_floor = 1e-20 * np.mean(x**2, 0)[:, None]
    if not normalized:
        u = abs(u) * (np.mean(u**2, 0) > noise_floor)
        return np.stack([(u**q).sum(0) for q in (1, 2, 3, 4)], 2).ravel()
    result, has_variance = np.zeros((*u.shape[1:], 4)), u.var(0) > noise_floor
    result[..., 0], result[..., 3] = u.mean(0) * (u.mean(0) ** 2 > noise_floor), -3
    if has_variance.any():
        varying = u[:, has_variance]
        central_moments = [
            varying.var(0),
            skew(varying, bias=False) * (len(varying) > 2),
            kurtosis(varying),
        ]
        result[has_variance, 1:] = np.stack(central_moments, 1)
    return result.ravel()


def compute_votes(features, y, folds, test, variance=None):
    """Return the votes [test graphs, classes] of one SVM per fold, and each SVM's C and γ."""
    votes, selected_parameters = np.zeros((len(test), y.max() + 1), int), []
    grid = [
        (c, g) for c, g in product(C_GRID, GAMMA_GRID) if not variance or (c >= 0.01 and g <= 0.1)
    ]
    for val in folds:
        train = np.setdiff1d(np.concatenate(folds), val)
        z = features[:, features[train].std(0) > 1e-9 * abs(features[train].mean(0))]
        z = StandardScaler().fit(z[train]).transform(z)
        if variance:
            z = PCA(variance, svd_solver="full").fit(z[train]).transform(z)
        svms = [SVC(C=c, gamma=g, break_ties=True).fit(z[train], y[train]) for c, g in grid]
        best = max(svms, key=lambda svm: svm.score(z[val], y[val]))
        votes[np.arange(len(test)), best.predict(z[test])] += 1
        selected_parameters.append((best.C, best.gamma))
    return votes, selected_parameters
