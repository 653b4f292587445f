"""`hdsbench new`: generates a plugin package from the files in templates/."""

import json
import re
from importlib.metadata import distribution, version
from importlib.util import find_spec
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from hdsbench.errors import UsageError
from hdsbench.registry.registry import Registry


def write_package(directory: Path) -> tuple[str, list[Path]]:
    """Return the model's name, which derives from that of `directory`, and the files written."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", directory.name):
        raise UsageError(
            f"{directory.name!r} cannot be a plugin's name. Use letters, digits and hyphens, as in "
            "my-net, and start with a letter."
        )
    words = re.split("[-_]", directory.name.lower().removeprefix("hdsbench-"))
    name, package = "-".join(words), "_".join(["hdsbench", *words])
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise UsageError(f"{directory} already exists and is not an empty directory.")
    if name in Registry().models or find_spec(package):
        raise UsageError(f"The name {name!r} is already taken. Choose another.")
    templates = Environment(
        loader=PackageLoader("hdsbench.scaffold"),
        undefined=StrictUndefined,
        keep_trailing_newline=True,
    )
    targets = {
        "pyproject.toml": "pyproject.toml",
        "README.md": "README.md",
        "gitignore": ".gitignore",
        "model.py": f"{package}/__init__.py",
        "test.py": "tests/test_contract.py",
        "gate.py": "regression/test_gate.py",
        "conftest.py": "regression/conftest.py",
        "tox.ini": "tox.ini",
        "workflow.yml": ".github/workflows/ci.yml",
    }
    values = {"name": name, "package": package, "origin": _get_install_url()}
    values["torch"] = version("torch").partition("+")[0]
    for template, target in targets.items():
        (directory / target).parent.mkdir(parents=True, exist_ok=True)
        text = templates.get_template(f"{template}.jinja").render(values)
        (directory / target).write_text(text, encoding="utf-8")
    return name, [directory / target for target in targets.values()]


def _get_install_url() -> str:
    """Return the URL from which pip installed hdsbench, which is not on PyPI, as a requirement."""
    direct_url = json.loads(distribution("hdsbench").read_text("direct_url.json") or "{}")
    if vcs_info := direct_url.get("vcs_info"):
        return f"{vcs_info['vcs']}+{direct_url['url']}@{vcs_info['commit_id']}"
    return direct_url.get("url", "")
