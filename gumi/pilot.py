"""Who drives: the operator, a policy until a key takes over, or the way home."""

import time
from collections.abc import Callable
from typing import Literal

from showharness.data.journal import StorageError
from showharness.deploy.plugins import Plugin
from showharness.deploy.policies import LoadedPolicy
from showharness.deploy.policies.harnessed import Harnessed
from showharness.deploy.rollout import step_budget, stuck
from showharness.errors import Fault, ShowHarnessError, reason
from showharness.gumi.recording import Message, Recording
from showharness.interpreters.homing import last_stretch, next_action
from showharness.types import Decision, Move, Source
from showharness.units import Action, Unit

Driver = Literal["operator", "policy", "home"]
COMPARE_EVERY_S = 1.0
"""While a camera differs from the calibration. Keys wait during a comparison."""


class Pilot:
    def __init__(self, recording: Recording, policy: LoadedPolicy | None = None) -> None:
        self.recording, self.policy = recording, policy
        self.driver: Driver = "operator"
        self.scale = 1.0
        """Of the operator's steps. A policy keeps its own size."""
        self._at_keys: Source = "intervention" if policy else "human"
        self._said_done: Source | None = None
        self._budget = 0
        self._harnessed: Harnessed | None = None
        self.drifts = (rig := recording.session.rig).drifts()
        """Looked for at the start, at home and before a policy, and watched until mended."""
        self._compared = time.monotonic()
        if self.drifts:
            recording.message = Message(self._why_not_driving(), is_warning=True)
        elif rig.physical and not rig.at_home():
            recording.message = Message("Go home, and the cameras are checked.")
        elif policy and rig.physical:
            recording.message = Message("The policy waits until you hand it the arm.")

    def press(self, keys: Action) -> Move:
        arms = self.recording.session.observe().arm_states
        action = tuple(
            Unit.RELEASE if unit is Unit.GRASP and arm.gripper_closed else unit
            for unit, arm in zip(keys, arms, strict=True)
        )
        return self.step(Decision(action, self._at_keys, scale=self.scale))

    def step(self, decision: Decision) -> Move:
        self._said_done = None
        if self.driver == "operator":
            self._tell(lambda plugin: plugin.corrected())
        return self.recording.step(decision)

    def save(self, success: bool, source: Source | None = None) -> None:
        """A `DONE` that the operator only agrees to stays the policy's."""
        self.recording.save(success, self._said_done or source or self._at_keys)
        self._said_done = None

    def undo(self) -> None:
        self._said_done = None
        self.recording.undo()

    def discard(self) -> None:
        self._said_done = None
        self.recording.discard()

    def set_scale(self, scale: float) -> None:
        self.recording.session.step_size.scaled(scale)  # refuses a size outside the limits
        self.scale = scale

    def take_over(self) -> bool:
        """Hand the arms to the operator, and return whether something else had them."""
        if taken := self.driver != "operator":
            self._stop("You have the arm.")
        return taken

    def toggle_policy(self) -> None:
        if self.policy is None:
            raise ShowHarnessError("There is no policy. Give one with --policy.")
        if self.driver == "policy":
            self.pause_policy()
        else:
            self.drifts = self.recording.session.rig.drifts()
            self.require_cameras()
            self._tell(lambda plugin: plugin.resume())
            self.driver, self.recording.free = "policy", False
            self._budget = step_budget(self.recording.session)
            self.recording.message = Message("Any action key takes over.")

    def pause_policy(self) -> None:
        if self.driver == "policy":
            self._stop("The policy is paused.")

    def require_cameras(self) -> None:
        """Refuse a policy or an agent while the cameras differ from the calibration."""
        try:
            self.recording.session.safeguards.require_cameras()
        except Fault:
            self.drifts = self.recording.session.rig.drifts()
            if self.drifts:
                raise Fault(self._why_not_driving()) from None
            raise

    def accept_cameras(self) -> None:
        """For a person only. An agent must have no way to this."""
        (rig := self.recording.session.rig).accept_cameras()
        self.drifts = rig.drifts()
        self.recording.message = Message("The moved camera is accepted until you quit.")

    def recover(self) -> None:
        """From a stop or a fault if there is one, and otherwise what a crash left."""
        if (rig := self.recording.session.rig).fault:
            self._stop("Ready. The arm goes on from where it is.")
            rig.recover()
        else:
            self.recording.recover()

    def go_home(self) -> None:
        self.driver, self._said_done = "home", None

    def advance(self, overruled: Callable[[], bool]) -> None:
        """Take a step for the driver that is not the operator. In doubt, stop driving."""
        if self.drifts and time.monotonic() >= self._compared + COMPARE_EVERY_S:
            self._compare_cameras()
        try:
            if self.driver == "home":
                self._step_home()
            elif self.driver == "policy" and self.policy:
                (policy := self._driving(self.policy)).chains[0].overruled = overruled
                (decision,) = policy.decide([self.recording.session.observe()])
                if overruled():  # by a key that came while it thought
                    self._tell(lambda plugin: plugin.resume())
                else:
                    self._follow(decision)
        except StorageError:
            raise
        except Exception as error:  # whatever a policy raises, the operator can carry on
            self.recording.session.rig.hold()
            self._stop(f"Stopped driving: {reason(error)}.", warn=True)

    def _driving(self, policy: LoadedPolicy) -> Harnessed:
        """Each episode's plugins start afresh."""
        session = self.recording.session
        if not self._harnessed or self._harnessed.chains[0].session is not session:
            self._harnessed = policy.driving([session])
        return self._harnessed

    def _tell(self, news: Callable[[Plugin], None]) -> None:
        for plugin in self._driving(self.policy).chains[0].plugins if self.policy else ():
            news(plugin)

    def _follow(self, decision: Decision) -> None:
        if decision.halt:
            self._stop(decision.halt, warn=True)
            return
        if Unit.DONE in decision.action:
            self._stop("The policy says DONE. Save if you agree, or carry on by hand.", warn=True)
            self._said_done = decision.source
            return
        move, self._budget = self.step(decision), self._budget - 1
        if self.recording.session.rig.ending():
            self.driver, self._said_done = "operator", decision.source
        elif stuck(self.recording.session):
            self._stop(f"The policy is stuck. {move.reason}", warn=True)
        elif self._budget <= 0:
            self._stop("The policy has used its step budget.", warn=True)

    def _step_home(self) -> None:
        session = self.recording.session
        if not (action := next_action(session.rig, session.step_size)):
            session.past = ()
            there = last_stretch(session.rig, session.step_size)
            self._stop("Home." if there else "As near home as the limits allow.")
            self._compare_cameras()
        elif (move := self.recording.step(Decision(action, "human"), free=True)).result != "ok":
            self._stop(f"The way home is barred. {move.reason}", warn=True)

    def _compare_cameras(self) -> None:
        before, self.drifts = self.drifts, self.recording.session.rig.drifts()
        self._compared = time.monotonic()
        if self.drifts and not before:
            self.recording.message = Message(self._why_not_driving(), is_warning=True)
        elif before and not self.drifts:
            self.recording.message = Message("The cameras match the calibration again.")

    def _why_not_driving(self) -> str:
        worst = max(self.drifts, key=lambda drift: drift.swapped)
        mend = worst.mend if worst.swapped else "Put it back, or a person accepts it in the window."
        return f"{worst} No policy or agent moves the arm. {mend}"

    def _stop(self, why: str, warn: bool = False) -> None:
        self.driver, self.recording.message = "operator", Message(why, warn)
