import json
import random
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from stand_ins.hosted import API_KEY, RawReply, completion_reply, prompt_text, reply_in_turn
from transformers import AutoProcessor

from showharness import ShowHarnessError, Unit
from showharness.data.episodes import read_episodes
from showharness.deploy.hosted import retries
from showharness.deploy.hosted.chat import HostedChat, HostedQuestion
from showharness.deploy.hosted.replies import strip_reply
from showharness.deploy.hosted.retries import BACK_OFF_S
from showharness.deploy.hosted.settings import HostedSettings
from showharness.deploy.plugins import Halt
from showharness.deploy.policies.hosted import SYMBOLS, parse_action
from showharness.sim.tabletop.arm import SimArm

RUN = "run --rig sim-franka --task lift --policy openai:big --json"
UNITS = {unit.value: unit for unit in Unit}
TWO = completion_reply("MV_UP").body["choices"] + completion_reply("MV_DOWN").body["choices"]
BAD = {
    "empty": " \n",
    "null": completion_reply(None),
    "cut off": completion_reply("MV_UP", "length"),
    "unfinished": completion_reply("MV_UP", None),
    "filtered": completion_reply("MV_UP", "content_filter"),
    "refusal": completion_reply("MV_UP", refusal="No."),
    "chatty": "Sure! MV_UP",
    "negated": "not GRASP",
    "lower case": "mv_up",
    "two fences": "```MV_UP```\n```MV_UP```",
    "text before a fence": "Not this: ```MV_UP```",
    "two parts": completion_reply([{"type": "text", "text": "MV_UP "}] * 2),
    "a refusing part": completion_reply([{"type": "text", "text": "MV_UP"}, {"type": "refusal"}]),
    "only a thinking part": completion_reply([{"type": "reasoning", "text": "MV_UP"}]),
    "contradictory": "MV_UP MV_DOWN",
    "twice": '{"action": ["MV_UP"], "action": ["MV_DOWN"]}',
    "more fields": '{"action": ["MV_UP"], "but": "stop"}',
    "open thought": "<think>MV_UP",
    "only thought": "<think>MV_UP</think>",
    "deep": '{"action": ' + "[" * 100_000,
    "a call": completion_reply("MV_UP", function_call={"name": "f"}),
}
NO_REPLY = {
    "two choices": RawReply({"choices": TWO}),
    "no choice": RawReply({"choices": []}),
    "a page": RawReply(b"<html>", headers={"Content-Type": "text/html"}),
    "429": RawReply({"error": {"message": "Slow down"}}, 429),
    "500": RawReply(b"", 500),
}


class InstantClock:
    """Its time passes only in pauses, and they take none."""

    time = staticmethod(time.time)

    def __init__(self):
        self.now, self.pauses = 0, []

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds
        self.pauses.append(seconds)


@pytest.fixture
def clock(monkeypatch):
    clock = InstantClock()
    for module in ("chat", "retries", "client"):
        monkeypatch.setattr(f"showharness.deploy.hosted.{module}.time", clock)
    monkeypatch.setattr(retries, "BACK_OFF_S", BACK_OFF_S)
    monkeypatch.setattr(retries, "random", random.Random(0))
    return clock


@pytest.fixture
def motionless(monkeypatch):
    monkeypatch.setattr(SimArm, "set_target", lambda *_: pytest.fail("the arm moved"))


@pytest.mark.slow
@pytest.mark.parametrize("name", BAD)
def test_a_bad_reply_never_moves_the_arm_and_is_reported(name, server, cli, motionless):
    server.answer = reply_in_turn(BAD[name])
    found = cli(RUN)
    assert (found["steps"], found["end_reason"], found["requests"]) == (0, "halted", 3)
    assert "of 3 attempt(s)" in found["halt"]


@pytest.mark.slow
@pytest.mark.parametrize("name", NO_REPLY)
def test_a_failing_server_never_moves_the_arm_and_is_reported(name, server, cli, motionless, clock):
    server.answer = reply_in_turn(NO_REPLY[name])
    found = cli(RUN)
    assert (found["steps"], found["end_reason"]) == (0, "halted")
    assert "--timeout leaves no time" in found["halt"]


