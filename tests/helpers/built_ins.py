"""The registry of the installed plugins, and lists of its models."""

from hdsbench.registry.registry import Registry

REGISTRY = Registry()
NODE_MODELS = [model.name for model in REGISTRY.models.items if "node" in model.tasks]
GRAPH_MODELS = [model.name for model in REGISTRY.models.items if "graph" in model.tasks]


def list_gradient_models(*levels):
    """Return the names of the torch modules that support all of `levels`."""
    return [
        model.name
        for model in REGISTRY.models.items
        if not model.uses_fit_predict and set(levels) <= set(model.tasks)
    ]
