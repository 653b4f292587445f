"""The baselines that the scattering models are compared with."""

import hdsbench
from hdsbench_baselines import (
    appnp,
    boosting,
    boosting_neighbors,
    dgcnn,
    gat,
    gcn,
    gcnii,
    gin,
    gine,
    gprgnn,
    gps,
    graphlet,
    graphsage,
    h2gcn,
    jknet,
    label_propagation,
    lanczosnet,
    linkx,
    logistic,
    mlp,
    residual,
    sgc,
    sgformer,
    wl,
    wl_oa,
)


@hdsbench.hookimpl
def register_models() -> list[hdsbench.Model]:
    gradient_models = (mlp, gcn, gat, graphsage, jknet, appnp, lanczosnet, gin)
    node_models = (sgc, gcnii, gprgnn, h2gcn, linkx, sgformer)
    graph_models = (gine, gps, dgcnn, wl, wl_oa, graphlet)
    non_neural_models = (logistic, boosting, boosting_neighbors, label_propagation)
    return [
        *(module.MODEL for module in gradient_models),
        *residual.MODELS,
        *(module.MODEL for module in (*node_models, *graph_models, *non_neural_models)),
    ]