def ask(chat):
    return chat.ask(HostedQuestion("big", "Which?", {}, {}), partial(parse_action, UNITS, 1))


@pytest.mark.parametrize(
    "reply",
    [
        '```json\r\n{"action": ["MV_UP"]}\r\n```',
        "```\nMV_UP\n```\n",
        "GRASP would be early.\n</think>\n\nMV_UP",
        completion_reply(
            [{"type": "thinking", "text": "GRASP"}, {"type": "text", "text": "MV_UP"}]
        ),
        completion_reply("MV_UP", "eos_token"),
        completion_reply("MV_UP", "end_turn"),
    ],
)
def test_one_unit_is_accepted_as_different_servers_send_it(reply, server):
    server.answer = reply_in_turn(reply)
    assert (ask(HostedChat()), len(server.requests)) == ((Unit.MV_UP,), 1)


def test_a_json_answer_may_quote_the_end_of_a_thought():
    assert strip_reply(reply := '{"reason": "It says </think>"}') == reply


def test_a_reply_that_was_cut_off_gets_more_tokens_for_that_question(server):
    cut_off = completion_reply("<think>The cube", "length")
    server.answer = reply_in_turn(cut_off, cut_off, "MV_UP", "MV_UP")
    chat = HostedChat(HostedSettings(reply_tokens=100))
    assert ask(chat) == ask(chat) == (Unit.MV_UP,)
    assert [request["max_completion_tokens"] for request in server.requests] == [100, 200, 400, 100]


def test_each_different_refusal_is_shown(server):
    causes = ["no schema", "no such field", "no schema", "too many pictures"]
    server.answer = reply_in_turn(*(RawReply({"error": {"message": c}}, 400) for c in causes))
    with pytest.raises((Halt, ShowHarnessError)) as raised:
        ask(HostedChat())
    assert [str(raised.value).count(cause) for cause in causes] == [1] * 4


@pytest.mark.parametrize("status", [429, 503])
def test_a_server_that_is_back_just_before_the_deadline_is_heard(status, server, clock):
    server.answer = lambda _: RawReply({}, status) if clock.now < 119 else "MV_UP"
    assert (ask(chat := HostedChat(timeout=120)), chat.outages) == ((Unit.MV_UP,), [])
    assert clock.pauses[0] < 1 < 4 < max(clock.pauses) <= 10
    assert len(server.requests) < 30


def test_a_busy_server_uses_none_of_the_models_attempts(server, clock):
    server.answer = reply_in_turn(
        "Hm.", *[RawReply({}, 429)] * 3, "Hm.", RawReply({}, 500), "MV_UP"
    )
    assert ask(HostedChat()) == (Unit.MV_UP,)


@pytest.mark.parametrize(
    ("replies", "seconds", "outage"),
    [
        ([RawReply({}, 429)], 0, True),
        (["Hm.", RawReply({}, 503)], 0, True),
        ([RawReply({}, 503), "Hm."], 0, False),
        ([RawReply({}, 503), RawReply({}, 503), "Hm."], 11, True),
        (["Hm.", "Hm.", RawReply({}, 503)], 14, False),
    ],
)
def test_the_one_that_used_up_the_question_is_blamed(replies, seconds, outage, server, clock):
    reply = reply_in_turn(*replies)
    server.answer = lambda request: clock.sleep(seconds) or reply(request)
    with pytest.raises(Halt) as halt:
        ask(chat := HostedChat())
    assert chat.outages == [str(halt.value)] * outage


def test_tokens_that_were_spent_on_no_reply_are_an_outage(server):
    server.answer = reply_in_turn(RawReply(completion_reply("MV_UP").body, pause=60))
    with pytest.raises(Halt, match="episode_tokens"):
        ask(chat := HostedChat(HostedSettings(request_seconds=0.01, episode_tokens=1)))
    assert chat.outages


