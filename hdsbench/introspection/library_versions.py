"""The version of each installed library, by the name under which it is imported."""

import platform
import re
from collections import defaultdict
from importlib.metadata import distributions

from hdsbench.introspection.source_digest import compute_digest

_TOP_LEVEL_MODULE = re.compile(r"\n(\w+)(?:/|\.py,|\.[\w.-]*so,)")


def list_library_versions() -> dict[str, str]:
    """Return the version of "python" and of each top-level module, except those of hdsbench."""
    versions = defaultdict(set, python={platform.python_version()})
    # importlib's packages_distributions takes ten times as long, and every command needs this.
    for distribution in distributions():
        installed_files = distribution.read_text("RECORD") or ""
        modules = set(_TOP_LEVEL_MODULE.findall(f"\n{installed_files}"))
        modules.update((distribution.read_text("top_level.txt") or "").split())
        metadata = distribution.read_text("METADATA") or distribution.read_text("PKG-INFO") or ""
        if "hdsbench" in modules or not (match := re.search(r"^Version: (\S+)", metadata, re.M)):
            continue
        version = match[1]
        if distribution.read_text("direct_url.json"):
            # A library from a directory or a repository changes without a new version number.
            hashes = re.findall(r"^\w+(?:/.*|\.py),sha256=.*", installed_files, re.M)
            version += f" ({compute_digest(line.encode() for line in sorted(hashes))})"
        for module in modules - {"__pycache__"}:
            versions[module].add(version)
    return {module: ", ".join(sorted(numbers)) for module, numbers in versions.items()}
