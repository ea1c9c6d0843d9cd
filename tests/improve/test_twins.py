import pytest

from showharness import Decision
from showharness.data.episodes import read_episodes
from showharness.deploy.collect import collect
from showharness.deploy.session import Session
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import open_rig
from showharness.sim.tabletop.tasks.pick_place import ITEMS, RECEPTACLES


@pytest.mark.slow
def test_a_twin_has_the_same_pictures_and_the_label_for_its_own_instruction(cli, refusal, tmp_path):
    flags = "--data", tmp_path / "data", "--out", tmp_path / "twins"
    with open_rig("sim-piper", "pick-place") as rig:
        collect(rig, range(3, 4), tmp_path / "data", noise=0.1)
        assert "does not replay on sim-franka" in refusal("retell --rig sim-franka", *flags)
        for added in (1, 0):
            assert cli("retell --json --rig sim-franka sim-piper", *flags) == {"episodes": added}
        first, twin = (read_episodes(folder)[0].steps() for folder in flags[1::2])
        session = Session(rig, 3)
        for step, retold in zip(first, twin, strict=True):
            assert retold.observation.images.files == step.observation.images.files
            assert retold.move == step.move
            told = retold.observation.task
            assert told != step.observation.task
            rig.simulator.task.set_goal(
                *(prop for prop in (*ITEMS, *RECEPTACLES) if prop.name in told)
            )
            assert retold.action == rig.expert(StepSize())
            session.step(Decision(step.move.executed))
    cli("data delete", tmp_path / "twins", 0)
    assert cli("retell --json --rig sim-piper", *flags) == {"episodes": 0}


def test_a_task_with_one_instruction_is_refused(refusal, lift_data, tmp_path):
    assert "pick-place" in refusal("retell --rig sim-franka --data", lift_data, "--out", tmp_path)