@pytest.mark.slow
def test_a_reply_that_drips_in_is_given_up(server, cli, motionless):
    server.answer = reply_in_turn(RawReply(completion_reply("MV_UP").body, pause=0.2))
    found = cli(RUN, "--timeout", 0.5)
    assert (found["steps"], "no reply came within" in found["halt"]) == (0, True)


def test_a_dead_server_is_reported(server, cli, motionless, clock):
    server.shutdown()
    server.server_close()
    assert "OPENAI_BASE_URL" in cli(RUN)["halt"]


@given(st.lists(st.sampled_from([*UNITS, " ", "\n", ".", "<think>", "</think>", "x"]), max_size=5))
def test_whatever_is_accepted_is_the_unit_alone(pieces):
    with suppress(ValueError):
        (unit,) = parse_action(UNITS, 1, strip_reply(text := "".join(pieces)))
        thought, closed, rest = text.partition("</think>")
        assert (rest if closed else thought).strip() == unit


def test_two_arms_need_a_unit_each_and_finish_together():
    assert parse_action(UNITS, 2, "GRASP\nSTILL") == (Unit.GRASP, Unit.STILL)
    for reply in ("GRASP", "DONE STILL", '{"action": ["MV_UP", "DONE"]}'):
        with pytest.raises(ValueError, match="exactly one"):
            parse_action(UNITS, 2, reply)


def test_a_large_model_teaches_the_small_one(server, cli, lift_data, tmp_path):
    shown = read_episodes(lift_data)[0]
    units = [step.action[0] for step in shown.steps(pictures=False)]
    forms = ("{}", ' {{"action": ["{}"]}}\n', "<think>GRASP?</think>\n{}")
    replies = [forms[i % 3].format(unit) for i, unit in enumerate(units)]
    server.answer = reply_in_turn("Hm.", RawReply({}, 503), *replies)
    found = cli(RUN, "--seed", shown.header.seed, "--out", tmp_path)
    assert (found["success"], found["tokens"]) == (True, 100 * (len(units) + 1))
    (episode,) = read_episodes(tmp_path)
    assert [(s.source, episode.skip_reason(s)) for s in episode.steps()] == [("agent", None)] * len(
        units
    )
    first, second, *_, last = map(prompt_text, server.requests)
    assert all(f"{unit}: {unit.effect}" in first for unit in Unit)
    assert ("refused" in second, "holding something" in last) == (True, True)
    assert f"newest first: {units[-2]}" in last
    schema = server.requests[0]["response_format"]["json_schema"]["schema"]
    assert set(schema["properties"]["action"]["items"]["enum"]) == set(Unit)


def test_a_server_without_structured_output_is_asked_plainly_from_then_on(server, cli):
    def answer(request):
        fussy = request.keys() & {"response_format", "max_completion_tokens"}
        return RawReply({"detail": "Unexpected fields"}, 422) if fussy else "MV_UP"

    server.answer = answer
    assert cli(RUN, "--max-steps", 2)["steps"] == 2
    assert ["max_tokens" in request for request in server.requests[3:]] == [True, True]


@pytest.mark.slow
def test_a_request_that_is_rejected_is_not_repeated(server, cli, refusal):
    rejected = [
        RawReply({"error": {"message": why}}, 400) for why in ("No such model", "No max_tokens")
    ]
    server.answer = reply_in_turn(*rejected)
    message = refusal(RUN)
    assert (message.count("No such model"), message.count("No max_tokens")) == (1, 1)
    assert len(server.requests) == 4
    server.answer = reply_in_turn("MV_UP", *rejected)
    assert cli(RUN)["requests"] == 2


def test_a_redirect_is_not_followed(server, refusal):
    server.answer = reply_in_turn(RawReply({}, 307, {"Location": "/elsewhere"}), "MV_UP")
    assert ("307" in refusal(RUN), len(server.requests)) == (True, 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "wait",
    [
        {"Retry-After": "3600"},
        {"Retry-After-Ms": "3600000"},
        {"Retry-After": "Fri, 31 Dec 2100 23:59:59 GMT"},
    ],
)
def test_a_wait_that_outlasts_the_deadline_is_kept_by_later_episodes(wait, server, cli):
    server.answer = reply_in_turn(RawReply({}, 429, wait), "MV_UP")
    assert ["--timeout" in cli(RUN)["halt"] for _ in range(2)] == [True, True]
    assert len(server.requests) == 1


