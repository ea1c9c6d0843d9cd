"""Decides who controls the arms: the operator, a policy, or the move to the home pose."""

from collections.abc import Callable, Sequence
from typing import Literal

from showharness.data.journal import StorageError
from showharness.deploy.plugins import Plugin
from showharness.deploy.policies import LoadedPolicy
from showharness.deploy.policies.harnessed import HarnessedPolicy
from showharness.deploy.rollout import step_budget, stuck_reason
from showharness.errors import ShowHarnessError, one_line
from showharness.gumi.drift_checker import DriftChecker
from showharness.gumi.message import StatusMessage
from showharness.gumi.recording import DatasetRecording
from showharness.interpreters.homing import finish_homing, next_homing_action
from showharness.types import Decision, DecisionSource, Move
from showharness.units import Action, Unit

ControlMode = Literal["operator", "policy", "home"]


class ControlArbiter:
    """Gives control of the arms to one driver at a time. Only the rig's thread may use it.

    A driver is the operator, a policy, or the automatic move to the home pose. The operator can
    take control at any step, and gets control back whenever another driver finishes or fails.
    """

    def __init__(self, recording: DatasetRecording, policy: LoadedPolicy | None = None) -> None:
        self.recording = recording
        self.policy = policy
        self.driver: ControlMode = "operator"
        """Who controls the arms."""
        self.scale = 1.0
        """Multiplies the size of the operator's steps. A policy keeps its own step size."""
        self._operator_source: DecisionSource = "intervention" if policy else "human"
        """The source that is recorded with the operator's steps."""
        self._done_source: DecisionSource | None = None
        """Who has declared the task done. It is set until the operator saves or continues."""
        self.question = ""
        """What the operator must confirm by saving again, or "" if there is nothing."""
        self.last_decision: Decision | None = None
        """The policy's last decision, until someone else acts."""
        self._pauses_after_step = False
        self._policy_steps_left = 0
        self._harnessed: HarnessedPolicy | None = None

        rig = recording.session.rig
        self.cameras = DriftChecker(recording)
        if rig.physical and not self.cameras.drifts:
            if not rig.is_at_home():
                recording.message = StatusMessage("Send the arm home to have the cameras checked.")
            elif policy:
                recording.message = StatusMessage("The policy waits until you hand it the arm.")

    def press(self, keys: Action) -> Move:
        """Execute the operator's keys, one for each arm. `GRASP` opens a gripper that is closed."""
        arm_states = self.recording.session.observe().arm_states
        action = tuple(
            Unit.RELEASE if unit is Unit.GRASP and arm.gripper_closed else unit
            for unit, arm in zip(keys, arm_states, strict=True)
        )
        return self.step(Decision(action, self._operator_source, scale=self.scale))

    def stay_still(self) -> Move:
        """Execute `STILL` for all arms, as a step of the operator."""
        return self.press((Unit.STILL,) * self.recording.session.rig.setup.arms)

    def step(self, decision: Decision) -> Move:
        """Execute one step. If the operator has control, tell the plugins of the correction."""
        self._forget_last_step()
        if self.driver == "operator":
            for plugin in self._plugins():
                plugin.corrected()
        return self.recording.step(decision)

    def save(self, success: bool, source: DecisionSource | None = None) -> None:
        """Save the episode.

        If the policy has said `DONE`, the policy is recorded as the source of that last step.
        """
        self.recording.save(success, self._done_source or source or self._operator_source)
        self._forget_last_step()

    def save_or_ask(self, success: bool) -> None:
        """Save the episode. If the simulator disagrees, ask first, and save at the second call."""
        if self.recording.simulator_disagrees(success) and not self.question:
            seen, outcome = ("not done", "a success") if success else ("done", "failed")
            self.question = (
                f"The simulator says that the task is {seen}. Press again to save as {outcome}, "
                "or another key to go on."
            )
            self.recording.message = StatusMessage(self.question, is_warning=True)
        else:
            self.save(success)

    def cancel_question(self) -> None:
        """Do not save after all."""
        if self.question:
            self.question = ""
            self.recording.message = StatusMessage("The episode is not saved, and goes on.")

    def undo(self) -> None:
        """Undo the last step, or the last save or discard."""
        self._forget_last_step()
        self.recording.undo()

    def discard(self) -> None:
        """Move the episode to the dataset's bin, the folder for deleted episodes."""
        self._forget_last_step()
        self.recording.discard()

    def retry(self) -> None:
        """Discard the episode, and begin its layout again."""
        self._forget_last_step()
        self.recording.retry()

    def set_scale(self, scale: float) -> None:
        """Set the factor on the size of the operator's steps."""
        self.recording.session.step_size.scaled(scale)  # raises an error if outside the limits
        self.scale = scale

    def take_over(self, message: str = "You have the arm.") -> bool:
        """Give control to the operator, and return whether another driver had it."""
        if self.driver == "operator":
            return False
        self._return_control(message)
        return True

    def toggle_policy(self, one_step: bool = False) -> None:
        """Give control to the policy, or pause the policy if it has control.

        With `one_step`, the policy pauses by itself after its next step.
        """
        if self.policy is None:
            raise ShowHarnessError("There is no policy. Give one with --policy.")
        if self.driver == "policy":
            self.pause_policy()
            return
        self.cameras.check_and_require()
        self._resume_plugins()
        self.driver = "policy"
        self._pauses_after_step = one_step
        self.recording.free_drive = False
        self._policy_steps_left = step_budget(self.recording.session)
        self.recording.message = StatusMessage("Any action key takes over.")

    def pause_policy(self) -> None:
        """Give control to the operator, if the policy has it."""
        if self.driver == "policy":
            self._return_control("The policy is paused.")

    def recover(self) -> None:
        """Clear a stop or a fault.

        If the rig has neither, recover the episodes that a crash left unfinished.
        """
        rig = self.recording.session.rig
        if rig.fault:
            self._return_control("Ready. The arm goes on from where it is.")
            rig.recover()
        else:
            self.recording.recover_unfinished()

    def go_home(self) -> None:
        """Start the move to the home pose. Later calls of `advance` execute its steps."""
        self.driver = "home"
        self._forget_last_step()

    def advance(self, overruled: Callable[[], bool]) -> None:
        """Take the next step of the policy or of the move to the home pose, if either has control.

        While a camera differs from the calibration, this also checks the cameras again.

        Args:
            overruled: Returns whether the operator has pressed a key. If so, the policy's decision
                is not executed.
        """
        self.cameras.check_if_due()
        try:
            if self.driver == "home":
                self._step_home()
            elif self.driver == "policy" and self.policy:
                policy = self._harnessed_policy(self.policy)
                policy.cancel_when(overruled)
                (decision,) = policy.decide([self.recording.session.observe()])
                if overruled():  # a key arrived while the policy was deciding
                    self._resume_plugins()
                else:
                    self._step_policy(decision)
                    self.last_decision = decision
        except StorageError:
            raise
        except Exception as error:  # after any error in a policy, the operator can continue
            self.recording.session.rig.hold()
            self._return_control(f"Stopped driving: {one_line(error)}.", warn=True)

    def _forget_last_step(self) -> None:
        self._done_source = self.last_decision = None
        self.question = ""

    def _harnessed_policy(self, policy: LoadedPolicy) -> HarnessedPolicy:
        """Return the policy with its plugins around it.

        Each episode gets new copies of the plugins.
        """
        session = self.recording.session
        if not self._harnessed or not self._harnessed.drives(session):
            self._harnessed = policy.driving([session])
        return self._harnessed

    def _plugins(self) -> Sequence[Plugin]:
        if not self.policy:
            return ()
        return self._harnessed_policy(self.policy).plugins_of(self.recording.session)

    def _resume_plugins(self) -> None:
        for plugin in self._plugins():
            plugin.resume()

    def _step_policy(self, decision: Decision) -> None:
        """Execute the policy's decision, and give the operator control if it cannot continue."""
        if decision.halt:
            self._return_control(decision.halt, warn=True)
            return
        if Unit.DONE in decision.action:
            advice = " Save if you agree, or continue by hand." if self.recording.out else ""
            self._return_control(f"The policy says DONE.{advice}", warn=True)
            self._done_source = decision.source
            return
        move = self.step(decision)
        self._policy_steps_left -= 1
        if self.recording.session.rig.ending():
            # The recording has already set a message that says why the episode ended.
            self.driver = "operator"
            self._done_source = decision.source
        elif stuck_reason(self.recording.session):
            self._return_control(f"The policy is stuck. {move.reason}", warn=True)
        elif self._policy_steps_left <= 0:
            self._return_control("The policy has used its step budget.", warn=True)
        elif self._pauses_after_step:
            self._return_control(f"The policy made one step: {' '.join(move.executed)}.")

    def _step_home(self) -> None:
        """Take one unrecorded step towards the home pose."""
        session = self.recording.session
        action = next_homing_action(session.rig, session.step_size)
        if action:
            move = self.recording.step(Decision(action, "human"), unrecorded=True)
            if move.result != "ok":
                self._return_control(f"The way home is blocked. {move.reason}", warn=True)
            return
        session.past = ()
        arrived = finish_homing(session.rig, session.step_size)
        self._return_control("Home." if arrived else "As near home as the limits allow.")
        self.cameras.check()

    def _return_control(self, message: str, warn: bool = False) -> None:
        self.driver = "operator"
        self.recording.message = StatusMessage(message, warn)
