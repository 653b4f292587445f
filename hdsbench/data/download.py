"""Downloads into the cache: verified, atomic, with timeouts and retries."""

import glob
import hashlib
import os
import re
import sys
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

import platformdirs

# pooch retries every HTTP or connection error, even with no network, after 1 s, 2 s and so on.
# A short connect timeout and few retries keep that error prompt.
CONNECT_TIMEOUT_SECONDS = 10.0
READ_TIMEOUT_SECONDS = 30.0
RETRY_COUNT = 2

_ZIP_SUFFIXES = (".zip", ".npz")
_HTML_SUFFIXES = (".html", ".htm")
_HTML_PREFIX = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html)\b", re.IGNORECASE)


@dataclass(frozen=True)
class RemoteFile:
    """A raw file of a dataset, which is downloaded unless it is available locally.

    Attributes:
        url: The URL to download.
        path: The file's path, relative to the data directory or the cache directory.
        sha256: The expected SHA-256 checksum in hexadecimal, or None to skip verification.
        unpacked: For an archive, a directory with its extracted contents, relative to the data
            directory. It is used if the archive itself is absent.
    """

    url: str
    path: str
    sha256: str | None = None
    unpacked: str | None = None

    def find_local_path(self, directory: Path) -> Path | None:
        """Return this file's path in `directory`, else its `unpacked` directory, else None.

        Paths are matched case-insensitively.
        """
        for relative_path in filter(None, (self.path, self.unpacked)):
            pattern = "".join(
                f"[{char.lower()}{char.upper()}]" if char.isalpha() else glob.escape(char)
                for char in relative_path
            )
            for path in (directory / relative_path, *sorted(directory.glob(pattern))):
                is_present = path.is_file() if relative_path == self.path else any(path.glob("*"))
                if is_present:
                    return path
        return None

    def fails_checksum(self, path: Path) -> bool:
        """Return whether `path` fails the checksum. False for a directory or without `sha256`."""
        if self.sha256 is None or path.is_dir():
            return False
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() != self.sha256.lower()


def get_cache_directory() -> Path:
    if configured_directory := os.environ.get("HDSBENCH_CACHE"):
        return Path(configured_directory).expanduser()
    return platformdirs.user_cache_path("hdsbench")


def download(file: RemoteFile, target: Path) -> None:
    """Atomically create or replace `target` with `file`. Raises OSError or ValueError."""
    import pooch  # Imported lazily, since it imports requests, which is slow.

    pooch.get_logger().setLevel("WARNING")
    timeout = (CONNECT_TIMEOUT_SECONDS, READ_TIMEOUT_SECONDS)
    downloader = pooch.HTTPDownloader(progressbar=True, chunk_size=2**16, timeout=timeout)

    def download_once(url: str, output_path: str, fetcher: object) -> None:
        print(f"Downloading {url}", file=sys.stderr)
        downloader(url, output_path, fetcher)
        if not file.sha256:
            _validate_format(Path(output_path), target)

    target.parent.mkdir(parents=True, exist_ok=True)
    # pooch never replaces an existing file that has no checksum, so it gets an empty directory.
    with tempfile.TemporaryDirectory(dir=target.parent) as staging_directory:
        fetcher = pooch.Pooch(
            staging_directory,
            base_url="",
            registry={target.name: file.sha256},
            urls={target.name: file.url},
            retry_if_failed=RETRY_COUNT,
        )
        Path(fetcher.fetch(target.name, downloader=download_once)).replace(target)


def _validate_format(response_path: Path, target: Path) -> None:
    """Raise ValueError, which pooch retries, if the response contradicts `target`'s suffix."""
    suffix = target.suffix.lower()
    with response_path.open("rb") as response:
        if suffix not in _HTML_SUFFIXES and _HTML_PREFIX.match(response.read(1024)):
            raise ValueError(f"the server sent an HTML page instead of {target.name}")
    if suffix in _ZIP_SUFFIXES and not zipfile.is_zipfile(response_path):
        raise ValueError(f"{target.name} is truncated or is not a zip archive")


def is_intact_archive(path: Path) -> bool:
    """Whether `path` is a zip archive whose members all match their CRCs."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except Exception:  # Each decompressor has its own exception type.
        return False