@pytest.mark.slow
def test_each_episode_has_its_budget_and_the_report_says_so(server, cli, harness, tmp_path):
    server.answer = reply_in_turn("MV_UP")
    flags = "--harness", harness("[hosted]\nepisode_tokens = 150"), "--out", tmp_path / "out"
    found = cli(RUN.replace("run", "eval"), "--episodes", 2, *flags)
    assert [(t["steps"], t["tokens"]) for t in found["trials"]] == [(2, 200)] * 2
    assert server.requests[1]["max_completion_tokens"] == 50
    assert "150 episode_tokens" in (tmp_path / "out" / "trials.csv").read_text()


def test_the_key_is_in_no_transcript_or_message(server, cli, refusal, harness, tmp_path):
    echo = {"error": {"message": f"Bad key {API_KEY}"}}
    server.answer = reply_in_turn(
        API_KEY, {API_KEY: 1}, RawReply(echo, 500), API_KEY, RawReply(echo, 401)
    )
    flags = "--harness", harness('[hosted]\ntranscript = "talk.jsonl"')
    told = json.dumps(cli(RUN, *flags)) + refusal(RUN, *flags)
    lines = (tmp_path / "talk.jsonl").read_text()
    assert API_KEY not in told + lines
    assert "OPENAI_API_KEY" in told
    assert [json.loads(line).get("reply") for line in lines.splitlines()][::4] == ["[key]", None]


@pytest.mark.parametrize("conventions", [True, False])
def test_symbols_stand_for_every_name(conventions, server, cli, harness):
    server.answer = reply_in_turn("MV_UP", SYMBOLS[Unit.MV_UP], SYMBOLS[Unit.DONE])
    text = f"[hosted]\nsymbols = true\nconventions = {json.dumps(conventions)}"
    assert cli(RUN, "--harness", harness(text))["steps"] == 2
    last = prompt_text(server.requests[-1])
    assert len(set(SYMBOLS.values())) == len(Unit)
    assert not any(unit in last for unit in Unit)
    assert (Unit.GRASP.effect in last) == conventions


def test_a_missing_key_is_named_before_anything_is_sent(monkeypatch, refusal):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:80v1")
    assert "is not a URL" in refusal(RUN)
    monkeypatch.delenv("OPENAI_BASE_URL")
    monkeypatch.delenv("OPENAI_API_KEY")
    assert "needs OPENAI_API_KEY" in refusal(RUN)


@pytest.mark.slow
def test_transformers_serve_understands_the_request(smolvlm, cli, harness, monkeypatch, tmp_path):
    """Its model has random weights, and babbles."""
    smolvlm = shutil.copytree(smolvlm, tmp_path / "model")
    processor = AutoProcessor.from_pretrained(smolvlm, do_image_splitting=False)  # for speed
    processor.save_pretrained(smolvlm)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{port}/v1")
    program = Path(sys.executable).with_name("transformers")
    command = [program, "serve", smolvlm, "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen([*command, "--device", "cpu"], stdout=subprocess.DEVNULL) as process:
        try:
            while not _listening(port):
                assert process.poll() is None
                time.sleep(0.2)
            file = harness('[hosted]\nreply_tokens = 5\nattempts = 1\ntranscript = "t.jsonl"')
            run = RUN.replace("openai:big", f"openai:{smolvlm}")
            found = cli(run, "--harness", file, "--timeout", 300)
        finally:
            process.terminate()
    assert (found["steps"], "cut off" in found["halt"]) == (0, True), found
    assert json.loads((tmp_path / "t.jsonl").read_text())["tokens"] == found["tokens"] > 300


def _listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
