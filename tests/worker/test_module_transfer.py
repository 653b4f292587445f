"""Which of a user's files are sent to a cluster, and which copy a node then uses."""

import sys

import pytest

from hdsbench.errors import UsageError
from hdsbench.messages import CodeBundle
from hdsbench.registry.plugin_files import PluginFile
from hdsbench.worker import module_transfer

FILES = {
    "plugin.py": "import numpy, hdsbench_baselines, user_module\nfrom user_package import inner",
    "user_module.py": "",
    "user_package/inner.py": "def import_lazily():\n    import user_transitive",
    "user_package/weights.bin": "data",
    "user_transitive.py": "value = 1",
    "user_unused.py": "unrelated",
}


@pytest.fixture
def code(tmp_path, monkeypatch):
    (home := tmp_path / "home").joinpath("user_package").mkdir(parents=True)
    for name, text in FILES.items():
        (home / name).write_text(text)
    monkeypatch.setattr(sys, "path", [*sys.path, str(home)])
    return CodeBundle(PluginFile.read_all([home / "plugin.py"]))


def list_files(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*.*")}


def test_only_imported_python_files_are_sent(code, tmp_path):
    bundle = module_transfer.attach_user_modules(code)
    sys.path.pop()
    (plugin,) = module_transfer.install_user_modules(bundle, tmp_path / "node").plugin_files
    modules = {"user_module.py", "user_package/inner.py", "user_transitive.py"}
    assert list_files(tmp_path / "node/modules") == modules
    assert plugin.path.is_relative_to(tmp_path / "node")


def test_node_uses_its_local_copy_only_if_identical(code, tmp_path):
    bundle = module_transfer.attach_user_modules(code)
    (tmp_path / "home/user_transitive.py").write_text("value = 2")
    module_transfer.install_user_modules(bundle, tmp_path / "node")
    assert list_files(tmp_path / "node/modules") == {"user_transitive.py"}


def test_modules_above_the_size_limit_are_rejected(code, monkeypatch):
    monkeypatch.setattr(module_transfer, "MAX_BYTES", 10)
    with pytest.raises(UsageError, match="Install them on every node"):
        module_transfer.attach_user_modules(code)
