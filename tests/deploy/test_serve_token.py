"""The token, as a stranger meets it: over plain HTTP, and not through our own client."""

import os
from contextlib import closing
from http.client import HTTPConnection

import pytest
from stand_ins.scripted_policy import ScriptedPolicy

from showharness import ShowHarnessError
from showharness.deploy.serving.server import serve_policy

TOKEN = "a-secret-of-24-letters-x"
ROUTES = [("GET", "/health"), ("GET", "/manifest"), ("POST", "/decide")]


def statuses(address, token):
    """Of each route. A request for a decision that is let in is refused as empty, with 400."""
    headers = {"Content-Type": "application/json"}
    headers |= {} if token is None else {"Authorization": f"Bearer {token}"}
    found = []
    for method, route in ROUTES:
        with closing(HTTPConnection(address.removeprefix("http://"), timeout=60)) as connection:
            connection.request(method, route, headers=headers)
            found.append(connection.getresponse().status)
    return found


def assert_guarded(address):
    for wrong in (None, "", TOKEN[:-1], TOKEN + "x"):
        assert statuses(address, wrong) == [401, 401, 401]
    assert statuses(address, TOKEN) == [200, 200, 400]


def test_the_serve_command_answers_only_to_the_token_in_its_environment(launch, simulators):
    command = "serve --policy python:stand_ins.simulators:RisingPolicy --port 0"
    server = launch(os.environ | {"SHOWHARNESS_TOKEN": TOKEN}, *command.split()).process
    assert_guarded((server.stdout.readline() or pytest.fail(server.stderr.read())).split()[-1])


def test_a_server_started_from_python_answers_only_to_its_token():
    with serve_policy(ScriptedPolicy("STILL"), None, token=TOKEN) as address:
        assert_guarded(address)


@pytest.mark.parametrize("token", ["", "fifteen-letters"])
def test_another_address_than_the_default_needs_a_long_token(token):
    """This one counts as another, though it too is on loopback."""
    refused = pytest.raises(ShowHarnessError, match="at least 16 characters")
    with refused, serve_policy(ScriptedPolicy("STILL"), None, "127.0.0.2", token=token):
        pass
