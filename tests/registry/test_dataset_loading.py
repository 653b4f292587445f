"""Dataset downloads, tested against a loopback HTTP server."""

import hashlib
import io
import os
import socket
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest

from hdsbench import Counts, DataError, Dataset, NodeData, RemoteFile
from hdsbench.data import download
from hdsbench.registry.dataset_loading import load_dataset

EDGES = b"0 1\n1 2\n2 3\n"
TRANSFER_FAULTS = ["missing", "unavailable", "disconnects", "web page", "truncated", "stalls"]
HTML_PAGE = b"\n<!DOCTYPE html>\n<html>Sign in</html>"


class FaultInjectingHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.request_count += 1
        fault = self.server.next_faults.pop(0) if self.server.next_faults else self.server.fault
        if fault == "disconnects":
            return
        body = {"web page": HTML_PAGE, "other data": b"0 1\n"}.get(fault, self.server.body)
        self.send_response({"missing": 404, "unavailable": 503}.get(fault, 200))
        if fault != "truncated without length":
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:4])
        time.sleep({"stalls": 0.6, "slow": 0.1}.get(fault, 0))
        if fault not in ("truncated", "truncated without length", "stalls"):
            self.wfile.write(body[4:])

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), FaultInjectingHandler) as server:
        server.fault, server.request_count = None, 0
        server.body, server.next_faults = EDGES, []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HDSBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "READ_TIMEOUT_SECONDS", 0.4)
    return tmp_path / "cache"


@pytest.fixture(autouse=True)
def retry_delays(monkeypatch):
    """Records pooch's delays between attempts instead of sleeping."""
    delays = []
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=delays.append))
    return delays


def read_edge_list(path):
    return NodeData(np.eye(4), np.loadtxt(path, int, ndmin=2).T, [0, 0, 1, 1])


def create_served_dataset(port, pinned=True):
    checksum = hashlib.sha256(EDGES).hexdigest() if pinned else None
    file = RemoteFile(f"http://127.0.0.1:{port}/edges.txt", "line/raw/edges.txt", checksum)
    return Dataset("line", read_edge_list, files=[file], counts=Counts(4, 3, 4, 2))


@pytest.fixture(params=["checksum", "counts"])
def dataset(request, server):
    return create_served_dataset(server.server_port, pinned=request.param == "checksum")


def create_archive(edges):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("edges.txt", edges)
    return buffer.getvalue()


def read_archive(path):
    with zipfile.ZipFile(path) as archive:
        return read_edge_list(io.BytesIO(archive.read("edges.txt")))


@pytest.fixture
def archived_dataset(server):
    server.body = create_archive(EDGES)
    file = RemoteFile(f"http://127.0.0.1:{server.server_port}/line.zip", "line/line.zip")
    return Dataset("line", read_archive, files=[file], counts=Counts(4, 3, 4, 2))


def raise_parse_error(*paths):
    raise KeyError("no column 'source'")


def list_stored_files(directory):
    return [path.name for path in directory.rglob("*") if path.is_file() and path.suffix != ".lock"]


def test_a_file_is_downloaded_once_with_a_progress_bar(dataset, server, cache_directory, capsys):
    assert [load_dataset(dataset, None).data.counts.edges for _ in range(2)] == [3, 3]
    assert server.request_count == 1
    assert list_stored_files(cache_directory) == ["edges.txt"]
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("fault", TRANSFER_FAULTS)
def test_failed_download_caches_nothing_and_can_be_retried(dataset, server, cache_directory, fault):
    server.fault = fault
    with pytest.raises(DataError) as error:
        load_dataset(dataset, None)
    assert dataset.files[0].url in str(error.value)
    assert str(cache_directory / "line" / "raw") in str(error.value)
    assert server.request_count == 3
    assert list_stored_files(cache_directory) == []
    server.fault = None
    assert load_dataset(dataset, None).data.counts.edges == 3


@pytest.mark.parametrize("fault", TRANSFER_FAULTS)
def test_a_transient_fault_is_retried(dataset, server, fault):
    server.next_faults = [fault]
    assert load_dataset(dataset, None).data.counts.edges == 3
    assert server.request_count == 2


@pytest.mark.parametrize("fault", ["other data", "truncated without length"])
def test_wrong_content_raises_and_is_replaced_by_the_next_run(
    dataset, server, cache_directory, fault
):
    server.fault = fault
    with pytest.raises(
        DataError, match=f"in {cache_directory}/line/raw:\n  {dataset.files[0].url}"
    ):
        load_dataset(dataset, None)
    # Without a checksum, wrong content cannot be distinguished from a fault of the parser.
    assert list_stored_files(cache_directory) == ([] if dataset.files[0].sha256 else ["edges.txt"])
    server.fault = None
    assert load_dataset(dataset, None).data.counts.edges == 3


def test_a_truncated_archive_is_not_cached(archived_dataset, server, cache_directory):
    server.fault = "truncated without length"
    with pytest.raises(DataError, match=r"download failed.*line\.zip is truncated"):
        load_dataset(archived_dataset, None)
    assert server.request_count == 3
    assert list_stored_files(cache_directory) == []


