"""Record the demonstrations behind the figures in docs/tutorial.md.

A script presses the keys in the order that the tutorial teaches. It lines up by the cube's
position in the simulator, and not by the pictures.

    python benchmarks/tutorial_data.py --out my-data
"""

from pathlib import Path

import tyro

from showharness import Unit
from showharness.gumi.arbiter import ControlArbiter
from showharness.gumi.settings import RecordSettings
from showharness.interpreters.rig.simulated import SimulatedRig
from showharness.signals import exit_on_error
from showharness.sim.tabletop.props import CUBE
from showharness.sim.tabletop.simulator import TabletopSimulator
from showharness.types import Decision

LINED_UP_M = 0.0105
"""A little over half a step, so that the gripper never moves back and forth over the cube."""
GRASP_HEIGHT_M = 0.04
STEPS_UP = 4
HORIZONTAL_UNITS = ((Unit.MV_FWD, Unit.MV_BACK), (Unit.MV_LEFT, Unit.MV_RIGHT))
"""For x and then for y: the unit that increases the coordinate, and the unit that decreases it."""


def record_episode(arbiter: ControlArbiter) -> None:
    """Line up, go down, grasp, go up and save."""
    session = arbiter.recording.session
    assert isinstance(session.rig, SimulatedRig)
    assert isinstance(session.rig.simulator, TabletopSimulator)
    cube = session.rig.simulator.world.position(CUBE).copy()

    def gripper_coordinate(axis: int) -> float:
        return session.observe().arm_states[0].pose[axis]

    def press(unit: Unit) -> None:
        arbiter.step(Decision((unit,), source="expert"))

    for axis, (increase, decrease) in enumerate(HORIZONTAL_UNITS):
        while abs(offset := cube[axis] - gripper_coordinate(axis)) > LINED_UP_M:
            press(increase if offset > 0 else decrease)
    while gripper_coordinate(2) > GRASP_HEIGHT_M:
        press(Unit.MV_DOWN)
    press(Unit.GRASP)
    for _ in range(STEPS_UP):
        press(Unit.MV_UP)
    arbiter.save(success=True, source="expert")


def main(out: Path, episodes: int = 50) -> None:
    """Record scripted episodes of `lift` through the recorder, without its window.

    Args:
        out: The dataset's folder.
        episodes: The number of episodes to add.
    """
    with RecordSettings("sim-franka", "lift", out).open() as arbiter:
        for _ in range(episodes):
            record_episode(arbiter)


if __name__ == "__main__":
    with exit_on_error():
        tyro.cli(main)
