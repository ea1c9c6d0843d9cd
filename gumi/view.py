"""Everything that the recorder shows, as plain data. The window and the page only draw it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from showharness.gumi.camera_views import describe_arm, describe_force
from showharness.gumi.canvas import ARM_COLOURS, FAINT, GREEN, RED, TEXT, WARNING
from showharness.gumi.controller import KeyController
from showharness.gumi.key_legend import KeyLegend
from showharness.gumi.keys import KeyCommand
from showharness.gumi.overlays import OverlayLabel, OverlayLine, arrow_overlay, mark_lines
from showharness.gumi.status import RecorderStatus
from showharness.gumi.widgets import ScreenKey

RECENT_UNITS_SHOWN = 8
TIMELINE_STEPS = 40
OPERATOR_SOURCES = ("human", "intervention")


@dataclass(frozen=True)
class ColouredText:
    """A text and its colour."""

    text: str
    colour: str = TEXT


@dataclass(frozen=True)
class CameraPanel:
    """What is drawn over one camera's picture."""

    title: str
    warning: str
    lines: list[OverlayLine]
    labels: list[OverlayLabel]


@dataclass(frozen=True)
class ArmPanel:
    """One arm's state and keys."""

    state: ColouredText
    force: ColouredText | None
    recent_units: str
    keys: list[ScreenKey]
    """Six pairs of opposite moves, and then the gripper."""


@dataclass(frozen=True)
class RecorderView:
    """The recorder's screen, from top to bottom, without the pictures."""

    task: str
    badges: list[ColouredText]
    """The mode, and the light that the simulator sees the task done."""
    details: list[ColouredText]
    """The subtask, and the instruction that the operator's one replaces."""
    counts: str
    cameras: dict[str, CameraPanel]
    alert: str
    """A warning to draw across the pictures, where the operator is looking."""
    help: list[tuple[str, str]]
    """Each key and what it does. While this is not empty, it replaces the pictures."""
    message: ColouredText
    hint: str
    tools: list[ScreenKey]
    timeline: list[str]
    """With a policy, a colour for each of the last steps, which tells who chose it."""
    timeline_title: ColouredText
    arms: list[ArmPanel]
    commands: list[ScreenKey]

    @classmethod
    def build(
        cls, status: RecorderStatus, controller: KeyController, key_caps: Mapping[int, str]
    ) -> Self:
        """Describe a status. `key_caps` has what is printed on the user's keys, by scancode."""
        legend = KeyLegend(controller.keys, key_caps, status)
        number = f"{status.task_number}/{status.task_count}  " if status.task_number else ""
        is_warning = status.fault or status.message.is_warning
        yours = [source in OPERATOR_SOURCES for source in status.sources]
        has_timeline = status.has_policy and bool(yours)
        timeline = [WARNING if is_yours else FAINT for is_yours in yours[-TIMELINE_STEPS:]]
        return cls(
            task=number + status.observation.task,
            badges=[
                _mode(status),
                *([ColouredText("TASK DONE", GREEN)] * bool(status.simulator_success)),
            ],
            details=_details(status),
            counts=_counts(status),
            cameras={
                name: _camera_panel(status, name, legend, controller.show_overlays)
                for name in status.pictures
            },
            alert=controller.dropped.warning() or status.question,
            help=legend.help() if controller.show_help else [],
            message=ColouredText(
                status.fault or status.message.text, WARNING if is_warning else TEXT
            ),
            hint=_hint(status, legend),
            tools=legend.tool_keys(controller.show_overlays),
            timeline=timeline if has_timeline else [],
            timeline_title=ColouredText(
                f"Your steps: {sum(yours)}" if has_timeline else "", WARNING
            ),
            arms=[
                _arm_panel(status, arm, legend) for arm in range(len(status.observation.arm_states))
            ],
            commands=legend.command_keys(),
        )


def _mode(status: RecorderStatus) -> ColouredText:
    if status.fault:
        return ColouredText("STOPPED", RED)
    if status.driver == "policy":
        return ColouredText("POLICY DRIVING", ARM_COLOURS[0])
    if status.driver == "home":
        return ColouredText("GOING HOME", ARM_COLOURS[0])
    if status.free_drive or not status.saves:
        return ColouredText("NOT RECORDING", WARNING)
    if status.steps:
        return ColouredText("RECORDING", RED)
    return ColouredText("READY", GREEN)


def _details(status: RecorderStatus) -> list[ColouredText]:
    details = []
    if subtask := status.observation.subtask:
        number = f" {status.subtask_number}/{status.subtask_count}" if status.subtask_number else ""
        details.append(ColouredText(f"Now{number}: {subtask}", TEXT))
    if status.replaced_task:
        owner = (
            "the rig's task" if status.simulator_success is None else "what the simulator judges"
        )
        details.append(ColouredText(f"Overrides {owner}: {status.replaced_task}", WARNING))
    return details


def _counts(status: RecorderStatus) -> str:
    size = status.step_size
    saved = f"{_count(status.episodes, 'episode')} saved" if status.saves else "nothing is saved"
    step = f"step {100 * size.metres:g} cm, {math.degrees(size.radians):.3g}°"
    return "   |   ".join([_count(status.steps, "step"), saved, step])


def _count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def _hint(status: RecorderStatus, legend: KeyLegend) -> str:
    recover_key = legend.cap(KeyCommand.RECOVER)
    if status.fault:
        return f"{recover_key} recovers"
    if status.unfinished:
        return (
            f"A crash left {status.unfinished} episode(s) unfinished. "
            f"Press {recover_key} to keep them."
        )
    if status.has_policy and status.driver == "operator":
        return f"The policy is paused. {legend.cap(KeyCommand.POLICY)} lets it drive"
    return ""


def _camera_panel(
    status: RecorderStatus, name: str, legend: KeyLegend, show_overlays: bool
) -> CameraPanel:
    title = name
    if status.policy_cameras is not None:
        title += (
            ": the model sees it" if name in status.policy_cameras else ": hidden from the model"
        )
    panel = CameraPanel(title, _drift_warning(status, name, legend), [], [])
    if not show_overlays:
        return panel
    height, width = status.pictures[name].shape[:2]
    for mark in status.marks:
        if mark.camera == name:
            panel.lines.extend(mark_lines(mark))
    for arrow in status.arrows:
        if arrow.camera == name:
            line, label = arrow_overlay(arrow, width / height, legend.cap)
            panel.lines.append(line)
            panel.labels.append(label)
    return panel


def _drift_warning(status: RecorderStatus, camera: str, legend: KeyLegend) -> str:
    for drift in status.drifts:
        if drift.camera == camera:
            accept = f". Shift+{legend.cap(KeyCommand.RECOVER)} accepts that"
            return f"It {drift.problem}{'' if drift.swapped else accept}"
    return ""


def _arm_panel(status: RecorderStatus, arm: int, legend: KeyLegend) -> ArmPanel:
    force = None
    if status.max_force is not None:
        force = ColouredText(*describe_force(status.forces[arm], status.max_force))
    recent_moves = status.observation.past[-RECENT_UNITS_SHOWN:]
    units = "  ".join(move.executed[arm] for move in reversed(recent_moves))
    state = ColouredText(describe_arm(status.observation.arm_states[arm]), ARM_COLOURS[arm])
    return ArmPanel(state, force, units and f"Newest first: {units}", legend.arm_keys(arm))
