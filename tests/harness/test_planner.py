import pytest
from stand_ins import planner
from stand_ins.hosted import prompt_text, reply_in_turn

from showharness import Decision, Unit
from showharness.cli.main import main
from showharness.data.episodes import read_episodes
from showharness.deploy.batches import SeedBatch
from showharness.deploy.collect import Demonstrator, collect_batches
from showharness.deploy.policies import load_policy
from showharness.deploy.session import Session
from showharness.harness.catalogue import CommandCatalogue
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import open_rig
from showharness.train.settings import TrainSettings
from showharness.train.trainer import train


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    batches = [SeedBatch("sim-franka", task, "none", (2,)) for task in ("press", "fetch")]
    out = tmp_path_factory.mktemp("labelled")
    collect_batches(batches, out, Demonstrator(subtasks=True), processes=1)
    return out


@pytest.fixture
def table(labelled):
    return f"[planner]\nmodel = 'openai:big'\ncatalogue = '{labelled}'\n"


@pytest.fixture
def press():
    with open_rig("sim-piper", "press") as rig:
        yield rig


def turn(command, last="under way", summary=""):
    return {"last_command": last, "summary": summary, "command": command}


@pytest.mark.slow
def test_with_its_summary_it_counts_and_its_commands_are_recorded(
    server, press, play, table, tmp_path
):
    server.answer = planner.plan
    assert play(press, table, out=tmp_path / "data")[0].success
    recorded = CommandCatalogue.read(tmp_path / "data", None).sequences[
        press.simulator.task.instruction
    ]
    assert recorded == [[planner.PRESS, planner.RISE] * press.simulator.task.required_presses]


def test_run_prints_the_command_and_the_summary(server, table, cli, capsys, tmp_path):
    server.answer = reply_in_turn(turn(planner.PRESS, summary="No press yet."))
    (harness := tmp_path / "harness.toml").write_text(table)
    flags = "--rig sim-piper --task press --policy expert --max-steps 2 --harness"
    main(["run", *flags.split(), str(harness)])
    printed = capsys.readouterr().err
    assert printed.count(f"Now: {planner.PRESS}") == printed.count("summary: No press yet.") == 1


def test_without_it_the_requests_after_any_two_presses_are_the_same(server, press, play, table):
    server.answer = lambda r: turn(
        planner.RISE if f"Last command: {planner.PRESS}" in prompt_text(r) else planner.PRESS,
        "none",
        "x",
    )
    play(press, table + "summary = false\nstretch = 30", max_steps=30)
    assert prompt_text(server.requests[2]) == prompt_text(server.requests[4])


@pytest.mark.slow
def test_it_fetches_what_it_saw(server, play, table):
    server.answer = planner.plan
    with open_rig("sim-franka", "fetch") as rig:
        assert play(rig, table, seed=2)[0].success


def test_searching_under_the_cups_fails_and_a_snapshot_takes_it_back():
    def do(command):
        while (action := rig.expert(StepSize(), command)) != (Unit.STILL,):
            session.step(Decision(action))

    with open_rig("sim-franka", "fetch") as rig:
        rig.cameras.clear()
        session, restore = Session(rig, 2), rig.snapshot()
        do(planner.PRESS)
        do("take the near left cup")
        assert (rig.simulator.task.cup.name, rig.is_on_wrong_object()) == ("far right cup", True)
        restore()
        assert (
            rig.simulator.task.presses,
            rig.simulator.task.covered,
            rig.is_on_wrong_object(),
        ) == (
            0,
            False,
            False,
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    "bad", [turn("dance"), turn("press the button."), turn(planner.PRESS, summary="x" * 1601)]
)
def test_no_executor_runs_on_an_unsound_turn(bad, server, press, play, table):
    server.answer = reply_in_turn(bad)
    outcome, moves, _ = play(press, table)
    assert (outcome.end_reason, moves) == ("halted", ())


def test_a_command_that_gets_nowhere_is_barred_and_stagnation_halts(server, press, play, table):
    server.answer = reply_in_turn(turn(planner.RISE))
    assert "not one that is open" in play(press, table)[2].halt
    assert f"- {planner.RISE}" not in prompt_text(server.requests[-1])
    server.answer = reply_in_turn(*[turn(c, "failed") for c in (planner.RISE, planner.ASIDE) * 4])
    assert "made no progress" in play(press, table + "stretch = 1")[2].halt


def test_candidates_fuse_three_rankings():
    runs = [["open a", "put x", "shut"]] * 2 + [
        ["open a", "put y", "shut"],
        list("pqr"),
        ["open b"],
    ]
    catalogue = CommandCatalogue({"task": runs, "other": [["wave"]]})
    # open a: 1/61 twice. put x: 1/61 + 1/63. open b: 1/62 + 1/64. put y: 1/62 + 1/66. shut: 1/62.
    assert catalogue.candidates("task", "open a") == ["open a", "put x", "open b", "put y", "shut"]
    assert catalogue.candidates("other", "") == ["wave"]
    assert "wave" in catalogue.candidates("new", "")


@pytest.mark.slow
def test_a_tuned_executor_that_learnt_the_subtasks_takes_commands(
    server, labelled, smolvlm, press, play, table, tmp_path
):
    flags = {"max_steps": 1, "batch_size": 2, "picture_size": 64, "validation": 0}
    train(TrainSettings(labelled, tmp_path / "adapter", smolvlm, **flags))
    server.answer = reply_in_turn(turn(planner.PRESS))
    play(press, table, name=tmp_path / "adapter", max_steps=1, out=tmp_path / "data")
    seen = read_episodes(tmp_path / "data")[0].steps()[0].observation
    fields = load_policy(tmp_path / "adapter", press).manifest.prompt.fields(seen)
    assert fields["subtask"] == f" Now: {planner.PRESS}"


def test_experts_label_subtasks_only_when_asked(cli, lift_data, tmp_path):
    cli("collect --rig sim-franka --task lift --episodes 1 --subtasks --out", tmp_path)
    assert CommandCatalogue.read(tmp_path, None).commands == {"take the red cube", "raise it"}
    with pytest.raises(ValueError, match="collect --subtasks"):
        CommandCatalogue.read(lift_data, None)
