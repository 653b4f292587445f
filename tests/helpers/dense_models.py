"""The equations of the built-in node models, in dense float64 and without dropout."""

import math
from itertools import product

import torch
from torch.nn.functional import elu, leaky_relu

from hdsbench_baselines.lanczosnet import compute_ritz_pairs


def get_bias(layer):
    return 0 if layer.bias is None else layer.bias


def apply_linear(layer, x):
    return x @ layer.weight + get_bias(layer)


def apply_conv(layer, x, operators):
    return operators.gcn @ x @ layer.weight + get_bias(layer)


def compute_attention_heads(layer, x, operators):
    head_weights = layer.weight.chunk(layer.attention.shape[1], 1)
    for w, source_attention, target_attention in zip(head_weights, *layer.attention, strict=True):
        z = x @ w
        scores = leaky_relu((z @ target_attention)[:, None] + (z @ source_attention)[None], 0.2)
        yield scores.masked_fill(operators.a + operators.eye == 0, -torch.inf).softmax(1) @ z


def apply_mean_attention(layer, x, operators):
    return torch.stack(list(compute_attention_heads(layer, x, operators))).mean(0) + get_bias(layer)


def apply_residual_conv(layer, h, operators, alpha):
    return (operators.eye + alpha * operators.walk) / (1 + alpha) @ h @ layer.weight + layer.bias


def compute_mlp(model, graph, operators, settings):
    return apply_linear(model.layers[1], apply_linear(model.layers[0], graph.x).relu())


def compute_gcn(model, graph, operators, settings):
    return (
        operators.gcn
        @ (operators.gcn @ graph.x @ model.layers[0].weight).relu()
        @ model.layers[1].weight
    )


def compute_gat(model, graph, operators, settings):
    h = graph.x
    for index in range(settings["layers"] - 1):
        layer = model.hidden_layers[index]
        h = elu(torch.cat(list(compute_attention_heads(layer, h, operators)), 1) + layer.bias)
    return apply_mean_attention(model.output_layer, h, operators)


def compute_jknet(model, graph, operators, settings):
    layers = [graph.x]
    for layer in model.layers:
        layers.append(apply_conv(layer, layers[-1], operators).relu())
    if settings["aggregate"] == "cat":
        return apply_linear(model.head, torch.cat(layers[1:], 1))
    return apply_linear(model.head, torch.stack(layers[1:]).max(0).values)


def compute_appnp(model, graph, operators, settings):
    alpha, steps = settings["alpha"], settings["steps"]
    powers = [((1 - alpha) * operators.gcn).matrix_power(k) for k in range(steps + 1)]
    return (alpha * sum(powers[:-1]) + powers[-1]) @ compute_mlp(
        model.mlp, graph, operators, settings
    )


def compute_lanczosnet(model, graph, operators, settings):
    (r,), v = compute_ritz_pairs(graph, settings["steps"])

    def apply_layer(layer, h):
        powers = r[:, None] ** torch.tensor(settings["long"])
        phi = apply_linear(layer.filter[2], apply_linear(layer.filter[0], powers).relu())
        filters = [operators.gcn.matrix_power(s) for s in settings["short"]]
        filters += [v @ column.diag() @ v.T for column in phi.T]
        weight = torch.cat(layer.weight.chunk(len(filters), 1))
        return torch.cat([f @ h for f in filters], 1) @ weight + layer.bias

    return apply_layer(model.conv2, apply_layer(model.conv1, graph.x).relu())


def compute_gin(model, graph, operators, settings):
    layers = [graph.x]
    for layer in model.layers:
        hidden = layer.norms[0]((operators.a + operators.eye) @ layers[-1] @ layer.weight1).relu()
        layers.append(layer.norms[1](hidden @ layer.weight2).relu())
    return apply_linear(model.heads[0], graph.x) + apply_linear(
        model.heads[1], torch.cat(layers[1:], 1)
    )


def apply_sage_conv(layer, x, operators, self_loops=True):
    a = operators.a + self_loops * operators.eye
    mean = torch.linalg.pinv(a.sum(1).diag()) @ a @ x
    return apply_linear(layer.root, x) + mean @ layer.neighbors.weight


