"""The keys that the recorder draws, with their labels, and the help about them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from showharness.gumi.canvas import ARM_COLOURS, TEXT, WARNING
from showharness.gumi.keys import (
    DEFAULT_ACTION_KEYS,
    STEP_SCALES,
    ActionKey,
    Binding,
    KeyCommand,
    KeyMap,
    scancode,
)
from showharness.gumi.status import RecorderStatus
from showharness.gumi.widgets import ScreenKey
from showharness.units import Unit

COMMAND_HELP = {
    KeyCommand.SAVE: "Record DONE and save. With Shift, save as failed",
    KeyCommand.UNDO: "Remove the last step and move back, or take back a save or a discard",
    KeyCommand.DISCARD: "Put the episode in the bin",
    KeyCommand.RETRY: "Discard the episode, and start its layout again",
    KeyCommand.STILL: "Record a step in which no arm moves",
    KeyCommand.FREE: "Turn recording off, to drive freely, or back on",
    KeyCommand.HOME: "Go home, without recording. Any action key stops it",
    KeyCommand.FINE: "Half steps",
    KeyCommand.NORMAL: "Whole steps",
    KeyCommand.COARSE: "Double steps",
    KeyCommand.OVERLAYS: "Hide or show the arrows and the ring where the fingers would land",
    KeyCommand.TASK: "Correct the task of this episode",
    KeyCommand.PREVIOUS_TASK: "The previous task in the --tasks file",
    KeyCommand.NEXT_TASK: "The next task in the --tasks file",
    KeyCommand.SUBTASK: "Type the subtask, which applies from the next step",
    KeyCommand.NEXT_SUBTASK: "The next subtask in the --subtasks file. With Shift, the previous",
    KeyCommand.POLICY: "Pause the policy, or let it drive. Any action key takes over",
    KeyCommand.POLICY_STEP: "Let the policy make one step",
    KeyCommand.STOP: "Stop the arm at once. This does not replace the emergency stop",
    KeyCommand.RECOVER: "Continue after a stop or a crash. With Shift, accept a moved camera",
    KeyCommand.HELP: "Show or close this help",
    KeyCommand.QUIT: "Quit. An episode under way is saved as failed",
}
GENERAL_HELP = "A held key repeats. The gripper key grasps or releases"
BOTTOM_ROW = "save undo discard free home fine normal coarse task subtask stop help quit"
"""These keys are always drawn at the same place, so that the stop key is easy to click."""
COMMAND_LABELS = {
    KeyCommand.FREE: "free drive",
    KeyCommand.PREVIOUS_TASK: "prev. task",
    KeyCommand.POLICY_STEP: "one step",
}
"""The text on a command's key, where that is not the command's name."""


@dataclass(frozen=True)
class KeyLegend:
    """Labels the keys for one status of the recorder."""

    keys: KeyMap
    key_caps: Mapping[int, str]
    """The letter that is printed on each of the user's keys, by scancode."""
    status: RecorderStatus

    def cap(self, binding: Binding) -> str:
        """Return the name of a binding's key on the user's keyboard."""
        name = self.keys[binding]
        return self.key_caps.get(scancode(name), name)

    def arm_keys(self, arm: int) -> list[ScreenKey]:
        """Return six pairs of opposite moves, and then the gripper."""
        is_closed = self.status.observation.arm_states[arm].gripper_closed
        keys = []
        for unit in DEFAULT_ACTION_KEYS:
            done = Unit.RELEASE if unit is Unit.GRASP and is_closed else unit
            key = self._key(ActionKey(arm, unit), done.removeprefix("RT_"), ARM_COLOURS[arm])
            keys.append(replace(key, probability=self._probability(arm, done)))
        return keys

    def command_keys(self) -> list[ScreenKey]:
        """Return the keys of the bottom row."""
        row = [self._command_key(KeyCommand(name)) for name in BOTTOM_ROW.split()]
        row.insert(1, replace(self._key(KeyCommand.SAVE, "save as failed"), with_shift=True))
        if not self.status.saves:
            ends_episode = self.keys[KeyCommand.SAVE], self.keys[KeyCommand.DISCARD]
            return [replace(k, label="next layout") if k.name in ends_episode else k for k in row]
        return row

    def tool_keys(self, show_overlays: bool) -> list[ScreenKey]:
        """Return the keys of the other commands. Those that would do nothing are left out."""
        status = self.status
        is_useful = {
            KeyCommand.RETRY: True,
            KeyCommand.STILL: True,
            KeyCommand.OVERLAYS: bool(status.marks or status.arrows),
            KeyCommand.NEXT_SUBTASK: status.subtask_count > 0,
            KeyCommand.PREVIOUS_TASK: status.task_count > 0,
            KeyCommand.NEXT_TASK: status.task_count > 0,
            KeyCommand.POLICY: status.has_policy,
            KeyCommand.POLICY_STEP: status.has_policy,
            KeyCommand.RECOVER: bool(status.unfinished or status.fault),
        }
        shown = [command for command in is_useful if is_useful[command] and command in self.keys]
        row = [self._command_key(command, show_overlays) for command in shown]
        if status.drifts and not status.fault and not any(drift.swapped for drift in status.drifts):
            row.append(replace(self._key(KeyCommand.RECOVER, "accept", WARNING), with_shift=True))
        return row

    def help(self) -> list[tuple[str, str]]:
        """Return each command's key, and what it does."""
        commands = [command for command in COMMAND_HELP if command in self.keys]
        return [("Moves", GENERAL_HELP), *((self.cap(key), COMMAND_HELP[key]) for key in commands)]

    def _key(self, binding: Binding, label: str, colour: str = TEXT) -> ScreenKey:
        return ScreenKey(self.keys[binding], label, colour, cap=self.cap(binding))

    def _command_key(self, command: KeyCommand, show_overlays: bool = True) -> ScreenKey:
        is_active = {
            KeyCommand.FREE: self.status.free_drive,
            KeyCommand.POLICY: self.status.driver == "policy",
        }.get(command, STEP_SCALES.get(command) == self.status.scale)
        label = COMMAND_LABELS.get(command, command.replace("_", " "))
        if command is KeyCommand.OVERLAYS:
            label = "hide marks" if show_overlays else "show marks"
        if command is KeyCommand.STILL:  # one key for all arms, each with its own probability
            shares = (f"{arm.get(Unit.STILL, 0):.0%}" for arm in self.status.probabilities)
            label = "  ".join([Unit.STILL, *shares])
        probability = self._probability(0, Unit.DONE) if command is KeyCommand.SAVE else None
        return replace(self._key(command, label), active=is_active, probability=probability)

    def _probability(self, arm: int, unit: Unit) -> float | None:
        probabilities = self.status.probabilities
        return float(probabilities[arm].get(unit, 0)) if arm < len(probabilities) else None
