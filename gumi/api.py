"""The operator API, through which a program moves the arms and records episodes.

It is JSON over HTTP. It listens on the loopback address, so only this computer can reach it.
"""

import os
import secrets
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from functools import partial

from pydantic import ValidationError

from showharness.data.journal import StorageError
from showharness.deploy.serving.http import (
    LOOPBACK,
    MIN_TOKEN_LENGTH,
    JsonResponse,
    error_response,
    serve_json,
)
from showharness.deploy.serving.wire import TOKEN_VARIABLE
from showharness.errors import ShowHarnessError, one_line
from showharness.gumi.api_requests import POST_ROUTES, StepRequest, UndoRequest, observation_json
from showharness.gumi.keys import KeyMap
from showharness.gumi.page.server import PageServer
from showharness.gumi.rig_thread import RigThread

MAX_BODY_BYTES = 16_384
OPERATOR_TOKEN_VARIABLE = "SHOWHARNESS_OPERATOR_TOKEN"


def operator_token() -> str:
    """Return the API's token: the one in the environment, or else a random one.

    This token can move the arm, so it must differ from the token that is sent to a policy server.
    """
    token = os.environ.get(OPERATOR_TOKEN_VARIABLE, "").strip() or secrets.token_urlsafe(24)
    if len(token) < MIN_TOKEN_LENGTH or token == os.environ.get(TOKEN_VARIABLE, "").strip():
        raise ShowHarnessError(
            f"{OPERATOR_TOKEN_VARIABLE} must have at least {MIN_TOKEN_LENGTH} characters, and "
            f"differ from {TOKEN_VARIABLE}. Set another, or unset it to get a random one."
        )
    return token


@contextmanager
def serve_api(rig_thread: RigThread, keys: KeyMap, port: int, token: str) -> Iterator[str]:
    """Serve the API and the page during the `with` block, and yield their address."""
    routes = partial(_handle_request, rig_thread)
    pages = PageServer(rig_thread, keys, token).handlers()
    server = serve_json(routes, LOOPBACK, port, token, MAX_BODY_BYTES, pages)
    # In this order, a real arm stops first and does not move while the server shuts down.
    with server as address, rig_thread.stopping_at_exit():
        yield address


def _handle_request(rig_thread: RigThread, method: str, path: str, body: bytes) -> JsonResponse:
    """Run one request on the rig's thread, and return the HTTP status and the JSON reply."""
    if (method, path) == ("GET", "/observation"):
        return 200, observation_json(rig_thread.status)
    if method != "POST" or path not in POST_ROUTES:
        return error_response(404, f"Use GET /observation, or POST {', '.join(POST_ROUTES)}.")
    try:
        request = POST_ROUTES[path].model_validate_json(body or b"{}")
    except ValidationError as invalid_body:
        return error_response(400, one_line(invalid_body))

    future = rig_thread.submit(request.apply, moves=isinstance(request, StepRequest | UndoRequest))
    # If the rig's thread has ended, the future never finishes, so check that thread every 0.2 s.
    while not wait([future], timeout=0.2).done:
        if rig_thread.stopped.is_set() and not future.done():
            return error_response(503, "The recorder has stopped.")
    failure = future.exception()
    if failure:
        # 507 is HTTP's "Insufficient Storage", and 409 is "Conflict".
        return error_response(507 if isinstance(failure, StorageError) else 409, str(failure))
    return 200, future.result() | observation_json(rig_thread.status)