def apply_norm(layer, h, kind):
    if kind == "none":
        return h
    if kind == "layer":
        mean, variance = h.mean(1, keepdim=True), h.var(1, correction=0, keepdim=True)
    elif layer.training:
        mean, variance = h.mean(0), h.var(0, correction=0)
    else:
        mean, variance = layer.running_mean, layer.running_var
    return (h - mean) / (variance + 1e-5).sqrt() * layer.weight + layer.bias


def compute_graphsage(model, graph, operators, settings):
    h = apply_sage_conv(model.layers[0], graph.x, operators, self_loops=False).relu()
    return apply_sage_conv(model.layers[1], h, operators, self_loops=False)


def create_residual_reference(backbone):
    def compute_residual_gnn(model, graph, operators, settings):
        h = apply_linear(model.embed, graph.x) if settings["input_linear"] else graph.x
        for index in range(settings["layers"]):
            layer = model.layers[index]
            residual = apply_linear(layer.residual, h) if settings["residual"] else 0
            h = backbone(layer.conv, h, operators) + residual
            h = apply_norm(layer.norm, h, settings["norm"]).relu()
        return apply_linear(model.head, h)

    return compute_residual_gnn


def compute_sgc(model, graph, operators, settings):
    smoothed = operators.gcn.matrix_power(settings["hops"]) @ graph.x
    return smoothed @ model.projection.weight.T + model.bias


def compute_gcnii(model, graph, operators, settings):
    h = initial = apply_linear(model.embed, graph.x).relu()
    for index in range(settings["layers"]):
        beta = math.log(settings["theta"] / (index + 1) + 1)
        s = (1 - settings["alpha"]) * operators.gcn @ h + settings["alpha"] * initial
        h = ((1 - beta) * s + beta * s @ model.weights[index]).relu()
    return apply_linear(model.head, h)


def compute_gprgnn(model, graph, operators, settings):
    terms = (model.gamma[k] * operators.gcn.matrix_power(k) for k in range(settings["steps"] + 1))
    return sum(terms) @ compute_mlp(model.mlp, graph, operators, settings)


def compute_h2gcn(model, graph, operators, settings):
    embedding = graph.x @ model.embed_weight
    r = [embedding.relu() if settings["relu"] else embedding]
    for _ in range(settings["rounds"]):
        r.append(torch.cat([operators.symmetric @ r[-1], operators.exact_hop(2) @ r[-1]], 1))
    return torch.cat(r, 1) @ model.head_weight


def compute_linkx(model, graph, operators, settings):
    a = apply_linear(model.embed_adjacency, operators.a)
    x = apply_linear(model.embed_features, graph.x)
    h = (apply_linear(model.mix, torch.cat([a, x], 1)) + a + x).relu()
    for index in range(settings["layers"] - 1):
        linear, _, norm, _ = model.mlp[4 * index : 4 * index + 4]
        h = apply_norm(norm, apply_linear(linear, h).relu(), "batch")
    return apply_linear(model.mlp[-1], h)


def compute_sgformer(model, graph, operators, settings):
    branch, norm = model.attention, "layer" if settings["layer_norm"] else "none"
    h = apply_norm(branch.input_norm, apply_linear(branch.embed, graph.x), norm).relu()
    q, k = apply_linear(branch.query, h), apply_linear(branch.key, h)
    v = apply_linear(branch.value, h) if settings["value_projection"] else h
    attention = graph.num_nodes * operators.eye + (q / q.norm()) @ (k / k.norm()).T
    t = attention / attention.sum(1, keepdim=True) @ v
    g = apply_norm(branch.output_norm, 0.5 * t + 0.5 * h if settings["residual"] else t, norm)
    y = apply_conv(model.convs[0], graph.x, operators)
    for index in range(1, settings["layers"]):
        y = apply_conv(model.convs[index], y.relu(), operators)
    w = settings["graph_weight"]
    return apply_linear(model.head, w * y + (1 - w) * g)


