"""The policy server behind `showharness serve`."""

import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from pydantic import ValidationError

from showharness.deploy.decisions import get_decisions
from showharness.deploy.serving.http import (
    LOOPBACK,
    MIN_TOKEN_LENGTH,
    JsonResponse,
    error_response,
    serve_json,
)
from showharness.deploy.serving.wire import (
    MAX_BODY_BYTES,
    MAX_VALUES,
    TOKEN_VARIABLE,
    DecideReply,
    DecideRequest,
    DecisionMessage,
    FullObservation,
    PromptObservation,
)
from showharness.errors import ShowHarnessError, one_line
from showharness.types import Observation, Policy
from showharness.vlm.manifest import Manifest


def require_token(host: str, token: str) -> None:
    """Require a long enough token if other machines can reach the address `host`."""
    if host not in (LOOPBACK, "localhost", "::1") and len(token) < MIN_TOKEN_LENGTH:
        raise ShowHarnessError(
            f"Others can reach {host or 'every address'}, so set {TOKEN_VARIABLE} to a secret of "
            f"at least {MIN_TOKEN_LENGTH} characters, here and on the arm's machine. "
            "Or keep the default "
            "--host, and use `ssh -L`."
        )


@contextmanager
def serve_policy(
    policy: Policy,
    manifest: Manifest | None,
    host: str = LOOPBACK,
    port: int = 0,
    token: str = "",
    identity: str = "",
    log: Callable[[str], None] = lambda _: None,
) -> Iterator[str]:
    """Serve a policy until the block ends, and yield the server's URL.

    Args:
        manifest: The manifest of a tuned model, or None for any other policy.
        port: 0 takes any free port.
        token: Unless it is empty, every request must carry it as a bearer token.
        identity: Lets a client notice that the policy has been replaced. By default it comes from
            the manifest. Without a manifest it is random, because the policy's code may differ
            each time that the server starts.
        log: Gets a line for each request.
    """
    if not identity:
        identity = manifest.identity() if manifest else secrets.token_hex(8)
    require_token(host, token)
    # One thread makes every decision in turn, so the policy need not be thread-safe.
    with ThreadPoolExecutor(1) as policy_thread:
        routes = _PolicyRoutes(policy, manifest, identity, policy_thread)
        with serve_json(routes, host, port, token, MAX_BODY_BYTES, log=log) as address:
            yield address


class _PolicyRoutes:
    """Answers `GET /health`, `GET /manifest` and `POST /decide`."""

    def __init__(
        self,
        policy: Policy,
        manifest: Manifest | None,
        identity: str,
        policy_thread: ThreadPoolExecutor,
    ) -> None:
        self._policy = policy
        self._manifest = manifest
        self._identity = identity
        self._policy_thread = policy_thread
        self._request_class = (
            DecideRequest[PromptObservation] if manifest else DecideRequest[FullObservation]
        )

    def __call__(self, method: str, path: str, body: bytes) -> JsonResponse:
        if (method, path) == ("GET", "/health"):
            return 200, {"ok": True, "policy": self._identity}
        if (method, path) == ("GET", "/manifest"):
            manifest = self._manifest.model_dump(mode="json") if self._manifest else None
            return 200, {"policy": self._identity, "manifest": manifest}
        if (method, path) == ("POST", "/decide"):
            return self._answer_decide(body)
        return error_response(404, "Use GET /health, GET /manifest or POST /decide.")

    def _answer_decide(self, body: bytes) -> JsonResponse:
        if sum(map(body.count, (b",", b"[", b"{"))) > MAX_VALUES:
            return error_response(
                413, f"Send at most {MAX_VALUES:,} values, and each picture as one base64 text."
            )
        try:
            request = self._request_class.model_validate_json(body)
            if request.policy != self._identity:
                return error_response(409, "It now serves another policy. Start the run again.")
            batch = [self._to_observation(message) for message in request.observations]
        except (ValidationError, ShowHarnessError) as failure:
            return error_response(400, one_line(failure)[:500])
        future = self._policy_thread.submit(self._decide, batch, time.perf_counter())
        if future.exception():
            return error_response(500, f"The model failed: {future.exception()}")
        return 200, future.result().model_dump(mode="json")

    def _to_observation(self, message: PromptObservation | FullObservation) -> Observation:
        if isinstance(message, FullObservation):
            return message.to_observation()
        assert self._manifest
        return self._manifest.match_training(message.to_observation(self._manifest))

    def _decide(self, batch: Sequence[Observation], arrived: float) -> DecideReply:
        started = time.perf_counter()
        decisions = get_decisions(self._policy, batch)
        timing = {
            "waiting_ms": round(1000 * (started - arrived), 3),
            "deciding_ms": round(1000 * (time.perf_counter() - started), 3),
        }
        messages = [
            DecisionMessage.model_validate(decision, from_attributes=True) for decision in decisions
        ]
        return DecideReply(decisions=messages, timing=timing)
