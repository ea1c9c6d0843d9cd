"""A question to a hosted model, asked until its answer is sound, within the limits."""

import json
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from showharness.deploy.deadline import TIMEOUT_S, LateError, within
from showharness.deploy.hosted.patience import Patience
from showharness.deploy.hosted.replies import Form, said
from showharness.deploy.hosted.settings import Account, Hosting
from showharness.deploy.plugins import Halt
from showharness.errors import reason
from showharness.types import Picture

T = TypeVar("T")
F = TypeVar("F", bound=Form)
PICTURE_TOKENS, TOKEN_LETTERS = 1000, 4
"""To estimate by, where a server does not count."""


@dataclass(frozen=True)
class Question:
    model: str
    text: str
    pictures: Mapping[str, Picture]
    schema: dict[str, Any]


@dataclass(frozen=True)
class Chat:
    """One episode's. `timeout` is for a question with all its attempts, and `check` may raise."""

    settings: Hosting = field(default_factory=Hosting)
    timeout: float = TIMEOUT_S
    check: Callable[[], object] = lambda: None
    account: Account = field(default_factory=Account)
    outages: list[str] = field(default_factory=list)
    """The halts for which the server is to blame, and not the model."""

    def fill(
        self,
        model: str,
        text: str,
        pictures: Mapping[str, Picture],
        form: type[F],
        check: Callable[[F], object] = id,
    ) -> F:
        """`check` raises `ValueError` to have the model try again."""

        def read(reply: str) -> F:
            check(answer := form.read(reply))
            return answer

        return self.ask(Question(model, text, pictures, form.model_json_schema()), read)

    def ask(self, question: Question, read: Callable[[str], T]) -> T:
        from showharness.deploy.hosted.server import BusyError, connect, shown

        server, patience = connect(question.model), Patience(self.settings.attempts, self.timeout)
        text = f"{question.text}\nAnswer with JSON alone, and no code fence, by this schema: "
        text += json.dumps(question.schema)
        complaint = ""
        while (wait := patience.wait(server.not_before)) is not None:
            if wait:
                within(self.timeout + 1, partial(time.sleep, wait), self.check)
            asked, started = replace(question, text=text + complaint), time.monotonic()
            try:
                return read(said(self._fitted(asked, patience.deadline)))
            except ValueError as error:
                patience.refused(cause := shown(reason(error)), time.monotonic() - started)
                complaint = f"\nYour last reply was refused, as {cause}."
            except BusyError as error:
                patience.busy(str(error))
                if self.account.tokens >= self.settings.episode_tokens:  # a late reply costs too
                    why, outage = f"{error}, and that took the last of episode_tokens", True
                    break
        else:
            why, outage = patience.verdict(server.not_before)
        halt = f"{question.model} gave no answer: {why}."
        if outage:
            self.outages.append(halt)
        raise Halt(halt)

    def _fitted(self, question: Question, deadline: float) -> str:
        """Until a server has answered once, a request that it rejects is put in other ways."""
        from showharness.deploy.hosted.server import DIALECTS, MisfitError, connect

        server, complaints = connect(question.model), []
        for dialect in [server.dialect] if server.dialect else DIALECTS:
            try:
                return self._request(question, dialect, deadline)
            except MisfitError as error:
                complaints.append(str(error))
        if server.dialect:
            raise Halt(f"For {question.model}, {complaints[0]}.")
        raise server.refusal(complaints[0])

    def _request(self, question: Question, dialect: tuple[bool, str], deadline: float) -> str:
        from showharness.deploy.hosted.server import BusyError, body, connect, parts

        if (left := self.settings.episode_tokens - self.account.tokens) <= 0:
            raise Halt(f"The episode has used its {self.settings.episode_tokens:,} episode_tokens.")
        started, server, text = time.monotonic(), connect(question.model), question.text
        seconds = max(0.001, min(self.settings.request_seconds, deadline - started))
        tokens = min(left, self.settings.reply_tokens)
        fields = body(parts(text, question.pictures), question.schema, tokens, dialect)
        if effort := self.settings.reasoning_effort:
            fields["reasoning_effort"] = effort
        entry: dict[str, Any] = {"model": question.model, "request": text, "tokens": 0}
        guess = len(text) // TOKEN_LETTERS + PICTURE_TOKENS * len(question.pictures)
        try:
            got = within(seconds, partial(server.complete, fields, seconds + 1), self.check)
            server.dialect, counted = dialect, got.usage and got.usage.total_tokens
            entry |= {
                "reply": got.text,
                "tokens": counted or guess + len(got.text) // TOKEN_LETTERS,
            }
            got.require_complete()
            return got.text
        except LateError:
            entry |= {"error": "late", "tokens": guess}
            raise BusyError(f"no reply came within {seconds:.3g} s (see --timeout)") from None
        except Exception as error:
            entry["error"] = str(error)
            raise
        finally:
            self._enter(entry | {"seconds": round(time.monotonic() - started, 3)})

    def _enter(self, entry: dict[str, Any]) -> None:
        from showharness.deploy.hosted.server import without_key

        self.account.requests += 1
        self.account.tokens += entry["tokens"]
        self.account.request_seconds = round(self.account.request_seconds + entry["seconds"], 3)
        if path := self.settings.transcript:
            clean = {k: without_key(v) if isinstance(v, str) else v for k, v in entry.items()}
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("a", encoding="utf-8") as file:
                file.write(json.dumps({"version": 1, "time": time.time(), **clean}) + "\n")


def require_server(model: str) -> None:
    """Refuse a missing key or a bad address before anything moves. Nothing is sent."""
    from showharness.deploy.hosted.server import connect

    connect(model)
