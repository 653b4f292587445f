"""Resolves each `--set MODEL.SETTING=VALUE` to the models and settings that it changes."""

from collections.abc import Mapping, Sequence
from typing import Any

from hdsbench.errors import UsageError, create_unknown_name_error
from hdsbench.registry.registry import Registry
from hdsbench.registry.specs import Model


def group_changes_by_model(
    assignments: Mapping[str, Any], models: Sequence[Model], registry: Registry
) -> dict[str, dict[str, Any]]:
    """Return the new values by model and setting. A later assignment overrides an earlier one."""
    changes: dict[str, dict[str, Any]] = {model.name: {} for model in models}
    for path, value in assignments.items():
        name, _, setting = path.rpartition(".")
        if not name:
            raise UsageError(f"--set {path}: name the model too, as in {models[0].name}.{path}.")
        selected = [model for model in registry.models.select(name) if model.name in changes]
        if not selected:
            raise UsageError(f"--set {path}: {name} is not among --models.")
        if not (targets := _find_targets(selected, setting)):
            valid_names = dict.fromkeys(key for model in selected for key in model.settings)
            raise create_unknown_name_error(f"setting of {name}", setting, valid_names)
        for model_name, setting_name in targets:
            changes[model_name][setting_name] = value
    return changes


def check_no_assignment_is_overridden(assignments: Mapping[str, Any], registry: Registry) -> None:
    """Raise UsageError if later assignments leave an earlier one without any effect."""
    later_paths: dict[tuple[str, str], str] = {}
    for path in reversed(list(assignments)):
        name, _, setting = path.rpartition(".")
        targets = _find_targets(registry.models.select(name), setting)
        if all(target in later_paths for target in targets):
            later_path = later_paths[targets[0]]
            raise UsageError(
                f"--set {path}={assignments[path]} is overridden by --set "
                f"{later_path}={assignments[later_path]}. Assign each setting once, and a group "
                "before its models."
            )
        later_paths = dict.fromkeys(targets, path) | later_paths


def _find_targets(models: Sequence[Model], setting: str) -> list[tuple[str, str]]:
    normalized = setting.strip().lower().replace("-", "_")
    return [
        (model.name, name)
        for model in models
        for name in model.settings
        if name.lower() == normalized
    ]
