"""`eval` with an operator, through the Piper's real SDK."""

import csv

import pytest
from stand_ins.hosted import RawReply, reply_in_turn, serve_chat_api

from showharness import Unit
from showharness.gumi.settings import RecordSettings

TASK = "=<script>"


@pytest.fixture
def flags(piper, tmp_path):
    """Two policies: one moves left, and the other right."""
    with RecordSettings("sim-piper", "lift", taught := tmp_path / "taught").open() as arbiter:
        for unit in (Unit.MV_LEFT, Unit.MV_RIGHT):
            arbiter.press((unit,))
            arbiter.save(success=True)
    policies = "--policy", f"replay:{taught / '0'}", "--against", f"replay:{taught / '1'}"
    return (
        "--rig",
        piper.file,
        "--task",
        TASK,
        *policies,
        "--episodes",
        1,
        "--out",
        tmp_path / "out",
    )


def rows(folder):
    with (folder / "out" / "trials.csv").open() as file:
        return list(csv.DictReader(file))


def test_a_blind_comparison_stops_resumes_and_reports(
    flags, cli, refusal, answers, capsys, tmp_path
):
    answers("yy" + "n")  # drive, it succeeded; do not go home
    assert "after 1 trial(s)" in refusal("eval", *flags)
    said = "".join(capsys.readouterr())
    assert "Trial 1 of 2, layout 1" in said
    assert "replay" not in said
    (first,) = rows(tmp_path)
    assert "Add --resume" in refusal("eval", *flags)

    answers("yyr" + "yyw")  # home, drive, repeat it; home, drive, the wrong object
    found = cli("eval --resume --json", *flags)
    (second,) = (row for row in rows(tmp_path) if row != first)
    assert (first["success"], second["cause"]) == ("True", "wrong object")
    assert first["policy"] != second["policy"]
    assert (first["task"], found["trials"][0]["instruction"]) == (f"'{TASK}", TASK)
    assert found["paired"]["only_first"] + found["paired"]["only_second"] == 1
    assert "=<script>" not in (tmp_path / "out" / "report.html").read_text()


def test_nothing_moves_before_a_yes(piper, flags, refusal, answers):
    answers("n")
    assert "after 0 trial(s)" in refusal("eval", *flags)
    assert "Give --out" in refusal("eval", *flags[:-2])
    assert not {0x155, 0x159} & set(piper.arm.heard)


def test_a_hosted_model_that_chats_never_moves_a_real_arm(piper, cli):
    with serve_chat_api() as server:
        server.answer = reply_in_turn("I would MV_UP.")
        found = cli("run --yes --json --policy openai:big --task lift --rig", piper.file)
    assert (found["steps"], found["end_reason"]) == (0, "halted")
    assert not {0x155, 0x159} & set(piper.arm.heard)


def test_a_trial_that_a_servers_outage_ends_is_not_counted(piper, refusal, answers, tmp_path):
    command = "eval --policy openai:big --task lift --timeout 2 --episodes 1 --rig"
    answers("y")
    with serve_chat_api() as server:
        server.answer = reply_in_turn("MV_LEFT", RawReply({}, 503))
        assert "not counted" in refusal(command, piper.file, "--out", tmp_path / "out")
    assert not list(tmp_path.glob("out/trials/*.json"))
