"""Secrets stay where they belong, and only whole requests from this machine are obeyed."""

import socket
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import pytest

from showharness.deploy.serving.http import serve_json
from showharness.deploy.serving.server import serve_policy
from showharness.gumi.api import operator_token

SECRET = "s" * 16


@pytest.fixture
def server():
    """Starts a server that answers everything, and gives its port and the bodies that it got."""
    with ExitStack() as stack:

        def start(token=""):
            bodies = []
            routes = lambda method, path, body: (bodies.append(body), (200, {}))[1]  # noqa: E731
            address = stack.enter_context(serve_json(routes, "127.0.0.1", 0, token, 100))
            return int(address.rpartition(":")[2]), bodies

        yield start


def test_a_request_that_is_cut_off_anywhere_does_nothing(server):
    port, bodies = server(SECRET)
    head = f"POST /save HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {SECRET}\r\n"
    request = head.encode() + b'Content-Length: 18\r\n\r\n{"success": false}'
    for end in range(1, len(request) + 1):
        with socket.create_connection(("127.0.0.1", port)) as link:
            link.sendall(request[:end])
            if end < len(request):
                link.shutdown(socket.SHUT_WR)
            link.recv(1000)
    assert bodies == [b'{"success": false}']


@pytest.mark.slow
@pytest.mark.parametrize(
    ("token", "headers", "status"),
    [
        ("", {"Host": "localhost:9"}, 200),  # the near end of a tunnel
        ("", {"Host": "pages.example"}, 403),
        ("", {"Host": "127.0.0.1.pages.example", "Origin": "http://127.0.0.1.pages.example"}, 403),
        ("", {"Origin": "https://pages.example"}, 403),
        ("", {"Origin": "null"}, 403),
        (SECRET, {"Host": "proxy.example"}, 200),
        (SECRET, {"Origin": "https://pages.example"}, 403),
    ],
)
def test_a_web_page_is_not_served(token, headers, status, server):
    port, bodies = server(token)
    with closing(HTTPConnection("127.0.0.1", port)) as link:
        link.request("POST", "/decide", "{}", headers | {"Authorization": f"Bearer {token}"})
        assert (link.getresponse().status, len(bodies)) == (status, status == 200)


def test_each_request_is_logged_without_its_secrets():
    lines = []
    with serve_json(lambda *_: (200, {}), "127.0.0.1", 0, SECRET, 100, log=lines.append) as url:
        for token in (SECRET, SECRET[1:]):
            with closing(HTTPConnection(url.removeprefix("http://"))) as link:
                link.request(
                    "GET", f"/a%1B?key={SECRET}", None, {"Authorization": f"Bearer {token}"}
                )
                link.getresponse()
    assert [line.split("  ")[1:4] for line in lines] == [
        ["127.0.0.1", "GET /a", status] for status in ("200", "401")
    ]
    assert SECRET[1:] not in repr(lines)


def test_the_policys_token_does_not_move_the_arm(refusal, monkeypatch, tmp_path):
    monkeypatch.setenv("SHOWHARNESS_TOKEN", SECRET)
    assert operator_token() not in (SECRET, operator_token())
    for weak in ("x", SECRET):
        monkeypatch.setenv("SHOWHARNESS_OPERATOR_TOKEN", weak)
        record = "record --rig sim-franka --task lift --listen --no-window --port 0 --out"
        assert "at least 16 characters, and differ" in refusal(record, tmp_path)
    monkeypatch.setenv("SHOWHARNESS_OPERATOR_TOKEN", "o" * 16)
    assert operator_token() == "o" * 16


@pytest.mark.slow
@pytest.mark.usefixtures("simulators")
def test_a_password_in_a_url_reaches_no_file_and_no_message(cli, refusal, lift_data, tmp_path):
    from stand_ins.simulators import RisingPolicy

    closed_loop = "eval --rig blocks --task lift --episodes 1 --processes 1 --json"
    with serve_policy(RisingPolicy(), None) as address:
        policy = "--policy", address.replace("//", "//me:hunter2@") + "/?key=hunter2"
        said = [
            cli(closed_loop, *policy, "--out", tmp_path / "trials"),
            cli("eval --data", lift_data, *policy, "--out", tmp_path / "offline"),
        ]
    said.append(refusal("run --rig blocks --task lift", *policy))
    files = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    assert len(files) > 8
    assert "hunter2" not in repr((said, files))
