"""`showharness serve`."""

import secrets
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
from pydantic import ValidationError

from showharness.deploy.decisions import decide
from showharness.deploy.serving.http import (
    LOOPBACK,
    SHORTEST_TOKEN,
    TOKEN,
    Answer,
    error,
    listening,
)
from showharness.deploy.serving.wire import (
    MAX_BYTES,
    Choice,
    Reply,
    Request,
    Seen,
    WholeObservation,
)
from showharness.errors import ShowHarnessError, reason
from showharness.types import ArmState, Observation, Policy
from showharness.vlm.manifest import Manifest


def require_token(host: str, token: str) -> None:
    if host not in (LOOPBACK, "localhost", "::1") and len(token) < SHORTEST_TOKEN:
        raise ShowHarnessError(
            f"Others can reach {host or 'every address'}, so set {TOKEN} to a secret of at least "
            f"{SHORTEST_TOKEN} characters, here and at the arm. Or keep the default --host, and "
            "use `ssh -L`."
        )


@contextmanager
def serving(
    policy: Policy,
    manifest: Manifest | None,
    host: str = LOOPBACK,
    port: int = 0,
    token: str = "",
    identity: str = "",
) -> Iterator[str]:
    """Give the address, once a tuned model has made a first decision and is warm.

    A policy with no manifest may be other code at each start, so it gets a random `identity`.
    """
    identity = identity or (manifest.identity() if manifest else secrets.token_hex(8))
    require_token(host, token)
    with ThreadPoolExecutor(1) as model:
        routes = _Routes(policy, manifest, identity, model)
        if manifest:
            model.submit(policy.decide, [_blank(manifest)]).result()
        with listening(routes, host, port, token, MAX_BYTES) as address:
            yield address


class _Routes:
    def __init__(
        self, policy: Policy, manifest: Manifest | None, identity: str, model: ThreadPoolExecutor
    ) -> None:
        """The one thread of `model` makes every decision, in turn."""
        self._policy, self._manifest, self._model = policy, manifest, model
        self._identity = identity
        self._request = Request[Seen] if manifest else Request[WholeObservation]

    def __call__(self, method: str, path: str, body: bytes) -> Answer:
        if (method, path) == ("GET", "/health"):
            return 200, {"ok": True, "policy": self._identity}
        if (method, path) == ("GET", "/manifest"):
            return 200, {
                "policy": self._identity,
                "manifest": self._manifest and self._manifest.model_dump(mode="json"),
            }
        if (method, path) != ("POST", "/decide"):
            return error(404, "Use GET /health, GET /manifest or POST /decide.")
        try:
            request = self._request.model_validate_json(body)
            if request.policy != self._identity:
                return error(409, "It now serves another policy. Start the run again.")
            batch = [self._observation(seen) for seen in request.observations]
        except (ValidationError, ShowHarnessError) as failure:
            return error(400, reason(failure)[:500])
        decided = self._model.submit(self._decide, batch, time.perf_counter())
        if failed := decided.exception():
            return error(500, f"The model failed: {failed}")
        return 200, decided.result().model_dump(mode="json")

    def _observation(self, seen: Seen | WholeObservation) -> Observation:
        if isinstance(seen, WholeObservation):
            return seen.observation()
        assert self._manifest
        return self._manifest.as_learnt(seen.observation(self._manifest))

    def _decide(self, batch: Sequence[Observation], arrived: float) -> Reply:
        started, decisions = time.perf_counter(), decide(self._policy, batch)
        seconds = {"waiting_ms": started - arrived, "deciding_ms": time.perf_counter() - started}
        return Reply(
            decisions=[Choice.model_validate(d, from_attributes=True) for d in decisions],
            timing={name: round(1000 * value, 3) for name, value in seconds.items()},
        )


def _blank(manifest: Manifest) -> Observation:
    images = dict.fromkeys(manifest.prompt.cameras, np.zeros((1, 1, 3), np.uint8))
    return Observation("Wait.", "", images, (ArmState((0,) * 7, (), 0, False),) * manifest.arms)
