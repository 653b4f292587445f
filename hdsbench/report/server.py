"""Opening a leaderboard's page in a browser, or serving it on the loopback interface."""

import os
import sys
import webbrowser
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from hdsbench import defaults
from hdsbench.errors import UsageError

LOOPBACK = "127.0.0.1"


def open_in_browser(page_path: Path) -> bool:
    # Without a display, Linux would start a text browser.
    has_browser = sys.platform != "linux" or any(
        os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
    )
    return has_browser and webbrowser.open(page_path.resolve().as_uri())


def create_server(page_path: Path, port: int) -> ThreadingHTTPServer:
    """Return a server for `page_path` only. The file is read again on each request."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            # Reject other host names to prevent DNS rebinding.
            if self.headers.get("Host", "").partition(":")[0] not in (LOOPBACK, "localhost"):
                return self.send_error(HTTPStatus.FORBIDDEN)
            url_path = self.path.partition("?")[0]
            if url_path not in ("/", f"/{defaults.PAGE}") or not page_path.exists():
                return self.send_error(HTTPStatus.NOT_FOUND)
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.end_headers()
            self.wfile.write(page_path.read_bytes())
            return None

        def log_message(self, *_: object) -> None:
            """Disable request logging, so that the terminal shows only the URL."""

    try:
        return ThreadingHTTPServer((LOOPBACK, port), Handler)
    except OSError as error:
        message = f"--port {port}: {error.strerror}. Use --port 0 to select a free port."
        raise UsageError(message) from None
