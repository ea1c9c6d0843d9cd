"""Who gets a request to a hosted model, and where its secrets may show."""

import base64
import json
import logging
import os
import socket
from contextlib import suppress

import pytest
from stand_ins.hosted import RawReply, reply_in_turn, serve_chat_api

from showharness import ShowHarnessError
from showharness.deploy.hosted.access import may_use_proxy
from showharness.deploy.hosted.chat import HostedChat, HostedQuestion
from showharness.deploy.hosted.client import ServerBusyError, connect
from showharness.deploy.hosted.settings import HostedSettings

QUESTION = HostedQuestion("big", "Which?", {}, {})


@pytest.fixture
def proxy(monkeypatch):
    """Every name leads to loopback, so that nothing can leave this machine."""
    look_up = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *a, **k: look_up("127.0.0.1", *a, **k))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with serve_chat_api() as proxy:
        proxy.answer, proxy.address = (
            reply_in_turn("proxy"),
            f"http://127.0.0.1:{proxy.server_port}",
        )
        yield proxy


@pytest.mark.parametrize(
    ("variable", "host"),
    [("HTTP_PROXY", "127.0.0.1"), ("all_proxy", "localhost"), ("HTTP_PROXY", "gpu.invalid")],
)
def test_a_proxy_never_gets_plain_http(variable, host, server, proxy):
    server.answer = reply_in_turn("server")
    address = f"http://{host}:{server.server_port}/v1"
    os.environ.update(
        {variable: proxy.address, "OPENAI_BASE_URL": address}
    )  # `serve_chat_api` undoes it
    assert (HostedChat().ask(QUESTION, str), proxy.requests) == ("server", [])


@pytest.mark.parametrize(("host", "tunnels"), [("127.0.0.1", 0), ("model.invalid", 1)])
def test_a_proxy_carries_https_to_other_machines_only(host, tunnels, server, proxy):
    place = f"{host}:{server.server_port}"
    os.environ.update(HTTPS_PROXY=proxy.address, OPENAI_BASE_URL=f"https://{place}/v1")
    with pytest.raises(ServerBusyError):  # neither stand-in speaks TLS
        connect("big").complete({"messages": []}, 0.3 + 30 * tunnels)
    assert proxy.requests == [place] * tunnels


def test_every_name_of_this_machine_is_known():
    here = "127.8.0.9", "[::1]", "[::ffff:7f00:1]", "0.0.0.0", "LocalHost.", "a.localhost"
    assert not any(may_use_proxy(f"https://{host}:8/v1") for host in here)
    assert all(may_use_proxy(f"https://{host}.invalid/v1") for host in ("localhost", "127.0.0.1"))


def test_a_proxy_that_cannot_be_used_is_named_without_its_password(proxy):
    address = proxy.address.replace("http://", "gopher://me:hunter2@")
    os.environ.update(HTTPS_PROXY=address, OPENAI_BASE_URL="https://model.invalid/v1")
    with pytest.raises(ShowHarnessError, match="HTTPS_PROXY") as error:
        connect("big")
    assert "hunter2" not in str(error.value)


def test_no_secret_that_a_server_repeats_is_shown(server, monkeypatch, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://ada:p%40ss@127.0.0.1:{server.server_port}/v1")
    monkeypatch.setenv("OPENAI_ORG_ID", "org-of-the-lab")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "proj-of-the-lab")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gate: Token gate-of-the-lab")
    basic = base64.b64encode(b"ada:p@ss").decode()
    echo = f"{basic} is ada:p@ss, p@ss is wrong: org-of-the-lab proj-of-the-lab gate-of-the-lab"
    server.answer = reply_in_turn(echo, RawReply({"error": {"message": echo}}, 401))
    chat = HostedChat(HostedSettings(transcript=tmp_path / "talk.jsonl"))
    with suppress(ShowHarnessError):
        chat.ask(QUESTION, json.loads)
    with pytest.raises(ShowHarnessError, match="is wrong") as error:
        chat.ask(QUESTION, str)
    told = f"{error.value} {(tmp_path / 'talk.jsonl').read_text()} {caplog.text}"
    assert [word for word in (basic, "p@ss", "p%40ss", "of-the-lab") if word in told] == []
    assert server.headers[0]["Authorization"] == f"Basic {basic}"
