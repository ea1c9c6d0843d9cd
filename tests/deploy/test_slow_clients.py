"""Clients that are slow, or that send what is costly to parse, on loopback."""

import json
import socket
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from stand_ins.scripted_policy import confident_policy
from tiny_models import FIXTURES

from showharness.deploy.serving import http
from showharness.deploy.serving.server import serve_policy
from showharness.vlm.manifest import Manifest

SLOW_STARTS = (b"GET /health HTTP/1.1\r\nX: ", b"POST / HTTP/1.1\r\nContent-Length: 9000\r\n\r\n")


def ask(url, body=None, token=""):
    request = Request(url, body, {"Authorization": f"Bearer {token}"})
    try:
        with build_opener(ProxyHandler({})).open(request, timeout=60) as reply:
            return reply.status, reply.read()
    except HTTPError as error:
        return error.code, error.read()


def serve(routes=lambda *_: (200, {}), token=""):
    return http.serve_json(routes, http.LOOPBACK, 0, token, 16_384)


@contextmanager
def slow_clients(url, start, count):
    """Yield connections that send `start`, and then one byte at a time without end."""

    def drip():
        while not done.wait(0.1):
            for client in clients:
                with suppress(OSError):
                    client.send(b"x")

    with ExitStack() as stack:
        address = (http.LOOPBACK, urlsplit(url).port)
        clients = [stack.enter_context(socket.create_connection(address, 60)) for _ in range(count)]
        for client in clients:
            with suppress(OSError):
                client.send(start.replace(b"\r\n", b"\r\nHost: localhost\r\n", 1))
        done, thread = threading.Event(), threading.Thread(target=drip)
        thread.start()
        stack.callback(thread.join)
        stack.callback(done.set)
        yield clients


@pytest.mark.parametrize("start", SLOW_STARTS, ids=["headers", "body"])
@pytest.mark.parametrize("token", ["", "secret"])
def test_slow_clients_hold_up_neither_others_nor_the_end(start, token):
    with ThreadPoolExecutor() as pool, ExitStack() as server:
        url = server.enter_context(serve(token=token))
        with slow_clients(url, start, 40):
            assert ask(url, token=token)[0] == 200
            pool.submit(server.close).result(timeout=30)


@pytest.mark.parametrize("start", SLOW_STARTS, ids=["headers", "body"])
def test_a_slow_client_is_dropped(start, monkeypatch):
    monkeypatch.setattr(http, "HEADER_TIMEOUT_S", 0.3)
    monkeypatch.setattr(http, "BODY_TIMEOUT_S", 0.3)
    with serve() as url, slow_clients(url, start, 1) as (client,), suppress(ConnectionResetError):
        assert client.recv(12) in (b"", b"HTTP/1.1 408")


def test_a_request_that_is_under_way_is_answered_before_the_end():
    def routes(*_):
        arrived.set()
        threading.Event().wait(3 * http.SHUTDOWN_GRACE_S)
        return 200, {}

    arrived = threading.Event()
    with ThreadPoolExecutor() as pool:
        with serve(routes) as url:
            reply = pool.submit(ask, url)
            arrived.wait()
        assert reply.result()[0] == 200


@pytest.mark.parametrize(("count", "status"), [(200_000, 400), (1_200_000, 413)])
def test_pictures_as_lists_of_numbers_get_a_short_error(count, status):
    manifest = Manifest.model_validate_json((FIXTURES / "manifest-v1.json").read_text())
    body = json.dumps({"policy": "", "observations": [{"pictures": [7] * count}]}).encode()
    with serve_policy(confident_policy("MV_UP"), manifest) as url:
        tracemalloc.start()
        try:
            code, reply = ask(f"{url}/decide", body)
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert peak < 50e6
    assert (code, b"picture" in reply) == (status, True)
