"""Asks a hosted model a question, and retries within limits until the answer is valid.

The functions here import the client only when they run, because importing `openai` is slow.
A dialect is one form of request. Servers differ in which dialects they accept.
"""

import json
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from showharness.deploy.deadline import DEFAULT_TIMEOUT_S, DeadlineError, call_with_deadline
from showharness.deploy.hosted.access import MIN_SECRET_LENGTH, redact_secrets, safe_excerpt
from showharness.deploy.hosted.completion import ReplyCutOffError
from showharness.deploy.hosted.exchange import HostedExchange
from showharness.deploy.hosted.replies import ReplySchema, strip_reply
from showharness.deploy.hosted.retries import RetrySchedule
from showharness.deploy.hosted.settings import EpisodeUsage, HostedSettings
from showharness.deploy.plugins import Halt
from showharness.errors import one_line
from showharness.types import Picture

if TYPE_CHECKING:
    from showharness.deploy.hosted.client import Dialect

T = TypeVar("T")
SchemaT = TypeVar("SchemaT", bound=ReplySchema)

TOKENS_PER_PICTURE = 1000
"""An estimate of a picture's cost, for when the server reports no token count."""
CHARACTERS_PER_TOKEN = 4
"""An estimate for text, for when the server reports no token count."""
MIN_REQUEST_S = 0.001
"""The shortest timeout of a request, in seconds. It keeps the timeout above zero."""


@dataclass(frozen=True)
class HostedQuestion:
    """What to ask a hosted model."""

    model: str
    text: str
    pictures: Mapping[str, Picture]
    """The pictures to show, by camera name."""
    schema: dict[str, Any]
    """The JSON schema that the answer must follow."""
    token_factor: int = 1
    """The reply may have this many times `reply_tokens`."""


