"""viser's server, kept to this machine and to its own page."""

import io
import os
import re
import sys
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from http import HTTPStatus
from typing import Any

import viser
from viser._messages import RunJavascriptMessage
from websockets.asyncio import server as websocket_server
from websockets.http11 import Request, Response

from recon.viewer.page import printable

FIRST_PORT = 8080

# With any port, which a tunnel may change. A name that another site points at this machine does not match.
_OWN_HOST = re.compile(r"(localhost|127\.0\.0\.1)(:[0-9]{1,5})?")
# viser's page runs any script that its server sends, and its address can name another server. This forbids that.
_POLICY = "default-src 'self' ws://{host} data: blob: 'unsafe-inline' 'unsafe-eval'; frame-ancestors 'none'"
# A browser captures every touch, which viser takes for the drag of a handle, and so it would report no tap. A second
# finger makes a pinch, and a blur is what cancels viser's click.
_TAPS = """
document.addEventListener("pointerdown", event => {
    if (event.pointerType !== "touch" || event.target.tagName !== "CANVAS") return;
    if (event.isPrimary) event.target.releasePointerCapture(event.pointerId);
    else window.dispatchEvent(new Event("blur"));
}, true);
"""
# On a phone, viser's panel lies over the middle of the scene, where the object is. This gives each half of the screen.
_HALVES = """
document.head.appendChild(document.createElement("style")).textContent = `@media (max-width: 36em) {
    #root { height: 50% !important }
    [style*="max-height: 60%"] { max-height: 50% !important }
    [style*="width: 20em"] { width: 100vw !important }
}`;
"""


class _Server(viser.ViserServer):
    def run_script(self, source: str) -> None:
        self._websock_server.queue_message(RunJavascriptMessage(source))

    def request_share_url(self, verbose: bool = True) -> None:
        """viser would open a tunnel to a public address."""


@contextmanager
def serving(title: str, port: int | None = None) -> Iterator[viser.ViserServer]:
    """An empty page, on the first free port from `port`."""
    # viser prints a banner when it starts and when it stops.
    with _guarding() as guarded, redirect_stdout(io.StringIO()):
        server = _Server("127.0.0.1", FIRST_PORT if port is None else port, printable(title), verbose=False)
    try:
        if not guarded:
            raise RuntimeError(f"viser {viser.__version__} cannot be kept from other sites. Install viser 1.1.")
        server.gui.configure_theme(show_logo=False, show_share_button=False)
        server.gui.main_panel.dock_right()
        server.gui.main_panel.set_width(340)
        server.scene.configure_default_lights(cast_shadow=False)
        server.run_script(_TAPS + _HALVES)
        _announce(f"http://127.0.0.1:{server.get_port()}")
        yield server
    finally:
        with redirect_stdout(io.StringIO()):
            server.stop()


def _announce(address: str) -> None:
    print(f"Page    {address} (Ctrl-C closes it)", flush=True)
    # Without a desktop, a browser would take over the terminal.
    has_desktop = sys.platform in ("win32", "darwin") or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if has_desktop and sys.stdout.isatty():
        webbrowser.open(address)


@contextmanager
def _guarding() -> Iterator[list[bool]]:
    """viser has no hook for requests, so while it starts, the function that it listens with is one that adds ours."""
    serve, guarded = websocket_server.serve, []

    def guarded_serve(*arguments: Any, process_request: Any, **options: Any) -> Any:
        def screened(connection: websocket_server.ServerConnection, request: Request) -> Response | None:
            if not _is_from_own_page(request):
                return connection.respond(HTTPStatus.FORBIDDEN, "This page answers only itself, at 127.0.0.1.\n")
            if (response := process_request(connection, request)) is not None:
                response.headers["Content-Security-Policy"] = _POLICY.format(host=request.headers["Host"])
            return response

        guarded.append(True)
        return serve(*arguments, process_request=screened, **options)

    websocket_server.serve = guarded_serve  # type: ignore[assignment, misc]
    try:
        yield guarded
    finally:
        websocket_server.serve = serve  # type: ignore[misc]


def _is_from_own_page(request: Request) -> bool:
    """A browser names the origin of every page that opens a websocket."""
    hosts, origins = request.headers.get_all("Host"), request.headers.get_all("Origin")
    return len(hosts) == 1 and bool(_OWN_HOST.fullmatch(hosts[0])) and origins in ([], [f"http://{hosts[0]}"])
