import json

import pytest
import torch

import hdsbench
from hdsbench import UsageError
from hdsbench.introspection.source_digest import digest_package
from hdsbench.registry.plugin_files import PluginFile, isolate_imports
from hdsbench.registry.registry import Registry
from helpers.built_ins import REGISTRY

PLUGIN = """
import torch, hdsbench
{imports}

class Net(torch.nn.Module):
    def __init__(self, in_features, out_features): ...

@hdsbench.hookimpl
def {hook}():
    return [hdsbench.Model("{name}", Net)]
"""


def create_plugin_source(name="custom", hook="register_models", imports=""):
    return PLUGIN.format(name=name, hook=hook, imports=imports)


@pytest.fixture
def load_plugins(tmp_path):
    def create_registry(**files):
        for name, code in files.items():
            (tmp_path / f"{name}.py").write_text(code)
        return Registry(PluginFile.read_all(tmp_path / f"{name}.py" for name in files))

    with isolate_imports():
        yield create_registry


def test_select_ignores_case_and_removes_duplicates():
    selected = REGISTRY.datasets.select(" Texas, WEBKB ,,Roman_Empire")
    assert [dataset.name for dataset in selected] == [
        "texas",
        "cornell",
        "wisconsin",
        "roman-empire",
    ]
    assert len(REGISTRY.models.select(["gcn", "ALL"])) == len(REGISTRY.models.items)


def test_unknown_name_suggests_closest_match():
    with pytest.raises(UsageError, match="Did you mean 'hds-gcn'"):
        REGISTRY.models.select("gcn,hdsgcn")


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("\nimport a_missing_package", "'a_missing_package' (raised at bad.py:2)"),
        ("def broken(:", "SyntaxError"),
        ("raise SystemExit(3)", "SystemExit"),
        ("import hdsbench; hdsbench.run(plugins=__file__)", "only if __name__"),
        (
            create_plugin_source("other").replace("out_features)", "out_features, lr=1)"),
            "training setting: lr",
        ),
        ("", "registers nothing"),
        (create_plugin_source("other", hook="register_model"), "Did you mean 'register_models'"),
        (create_plugin_source("other", hook="register_datasets"), "expected a hdsbench.Dataset"),
        (
            create_plugin_source("other").replace("@hdsbench.hookimpl", ""),
            "register_models lacks @hdsbench",
        ),
        (
            create_plugin_source("other").replace("Net)]", 'Net, groups="gcn")]'),
            "'gcn' is already that of",
        ),
        (create_plugin_source("a,b"), "cannot be a name"),
    ],
)
def test_broken_plugin_is_reported_and_others_load(load_plugins, code, expected):
    registry = load_plugins(bad=code, good=create_plugin_source())
    (message,) = registry.load_errors
    assert "bad.py" in message
    assert expected in message
    assert registry.models.items[:-1] == REGISTRY.models.items
    assert registry.models.items[-1].name == "custom"


def test_plugin_replaces_built_in_but_not_another_plugin(load_plugins):
    registry = load_plugins(first=create_plugin_source("GCN"), second=create_plugin_source("gcn"))
    assert registry.models.get("gcn").build.__name__ == "Net"
    assert len(registry.models.items) == len(REGISTRY.models.items)
    (replacement,) = registry.replacements
    (load_error,) = registry.load_errors
    assert replacement.endswith("first.py replaces the built-in model gcn.")
    assert "second.py: the model name 'gcn' is already taken" in load_error


def test_slow_import_is_reported_with_its_location(tmp_path, monkeypatch):
    monkeypatch.setattr("hdsbench.registry.registry.SLOW_IMPORT_SECONDS", 0.05)
    sentinel = tmp_path / "sentinel"
    (tmp_path / "hangs.py").write_text(f"import os\nwhile not os.path.exists('{sentinel}'): pass")

    def on_slow_import(message):
        if "hangs.py" in message.partition(" is still")[0]:
            sentinel.write_text(message)

    with isolate_imports():
        Registry(PluginFile.read_all([tmp_path / "hangs.py"]), on_slow_import=on_slow_import)
    assert "hangs.py is still being imported after 0.05 s at hangs.py:2" in sentinel.read_text()


