"""The roles of the parameters of a model's constructor: sizes, dataset properties and settings."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from copy import deepcopy
from inspect import Parameter
from typing import TYPE_CHECKING, Any

from hdsbench.errors import UsageError
from hdsbench.introspection.signatures import get_signature
from hdsbench.registry.data_parameters import compute_data_argument, find_data_property
from hdsbench.registry.settings import find_usual_setting, get_constructor_settings
from hdsbench.registry.size_parameters import find_size_parameters

if TYPE_CHECKING:
    from hdsbench.graph.graph import Graph

_VARIADIC_KINDS = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
# The parameters of PyG's models that their signatures omit, or show as optional although required.
# PNA's are those of its paper.
_UNDECLARED_DEFAULTS: dict[str, dict[str, Any]] = {
    "MLP": {"hidden_channels": Parameter.empty, "num_layers": Parameter.empty},
    "GAT": {"heads": 1, "v2": False},
    "PNA": {
        "aggregators": ["mean", "min", "max", "std"],
        "scalers": ["identity", "amplification", "attenuation"],
        "deg": Parameter.empty,
    },
}


class Constructor:
    """Calls `build`. `declared_names` are the settings that have a value in `Model.defaults`.

    Attributes:
        settings: The parameters that are settings, by name.
        space: The search space of the settings for which hdsbench chose the default.
        required_properties: The dataset properties, such as "edge_dim", that `build` requires.
    """

    def __init__(
        self, model_name: str, build: Callable[..., Any], declared_names: Collection[str]
    ) -> None:
        self._model_name, self._build = model_name, build
        parameters = _list_parameters(build)
        fixed_names = {*declared_names, *getattr(build, "keywords", ())}
        self._data_parameters = [
            parameter
            for parameter in parameters
            if find_data_property(parameter) and parameter.name not in fixed_names
        ]
        self.required_properties = {
            find_data_property(parameter)
            for parameter in self._data_parameters
            if parameter.default is Parameter.empty
        }
        data_names = {parameter.name for parameter in self._data_parameters}
        parameters = [parameter for parameter in parameters if parameter.name not in data_names]
        try:
            self._size_names = find_size_parameters(
                parameters, "dataset" in self.required_properties
            )
        except ValueError as error:
            raise UsageError(f"Model {model_name}: {error}") from None
        size_names = self._size_names or [parameter.name for parameter in parameters[:2]]
        parameters = [
            parameter
            for parameter in parameters
            if parameter.name not in size_names and parameter.kind not in _VARIADIC_KINDS
        ]
        self.settings = get_constructor_settings(parameters, declared_names)
        usual_settings = {
            parameter.name: find_usual_setting(parameter.name)
            for parameter in parameters
            if parameter.default is Parameter.empty and parameter.name not in declared_names
        }
        self._required_names = [name for name, usual in usual_settings.items() if not usual]
        self.space = {
            name: usual.choices for name, usual in usual_settings.items() if usual and usual.choices
        }

    def __call__(
        self, in_features: int, out_features: int, values: Mapping[str, Any], graph: Graph | None
    ) -> Any:
        if name := next((name for name in self._required_names if values[name] is None), None):
            raise TypeError(
                f"The constructor needs a default or a value for {name!r}. Pass "
                f"functools.partial(MODEL, {name}=VALUE), Model(..., defaults={{{name!r}: VALUE}}) "
                f"or --set {self._model_name}.{name}=VALUE."
            )
        # Copied, so that a run that mutates a list or dictionary does not affect the next.
        arguments = {name: deepcopy(values[name]) for name in self.settings}
        if graph is not None:
            for parameter in self._data_parameters:
                arguments[parameter.name] = compute_data_argument(parameter, graph, out_features)
        sizes = (in_features, out_features)
        if self._size_names is None:
            return self._build(*sizes, **arguments)
        arguments |= {
            name: size for name, size in zip(self._size_names, sizes, strict=True) if name
        }
        return self._build(**arguments)


def _list_parameters(build: Callable[..., Any]) -> list[Parameter]:
    parameters = dict(get_signature(build, eval_str=True).parameters)
    model_class = getattr(build, "func", build)
    if not str(getattr(model_class, "__module__", "")).startswith("torch_geometric.nn.models"):
        return list(parameters.values())
    keywords = getattr(build, "keywords", {})
    if "channel_list" in keywords:  # It has all sizes, which in_channels would replace.
        return []
    parameters.pop("channel_list", None)
    for name, default in _UNDECLARED_DEFAULTS.get(model_class.__name__, {}).items():
        parameter = parameters.get(name, Parameter(name, Parameter.KEYWORD_ONLY))
        parameters[name] = parameter.replace(default=keywords.get(name, default))
    return list(parameters.values())
