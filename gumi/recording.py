"""What the operator's keys do to the rig and the dataset."""

from pathlib import Path

from showharness.data.episodes import episode_files
from showharness.deploy.session import Session
from showharness.gumi.keys import Binding
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import Rig
from showharness.types import Decision
from showharness.units import Unit

READY = "The first key starts an episode."


class Recording:
    """Episode after episode, each on the next seed's layout."""

    def __init__(self, rig: Rig, out: Path, seed: int, step_size: StepSize) -> None:
        self._out = out
        self.session = Session(rig, seed, step_size, out)
        self.saved = len(episode_files(out))
        self.message, self.is_warning = READY, False

    def press(self, key: Binding) -> None:
        """Take one step with one arm, while any other keeps still."""
        arms = self.session.observe().arm_states
        releasing = key.unit is Unit.GRASP and arms[key.arm].gripper_closed
        unit = Unit.RELEASE if releasing else key.unit
        action = tuple(unit if arm == key.arm else Unit.STILL for arm in range(len(arms)))
        move = self.session.step(Decision(action, "human"))
        self.is_warning = move.result != "ok"
        self.message = f"{move.result.title()}. {move.reason}" if self.is_warning else unit

    def save(self, success: bool) -> None:
        """The operator's word decides the outcome. Only a success ends with `DONE`."""
        session = self.session
        if not session.past:
            self.message, self.is_warning = f"Nothing to save. {READY}", True
            return
        if success:
            session.step(Decision((Unit.DONE,) * session.rig.setup.arms, "human"))
        doubtful = success and not session.rig.succeeded()
        session.finish("done" if success else "abandoned", success)
        self._next(f"Saved {len(session.past)} steps{'' if success else ' as failed'}.")
        if doubtful:
            self.message += " The simulator did not see the task done."
            self.is_warning = True

    def discard(self) -> None:
        self.session.discard()
        self._next(f"Discarded {len(self.session.past)} steps.")

    def close(self) -> None:
        """Hold the arms, and keep an episode that is under way, as failed."""
        self.session.hold()
        self.session.finish("interrupted")
        self.saved = len(episode_files(self._out))

    def _next(self, message: str) -> None:
        last = self.session
        self.session = Session(last.rig, last.seed + 1, last.step_size, self._out)
        self.saved = len(episode_files(self._out))
        self.message, self.is_warning = message, False