def test_source_digest_covers_transitive_imports(load_plugins, tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.syspath_prepend(tmp_path / "elsewhere")

    def write_and_digest(name, code):
        (tmp_path / name).write_text(code)
        registry = load_plugins(
            custom=create_plugin_source(imports="def later(): from helper import WIDTH")
        )
        return registry.get_source_digest(registry.models.get("custom"))

    write_and_digest("helper.py", "from deeper import WIDTH")
    first = write_and_digest("elsewhere/deeper.py", "WIDTH = 1")
    assert write_and_digest("unrelated.py", "") == first
    assert write_and_digest("elsewhere/deeper.py", "WIDTH = 2") != first


def test_shadowed_sibling_module_is_a_load_error(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "neighbour.py").write_text(f"NAME = {name!r}")
        code = create_plugin_source("{NAME}", imports="from neighbour import NAME").replace(
            '"{', 'f"{'
        )
        (tmp_path / name / "plugin.py").write_text(code)
    files = PluginFile.read_all(tmp_path / name / "plugin.py" for name in "ab")
    with isolate_imports():
        (load_error,) = Registry(files).load_errors
    assert "neighbour.py beside it is shadowed by" in load_error
    with isolate_imports():
        assert Registry(files[1:]).models.items[-1].name == "b"


def test_plugin_in_a_clone_loads_with_the_installed_hdsbench(load_plugins, tmp_path):
    (tmp_path / "hdsbench").mkdir()
    (tmp_path / "hdsbench" / "__init__.py").touch()
    assert load_plugins(custom=create_plugin_source()).load_errors == []


def test_package_digest_covers_all_files_and_is_none_without_any(tmp_path, monkeypatch):
    (tmp_path / "some_package").mkdir()
    (tmp_path / "some_package" / "__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    __import__("some_package")
    before = digest_package("some_package.models")
    (tmp_path / "some_package" / "widths.json").write_text("[16]")
    assert digest_package("some_package.models") not in (before, None)
    assert digest_package("builtins") is None


class Unannotated(torch.nn.Module):
    def __init__(
        self, inputs, outputs, hidden=64, alpha=1, bias=True, name="a", act=torch.relu
    ): ...


@pytest.mark.parametrize(
    ("setting", "text", "value"),
    [
        ("hidden", "32", 32),
        ("alpha", "0.5", 0.5),
        ("bias", "false", False),
        ("name", "12", "12"),
        ("lr", "1e-3", 0.001),
    ],
)
def test_settings_take_the_type_of_their_default(setting, text, value):
    actual = hdsbench.Model("net", Unannotated).resolve({setting: text})[setting]
    assert actual == value
    assert type(actual) is type(value)


@pytest.mark.parametrize(("text", "value"), [("2", (2,)), ("1,3", (1, 3)), ("[1, 3]", (1, 3))])
def test_sequence_setting_accepts_several_syntaxes(text, value):
    assert REGISTRY.models.get("sc-gcn").resolve({"path_a": text})["path_a"] == value


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"hiden": "3"}, "Did you mean 'hidden'"),
        ({"hidden": "0"}, "greater than or equal to 1"),
        ({"hidden": "wide"}, "valid integer"),
        ({"dropout": "1"}, "less than 1"),
        ({"lr": "nan"}, "finite"),
        ({"operator": "walk"}, "'rw' or 'sym'"),
    ],
)
def test_invalid_setting_is_rejected(change, message):
    with pytest.raises(UsageError, match=message):
        REGISTRY.models.get("hds-gcn").resolve(change)


def test_every_public_name_resolves():
    assert all(getattr(hdsbench, name) is not None for name in dir(hdsbench))


@pytest.mark.parametrize("model", REGISTRY.models.items, ids=lambda model: model.name)
def test_stored_defaults_resolve_to_the_same_json(model):
    """Otherwise `rerun` would give the pair another key, as for 1 and 1.0."""
    for level in model.tasks:
        stored = json.dumps(model.resolve(level=level))
        assert json.dumps(model.resolve(json.loads(stored), level)) == stored


def test_named_models_exclude_those_of_a_group():
    user_model = hdsbench.Model("custom", lambda in_features, out_features: None)
    registry = Registry(user_models=[user_model])
    assert registry.find_named_models(["all,GCN", "wl", user_model]) == {"gcn", "wl", "custom"}
    assert registry.find_named_models(["all"]) == set()