def compute_sc_gcn(model, graph, operators, settings):
    widths = [settings["low_width"]] * 3 + [settings["width_a"], settings["width_b"]]
    y = [graph.x @ weight for weight in model.weight.split(widths, 1)]
    channels = [operators.gcn.matrix_power(c + 1) @ y[c] for c in range(3)]
    for signal, (*prefix, last) in zip(
        y[3:], (settings["path_a"], settings["path_b"]), strict=True
    ):
        channels.append(operators.wavelet(last) @ operators.scatter(signal, prefix))
    h = (torch.cat(channels, 1) + model.bias).abs() ** settings["power"]
    return apply_residual_conv(model.head, h, operators, settings["alpha"])


def compute_gsan(model, graph, operators, settings):
    heads = []
    for head, weight in enumerate(model.weight.chunk(settings["heads"], 1)):
        y, a = graph.x @ weight, model.attention[:, head].flatten()
        channels = [operators.gcn.matrix_power(c) @ y for c in (1, 2, 3)]
        channels += [(operators.wavelet(j) @ y).abs() for j in (1, 2, 3)]
        scores = torch.stack([leaky_relu(torch.cat([y, b], 1) @ a, 0.1) for b in channels])
        terms = zip(scores.softmax(0), channels, strict=True)
        heads.append((sum(alpha[:, None] * b for alpha, b in terms) / 6).relu())
    return apply_residual_conv(model.head, torch.cat(heads, 1), operators, settings["alpha"])


def create_hds_reference(backbone, layerwise):
    def compute_hds(model, graph, operators, settings):
        h = x = graph.x
        for depth in range(settings["layers"]):
            if depth == 0:
                s = apply_linear(model.embed, x)
            else:
                omega = model.omega[depth - 1 if layerwise else 0]
                projection = model.projections[depth - 1]
                paths = product(range(settings["scales"]), repeat=depth)
                f = [
                    omega[path[-1]] * operators.scatter(x, path, settings["operator"], True)
                    for path in sorted(paths, key=lambda path: path[-1])
                ]
                theta = torch.cat([block.weight.T for block in projection.block_projections])
                s = torch.cat(f, 1) @ theta + projection.bias
            h = torch.cat([s.relu(), backbone(model.convs[depth], h, operators).relu()], 1)
        return apply_conv(model.head, h, operators)

    return compute_hds


def compute_hds_jk(model, graph, operators, settings):
    y, scales = (
        apply_linear(model.head, apply_linear(model.embed, graph.x).relu()),
        settings["scales"],
    )
    powers = [operators.gcn.matrix_power(2**j // 2) for j in range(scales + 1)]
    z = sum(gamma * power for gamma, power in zip(model.gamma, powers, strict=True)) @ y
    for j, theta in enumerate(model.theta.chunk(scales)):
        z = z + ((powers[j] - powers[j + 1]) @ y).abs() @ theta / scales
    return z


REFERENCES = {
    "mlp": compute_mlp,
    "gcn": compute_gcn,
    "gat": compute_gat,
    "jknet": compute_jknet,
    "appnp": compute_appnp,
    "lanczosnet": compute_lanczosnet,
    "gin": compute_gin,
    "graphsage": compute_graphsage,
    "res-gcn": create_residual_reference(apply_conv),
    "res-sage": create_residual_reference(apply_sage_conv),
    "res-gat": create_residual_reference(apply_mean_attention),
    "sgc": compute_sgc,
    "gcnii": compute_gcnii,
    "gprgnn": compute_gprgnn,
    "h2gcn": compute_h2gcn,
    "linkx": compute_linkx,
    "sgformer": compute_sgformer,
    "sc-gcn": compute_sc_gcn,
    "gsan": compute_gsan,
    "hds-gcn": create_hds_reference(apply_conv, layerwise=False),
    "hds-gcn-l": create_hds_reference(apply_conv, layerwise=True),
    "hds-gat": create_hds_reference(apply_mean_attention, layerwise=False),
    "hds-gat-l": create_hds_reference(apply_mean_attention, layerwise=True),
    "hds-jk": compute_hds_jk,
}