@dataclass(frozen=True)
class HostedChat:
    """Asks hosted models on behalf of one episode, and counts what that costs.

    Each question stands alone: the model is not shown earlier ones.
    """

    settings: HostedSettings = field(default_factory=HostedSettings)
    timeout: float = DEFAULT_TIMEOUT_S
    """The seconds that one question may take, with all its retries."""
    check: Callable[[], object] = lambda: None
    """Called regularly while waiting. It raises an exception to end the wait."""
    usage: EpisodeUsage = field(default_factory=EpisodeUsage)
    outages: list[str] = field(default_factory=list)
    """The message of each `Halt` that the server caused, and not the model."""
    exchanges: list[HostedExchange] = field(default_factory=list)
    """The requests so far, without secrets. The chat's owner may clear the list."""
    place: Callable[[], Mapping[str, int]] = dict
    """Returns the episode's seed and step, for the transcript."""

    def ask_structured(
        self,
        model: str,
        text: str,
        pictures: Mapping[str, Picture],
        schema: type[SchemaT],
        check: Callable[[SchemaT], object] = lambda _: None,
    ) -> SchemaT:
        """Ask a question, and return the answer as an instance of the pydantic model `schema`.

        Args:
            check: Called with each answer. It raises `ValueError` to make the model try again.
        """

        def parse(reply: str) -> SchemaT:
            answer = schema.read(reply)
            check(answer)
            return answer

        return self.ask(HostedQuestion(model, text, pictures, schema.model_json_schema()), parse)

    def ask(self, question: HostedQuestion, parse: Callable[[str], T]) -> T:
        """Ask a question until `parse` accepts the reply, and return what `parse` returns.

        Args:
            parse: Raises `ValueError` for a bad reply. The next request shows the model the reason.

        Raises:
            Halt: If the attempts, the time or the episode's tokens run out.
        """
        from showharness.deploy.hosted.client import ServerBusyError, connect

        client = connect(question.model)
        retries = RetrySchedule(self.settings.attempts, self.timeout)
        text = f"{question.text}\nAnswer with JSON alone, and no code fence, by this schema: "
        text += json.dumps(question.schema)
        feedback = ""
        while (delay := retries.next_delay(client.not_before)) is not None:
            if delay:  # Sleep on another thread, so that `check` can end the wait.
                call_with_deadline(self.timeout + 1, partial(time.sleep, delay), self.check)
            attempt = replace(question, text=text + feedback)
            started = time.monotonic()
            try:
                return self._request_in_any_dialect(attempt, parse, retries.deadline)
            except ValueError as error:
                if isinstance(error, ReplyCutOffError):  # the same limit would cut it off again
                    question = replace(question, token_factor=2 * question.token_factor)
                cause = safe_excerpt(one_line(error))
                retries.record_bad_reply(cause, time.monotonic() - started)
                feedback = f"\nYour last reply was refused, as {cause}."
            except ServerBusyError as error:
                retries.record_busy_server(str(error))
                # A reply that comes too late uses tokens too.
                if self.usage.tokens >= self.settings.episode_tokens:
                    cause = f"{error}, and that took the last of episode_tokens"
                    raise self._give_up(question, cause, is_outage=True) from None
        cause, is_outage = retries.explain_failure(client.not_before)
        raise self._give_up(question, cause, is_outage)

    def _give_up(self, question: HostedQuestion, cause: str, is_outage: bool) -> Halt:
        """Return the halt for an unanswered question, and record it if the server caused it."""
        message = f"{question.model} gave no answer: {cause}."
        if is_outage:
            self.outages.append(message)
        elif self.exchanges and (reply := self.exchanges[-1].reply):
            message += f" It said: {safe_excerpt(reply.rpartition('</think>')[2])}"
        return Halt(message)

    def _request_in_any_dialect(
        self, question: HostedQuestion, parse: Callable[[str], T], deadline: float
    ) -> T:
        """Return the parsed reply. Until the server has answered once, try each dialect in turn."""
        from showharness.deploy.hosted.client import DIALECTS, RejectedRequestError, connect

        client = connect(question.model)
        dialects = [client.dialect] if client.dialect else DIALECTS
        rejections = []
        for dialect in dialects:
            try:
                return self._request(question, parse, dialect, deadline)
            except RejectedRequestError as error:
                rejections.append(str(error))
        causes = ", and then ".join(dict.fromkeys(rejections))
        if client.dialect:  # The server has worked before, so only this episode ends.
            raise Halt(f"For {question.model}, {causes}.")
        raise client.configuration_error(causes)

    def _request(
        self,
        question: HostedQuestion,
        parse: Callable[[str], T],
        dialect: "Dialect",
        deadline: float,
    ) -> T:
        """Send one request, record it whatever happens, and return the parsed reply."""
        from showharness.deploy.hosted.client import ServerBusyError, connect

        if self.usage.tokens >= self.settings.episode_tokens:
            raise Halt(f"The episode has used its {self.settings.episode_tokens:,} episode_tokens.")
        started = time.monotonic()
        client = connect(question.model)
        seconds = max(MIN_REQUEST_S, min(self.settings.request_seconds, deadline - started))
        # The client's own timeout is a second longer, so that `call_with_deadline` ends first.
        send = partial(client.complete, self._request_body(question, dialect), seconds + 1)
        exchange = HostedExchange(question.model, question.text)
        try:
            completion = call_with_deadline(seconds, send, self.check)
            client.dialect = dialect
            exchange.reply, exchange.reasoning = completion.text, completion.reasoning or None
            exchange.tokens = completion.total_tokens or _estimate_tokens(question, completion.text)
            completion.require_complete()
            # A planner's words go on into prompts, reports and datasets.
            return parse(strip_reply(redact_secrets(completion.text, MIN_SECRET_LENGTH)))
        except DeadlineError:
            exchange.error = "late"
            exchange.tokens = _estimate_tokens(question)
            raise ServerBusyError(f"no reply came within {seconds:.3g} s (see --timeout)") from None
        except Exception as error:
            if exchange.reply is None:
                exchange.error = str(error)
            else:
                exchange.refused = safe_excerpt(one_line(error))
            raise
        finally:
            exchange.seconds = round(time.monotonic() - started, 3)
            self._record(exchange)

    def _request_body(self, question: HostedQuestion, dialect: "Dialect") -> dict[str, Any]:
        from showharness.deploy.hosted.client import message_content, request_body

        tokens_left = self.settings.episode_tokens - self.usage.tokens
        max_tokens = min(tokens_left, question.token_factor * self.settings.reply_tokens)
        content = message_content(question.text, question.pictures)
        body = request_body(content, question.schema, max_tokens, dialect)
        if self.settings.reasoning_effort:
            body["reasoning_effort"] = self.settings.reasoning_effort
        return body

    def _record(self, exchange: HostedExchange) -> None:
        """Add a request to the episode's totals, and to the transcript if there is one."""
        self.usage.requests += 1
        self.usage.tokens += exchange.tokens
        self.usage.request_seconds = round(self.usage.request_seconds + exchange.seconds, 3)
        for name, value in vars(exchange).items():
            if isinstance(value, str):
                setattr(exchange, name, redact_secrets(value))
        self.exchanges.append(exchange)
        if self.settings.transcript:
            exchange.append_to(self.settings.transcript, self.place())


def require_server(model: str) -> None:
    """Refuse a missing key or a bad address before anything moves. No request is sent."""
    from showharness.deploy.hosted.client import connect

    connect(model)


def _estimate_tokens(question: HostedQuestion, reply: str = "") -> int:
    return (
        len(question.text) // CHARACTERS_PER_TOKEN
        + TOKENS_PER_PICTURE * len(question.pictures)
        + len(reply) // CHARACTERS_PER_TOKEN
    )