def test_a_file_named_html_may_be_an_html_page(server, tmp_path):
    server.body, target = HTML_PAGE, tmp_path / "table.html"
    download.download(RemoteFile(f"http://127.0.0.1:{server.server_port}/", target.name), target)
    assert target.read_bytes() == HTML_PAGE


def test_parse_error_keeps_the_cached_file(dataset, server, cache_directory):
    with pytest.raises(
        DataError, match=f"Could not read the files in {cache_directory}.*KeyError"
    ) as error:
        load_dataset(replace(dataset, load=raise_parse_error), None)
    assert "download failed" not in str(error.value)
    assert load_dataset(dataset, None).data.counts.edges == 3
    assert server.request_count == 1


def test_parse_errors_never_download_an_intact_archive_again(archived_dataset, server):
    for _ in range(2):
        with pytest.raises(DataError, match="no column 'source'"):
            load_dataset(replace(archived_dataset, load=raise_parse_error), None)
    assert load_dataset(archived_dataset, None).data.counts.edges == 3
    assert server.request_count == 1


def test_a_failed_replacement_keeps_the_file_and_reports_the_parse_error(server, cache_directory):
    dataset = create_served_dataset(server.server_port, pinned=False)
    load_dataset(dataset, None)
    server.fault = "unavailable"
    with pytest.raises(DataError, match=r"no column 'source'.*\n.*download failed.*503"):
        load_dataset(replace(dataset, load=raise_parse_error), None)
    assert (cache_directory / "line/raw/edges.txt").read_bytes() == EDGES


@pytest.mark.parametrize(
    "content",
    [
        create_archive(EDGES)[:-30],
        create_archive(EDGES).replace(b"2 3", b"0 3"),
        create_archive(b"0 1\n"),
        HTML_PAGE,
    ],
    ids=["truncated", "wrong CRC", "wrong counts", "HTML page"],
)
def test_corrupt_cached_archive_is_replaced(archived_dataset, server, cache_directory, content):
    load_dataset(archived_dataset, None)
    (cache_directory / "line/line.zip").write_bytes(content)
    assert load_dataset(archived_dataset, None).data.counts.edges == 3
    assert server.request_count == 2


def test_next_run_resumes_at_the_failed_file(dataset, server, cache_directory):
    files = [replace(dataset.files[0], path=f"line/raw/{index}.txt") for index in range(3)]
    dataset = replace(dataset, load=lambda *paths: read_edge_list(paths[-1]), files=files)
    server.next_faults, server.fault = [None], "unavailable"
    with pytest.raises(DataError, match=r":\n.* as 1\.txt\n.* as 2\.txt$"):
        load_dataset(dataset, None)
    assert server.request_count == 1 + 3
    assert list_stored_files(cache_directory) == ["0.txt"]
    server.fault, server.request_count = None, 0
    assert load_dataset(dataset, None).data.counts.edges == 3
    assert server.request_count == 2


def test_connection_error_names_the_url_and_the_manual_download_directory(tmp_path, retry_delays):
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        dataset, raw_directory = (
            create_served_dataset(closed_socket.getsockname()[1]),
            tmp_path / "data" / "line" / "raw",
        )
        (tmp_path / "data").mkdir()
        with pytest.raises(DataError, match=f"in {raw_directory}:\n  {dataset.files[0].url}"):
            load_dataset(dataset, tmp_path / "data")
        assert sum(retry_delays) <= 3
        raw_directory.mkdir(parents=True)
        (raw_directory / "edges.txt").write_bytes(EDGES)
        assert load_dataset(dataset, tmp_path / "data").data.counts.edges == 3
    assert list_stored_files(tmp_path) == ["edges.txt"]


def test_concurrent_loads_download_once(dataset, server):
    server.fault = "slow"
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(load_dataset, [dataset] * 3, [None] * 3))
    assert server.request_count == 1
    assert len({loaded.data.fingerprint for loaded in results}) == 1


def test_truncated_cached_file_is_downloaded_again(dataset, server, cache_directory):
    load_dataset(dataset, None)
    (cache_directory / "line/raw/edges.txt").write_bytes(EDGES[:8])
    assert load_dataset(dataset, None).data.counts.edges == 3
    assert server.request_count == 2


def test_complete_cache_is_not_modified(dataset, cache_directory):
    load_dataset(dataset, None)
    (cache_directory / "download.lock").unlink(missing_ok=True)
    os.utime(cache_directory, (0, 0))
    assert load_dataset(dataset, None).data.counts.edges == 3
    assert cache_directory.stat().st_mtime == 0


def test_modified_local_file_fails_its_checksum_or_counts(server, tmp_path):
    path = tmp_path / "line/raw/edges.txt"
    path.parent.mkdir(parents=True)
    path.write_bytes(EDGES[:8])
    assert load_dataset(create_served_dataset(server.server_port), tmp_path).altered == [path]
    with pytest.raises(DataError, match=r"expected Counts.*edges=3.*found Counts.*edges=2"):
        load_dataset(create_served_dataset(server.server_port, pinned=False), tmp_path)
    assert server.request_count == 0
    assert path.read_bytes() == EDGES[:8]
