"""`hdsbench.check`, and the step that it shares with the command line."""

import warnings
from collections.abc import Iterator, Sequence
from os import PathLike, fspath
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from hdsbench.config import DEFAULTS, resolve_data_directory
from hdsbench.errors import UsageError, create_unknown_name_error, ignore_expected_warnings
from hdsbench.formatting import normalize_name
from hdsbench.registry.plugin_files import PluginFile, isolate_imports
from hdsbench.registry.registry import Plugin, Registry
from hdsbench.registry.specs import Dataset, Metric, Model, Spec
from hdsbench.registry.user_objects import to_model
from hdsbench.results.record import Limits
from hdsbench.testing.contract.check_result import CheckResult
from hdsbench.testing.contract.dataset_checks import check_dataset
from hdsbench.testing.contract.metric_checks import check_metric
from hdsbench.testing.contract.model_checks import check_model
from hdsbench.training.randomness import preserve_rng_state
from hdsbench.worker.devices import choose_devices


def check(
    *targets: Any,
    plugins: str | Path | Sequence[str | Path] = (),
    device: str = DEFAULTS.device,
    data_dir: str | Path | None = None,
) -> list[CheckResult]:
    """Check models, datasets and metrics against the plugin contract.

    Args:
        *targets: Model classes; `Model`, `Dataset` or `Metric` objects, or their names or groups;
            or the modules, names or files of plugins. By default the `plugins`, or else everything
            that is registered.
        plugins: Plugin files to load.
        device: "auto", "cpu" or "cuda:N".
        data_dir: A directory of raw dataset files. A dataset whose files are neither there nor in
            the cache is skipped, not downloaded.

    Returns:
        A result for each check, with the attributes `subject`, `check`, `outcome` ("ok", "skipped"
        or "note"), `explanation` and `traceback`.

    Raises:
        AssertionError: A check failed. The message explains every failure.
        UsageError: A target or an option is invalid.
    """
    __tracebackhide__ = True  # pytest then reports the caller's line.
    files = [plugins] if isinstance(plugins, str | Path) else plugins
    results = list(run_checks(targets, files, device, data_dir))
    if failures := [str(result) for result in results if result.outcome == "failed"]:
        raise AssertionError("\n\n".join(failures))
    return results


def run_checks(
    targets: Sequence[Any], plugins: Sequence[str | Path], device: str, data_dir: str | Path | None
) -> Iterator[CheckResult]:
    paths = [fspath(target) for target in targets if _is_plugin_file(target)]
    files = PluginFile.read_all([*plugins, *paths])
    torch_device = torch.device(choose_devices(device, Limits())[0])
    data_directory = resolve_data_directory(data_dir)
    with isolate_imports(), preserve_rng_state(), warnings.catch_warnings():
        ignore_expected_warnings()
        registry = Registry(files)
        targets = targets or [file.path for file in files]
        subjects = [subject for target in targets for subject in _resolve_target(target, registry)]
        for subject in subjects or registry.plugins:
            if isinstance(subject, Plugin):
                for message in subject.load_errors:
                    yield CheckResult("plugins", "loading", "failed", message)
                items = subject.items
            else:
                items = [subject]
            for item in items:
                if isinstance(item, Model):
                    yield from check_model(item, torch_device)
                elif isinstance(item, Dataset):
                    yield from check_dataset(item, registry.metrics, data_directory)
                elif isinstance(item, Metric):
                    yield from check_metric(item)


def _is_plugin_file(target: Any) -> bool:
    return isinstance(target, str | PathLike) and fspath(target).endswith(".py")


def _resolve_target(target: Any, registry: Registry) -> Sequence[Plugin | Spec]:
    if isinstance(target, ModuleType):
        return _find_plugins(target.__name__, registry) or [registry.add_module(target)]
    if _is_plugin_file(target):
        return _find_plugins(str(Path(target).expanduser().resolve()), registry)
    if not isinstance(target, str | PathLike):
        return [target if isinstance(target, Spec) else to_model(target)]
    names = filter(None, map(str.strip, fspath(target).split(",")))
    return [subject for name in names for subject in _resolve_name(name, registry)]


def _resolve_name(name: str, registry: Registry) -> Sequence[Plugin | Spec]:
    if plugins := _find_plugins(name.rstrip("/"), registry):
        return plugins
    catalogs = (registry.models, registry.datasets, registry.metrics)
    for catalog in catalogs:
        if name in catalog:
            return catalog.select(name)
    valid_names = [plugin.names[0] for plugin in registry.plugins]
    valid_names += [item.name for item in registry.models.items]
    error = create_unknown_name_error(
        "installed plugin, model, dataset or metric", name, valid_names
    )
    raise UsageError(" ".join([str(error), *registry.load_errors]))


def _find_plugins(name: str, registry: Registry) -> list[Plugin]:
    name = normalize_name(name)
    return [plugin for plugin in registry.plugins if name in map(normalize_name, plugin.names)]
