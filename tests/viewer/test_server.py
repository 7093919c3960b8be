"""The page answers only itself."""

import socket
from http.client import HTTPConnection

import pytest
import viser
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from recon.viewer.server import serving


@pytest.fixture(scope="module")
def server():
    with serving("caf\udce9", 0) as started:
        yield started


def get(server, **headers):
    connection = HTTPConnection("127.0.0.1", server.get_port())
    connection.request("GET", "/", headers=headers)
    return connection.getresponse()


def first_message(server, host, origin):
    own = socket.create_connection(("127.0.0.1", server.get_port()))
    with connect(f"ws://{host}", sock=own, origin=origin, subprotocols=[f"viser-v{viser.__version__}"]) as link:
        return link.recv()


def test_it_listens_on_loopback_and_shares_nothing(server, monkeypatch):
    monkeypatch.delattr("viser._viser.ViserTunnel")
    assert server.get_host() == "127.0.0.1" and server.request_share_url() is None


def test_the_page_may_reach_only_its_server_and_may_not_be_framed(server):
    response = get(server, Host="localhost:9000")
    policy = response.headers["Content-Security-Policy"]
    assert response.status == 200 and "default-src 'self' ws://localhost:9000 " in policy
    assert "frame-ancestors 'none'" in policy


@pytest.mark.parametrize(
    "headers", [{"Host": "other.test"}, {"Host": "localhost.other.test"}, {"Origin": "http://other.test"}]
)
def test_another_sites_request_is_refused(server, headers):
    assert get(server, **headers).status == 403


def test_its_own_page_gets_the_scene(server):
    assert first_message(server, "localhost:9000", "http://localhost:9000")


@pytest.mark.parametrize(
    ("host", "origin"),
    [
        ("127.0.0.1:8080", "http://other.test"),
        ("127.0.0.1:8080", "http://127.0.0.1:3000"),
        ("127.0.0.1:8080", "null"),
        ("other.test:8080", "http://other.test:8080"),
    ],
)
def test_another_sites_websocket_is_refused(server, host, origin):
    with pytest.raises(InvalidStatus, match="403"):
        first_message(server, host, origin)
