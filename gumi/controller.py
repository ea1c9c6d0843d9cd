"""What each key does. The window and the page each pass their keys to a controller, by name."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import pygame

from showharness.errors import Fault, ShowHarnessError
from showharness.gumi.arbiter import ControlArbiter
from showharness.gumi.key_timing import KeyTimer
from showharness.gumi.keys import (
    SHIFT_KEYS,
    STEP_SCALES,
    ActionKey,
    Binding,
    KeyCommand,
    KeyMap,
    find_scancode,
    scancode,
)
from showharness.gumi.message import DroppedPresses
from showharness.gumi.recording import DatasetRecording
from showharness.gumi.rig_thread import DroppedMoveError, RigThread
from showharness.types import Move
from showharness.units import Action

TIMELY_COMMANDS = (
    KeyCommand.UNDO,
    KeyCommand.HOME,
    KeyCommand.STILL,
    KeyCommand.POLICY,
    KeyCommand.POLICY_STEP,
    KeyCommand.RECOVER,
    KeyCommand.SAVE,
    KeyCommand.DISCARD,
    KeyCommand.RETRY,
)
"""Like action keys, these commands are refused if they arrive late.

They can move the arm, clear a later stop, or end an episode whose last moves were dropped.
"""
LATE_REASON = "the keys came late"


@dataclass(frozen=True)
class TextPrompt:
    """A request for a line of text."""

    title: str
    old_text: str
    set_text: Callable[[DatasetRecording, str], None]


class KeyController:
    """Turns keys into jobs for the rig's thread. It never waits, so the stop key always works.

    Keys have the names of a key map, such as `W` or `Space`. A name that no key has does nothing.

    Args:
        is_down: Returns whether the key with this name is down at this moment.
    """

    def __init__(self, rig_thread: RigThread, keys: KeyMap, is_down: Callable[[str], bool]) -> None:
        self.keys = keys
        self.prompt: TextPrompt | None = None
        """While there is a prompt, only the stop key works. `enter_text` ends it."""
        self.show_help = False
        self.show_overlays = True
        self.dropped = DroppedPresses()
        self._rig_thread = rig_thread
        self._bindings = _bindings_by_scancode(keys)
        self._key_timer = KeyTimer(
            arm_count=len(rig_thread.status.observation.arm_states),
            is_down=lambda key: is_down(keys[key]),
        )
        self._pending_move: Future[Move] | None = None
        self._pending_shift: ActionKey | None = None
        """The action of a Shift key that is down. The operator may be about to press Enter."""

    def is_stop_key(self, key: str) -> bool:
        """Return whether this key stops the arm. It does so with any modifier key, at any time."""
        return self._bindings.get(find_scancode(key)) is KeyCommand.STOP

    def stop(self) -> None:
        """Stop the arms at once."""
        self._rig_thread.stop()
        self.release_all()

    def refuse(self, key: str, reason: str) -> None:
        """Drop a press with a warning. The quit key still stops the arm, as it always does."""
        self.dropped.add(reason)
        if self._bindings.get(find_scancode(key)) is KeyCommand.QUIT:
            self.stop()

    def key_down(
        self, key: str, *, shift: bool = False, shortcut: bool = False, late: bool = False
    ) -> None:
        """Handle a new press.

        Shift can be an action key, but it is also needed for Shift+Enter and `?`. So the action of
        Shift is executed only when Shift is released with no other key pressed, or when it is
        pressed together with another action key.

        Args:
            shortcut: Whether Ctrl, Alt or the Windows key is down. Then only the stop key works.
            late: Whether the press was delayed on its way here. Such a key never moves the arm.
        """
        code = find_scancode(key)
        binding = self._bindings.get(code)
        pending_shift, self._pending_shift = self._pending_shift, None
        if binding is KeyCommand.STOP:
            self.stop()
        if binding is KeyCommand.STOP or shortcut or self.prompt:
            return
        if isinstance(binding, ActionKey) and not late:
            if code in SHIFT_KEYS and not self._key_timer.is_waiting:
                self._pending_shift = binding
                return
            if pending_shift:
                self._press(pending_shift, shift, late=False)
        self._press(binding, shift, late)

    def key_up(self, key: str, *, late: bool = False) -> None:
        """Handle the release of a key."""
        binding = self._bindings.get(find_scancode(key))
        if isinstance(binding, ActionKey):
            if binding == self._pending_shift:
                self._pending_shift = None
                self._press(binding, shift=False, late=late)
            self._key_timer.key_up(binding)

    def release_all(self) -> None:
        """Treat all keys as released."""
        self._pending_shift = None
        self._key_timer.release_all()

    def enter_text(self, text: str | None) -> None:
        """Answer the prompt, or with None cancel it."""
        prompt, self.prompt = self.prompt, None
        if prompt and text is not None:
            self._rig_thread.submit(lambda arbiter: prompt.set_text(arbiter.recording, text))
        elif text is not None:
            self.dropped.add("the link was renewed, so type the text again")

    def tick(self) -> None:
        """Make the step that is due, such as the repeat of a held key. Call it every few ms."""
        was_waiting = self._key_timer.is_waiting
        action = self._key_timer.tick(time.monotonic(), self._poll_move())
        if was_waiting and not (action or self._key_timer.is_waiting):
            self.dropped.add(LATE_REASON)
        self._submit_action(action)

    def _press(self, binding: Binding | None, shift: bool, late: bool) -> None:
        if self._rig_thread.status.question and binding not in (None, KeyCommand.SAVE):
            self._submit(ControlArbiter.cancel_question, takes_over=False)
            if binding is KeyCommand.QUIT:  # only a simulator asks, so no real arm needs stopping
                return
        if late and (isinstance(binding, ActionKey) or binding in TIMELY_COMMANDS):
            self.dropped.add(LATE_REASON)
            self._rig_thread.submit(_refuse_late_key)  # this still takes control from a policy
        elif isinstance(binding, ActionKey):
            self.show_help = False
            self._submit_action(self._key_timer.key_down(binding, time.monotonic()))
        elif binding:
            # An action key may still be waiting for a key of the other arm. It was pressed before
            # this command, so it is executed first.
            self._submit_action(self._key_timer.flush(time.monotonic()))
            if binding not in (*STEP_SCALES, KeyCommand.OVERLAYS):
                self._key_timer.release_all()
            help_was_open, self.show_help = self.show_help, False
            if not (help_was_open and binding in (KeyCommand.HELP, KeyCommand.QUIT)):
                self._run_command(binding, shift)

    def _run_command(self, command: KeyCommand, shift: bool) -> None:
        submit = self._submit
        status = self._rig_thread.status
        match command:
            case KeyCommand.SAVE:
                submit(lambda arbiter: arbiter.save_or_ask(success=not shift))
            case KeyCommand.UNDO:
                submit(ControlArbiter.undo, moves=True)
            case KeyCommand.DISCARD:
                submit(ControlArbiter.discard)
            case KeyCommand.RETRY:
                submit(ControlArbiter.retry)
            case KeyCommand.STILL:
                submit(ControlArbiter.stay_still, moves=True)
            case KeyCommand.FREE:
                submit(lambda arbiter: arbiter.recording.toggle_free_drive())
            case KeyCommand.HOME:
                submit(ControlArbiter.go_home, starts_motion=True)
            case KeyCommand.POLICY | KeyCommand.POLICY_STEP if status.driver == "policy":
                # Do not toggle here. If the policy has stopped by itself after `status` was taken,
                # a toggle would start it again.
                submit(ControlArbiter.pause_policy, takes_over=False)
            case KeyCommand.POLICY | KeyCommand.POLICY_STEP:
                once = command is KeyCommand.POLICY_STEP
                submit(lambda arbiter: arbiter.toggle_policy(once), False, starts_motion=True)
            case KeyCommand.RECOVER if shift and status.drifts and not status.fault:
                submit(lambda arbiter: arbiter.cameras.accept(), takes_over=False)
            case KeyCommand.RECOVER:
                submit(ControlArbiter.recover, takes_over=False)
            case KeyCommand.PREVIOUS_TASK | KeyCommand.NEXT_TASK:
                offset = 1 if command is KeyCommand.NEXT_TASK else -1
                submit(lambda arbiter: arbiter.recording.cycle_task(offset), takes_over=False)
            case KeyCommand.NEXT_SUBTASK:
                offset = -1 if shift else 1
                submit(lambda arbiter: arbiter.recording.change_subtask(offset), takes_over=False)
            case KeyCommand.FINE | KeyCommand.NORMAL | KeyCommand.COARSE:
                submit(lambda arbiter: arbiter.set_scale(STEP_SCALES[command]), takes_over=False)
            case KeyCommand.TASK:
                self._ask(
                    TextPrompt("Task", status.observation.task, DatasetRecording.correct_task)
                )
            case KeyCommand.SUBTASK:
                subtask = status.observation.subtask
                self._ask(TextPrompt("Subtask", subtask, DatasetRecording.set_subtask))
            case KeyCommand.OVERLAYS:
                self.show_overlays = not self.show_overlays
            case KeyCommand.HELP:
                self.show_help = True
                # A policy must not move the arm while the help is open, because the help hides the
                # camera views, and Esc then only closes the help.
                submit(ControlArbiter.take_over)
            case KeyCommand.QUIT:
                self._rig_thread.request_end()

    def _ask(self, prompt: TextPrompt) -> None:
        # Take control from a policy first, because the action keys cannot do so while the operator
        # types.
        self._submit(ControlArbiter.take_over)
        self.prompt = prompt

    def _submit(
        self,
        job: Callable[[ControlArbiter], Any],
        takes_over: bool = True,
        moves: bool = False,
        starts_motion: bool = False,
    ) -> Future[Any]:
        future = self._rig_thread.submit(job, takes_over, moves, starts_motion)
        future.add_done_callback(self._count_if_dropped)
        return future

    def _count_if_dropped(self, future: Future[Any]) -> None:
        if isinstance(future.exception(), DroppedMoveError):
            self.dropped.add("the arm was still moving")

    def _submit_action(self, action: Action | None) -> None:
        if action:
            self._pending_move = self._submit(lambda arbiter: arbiter.press(action), moves=True)

    def _poll_move(self) -> bool:
        """Return whether the arm is idle, and forget a move that has finished.

        If that move failed, this also stops all key repeats.
        """
        if self._pending_move and self._pending_move.done():
            error = self._pending_move.exception()
            refused_or_blocked = not error and self._pending_move.result().result != "ok"
            if isinstance(error, Fault) or refused_or_blocked:
                self._key_timer.release_all()
            self._pending_move = None
        return self._pending_move is None


def _bindings_by_scancode(keys: KeyMap) -> dict[int, Binding]:
    """Return the key map by scancode, with a few extra keys if the map does not use them."""
    bindings = {scancode(key): binding for binding, key in keys.items()}
    if pygame.KSCAN_RETURN in bindings:
        bindings.setdefault(pygame.KSCAN_KP_ENTER, bindings[pygame.KSCAN_RETURN])
    bindings.setdefault(pygame.KSCAN_SLASH, KeyCommand.HELP)  # the key that has `?` on it
    bindings.setdefault(pygame.KSCAN_END, KeyCommand.STOP)
    bindings.setdefault(pygame.KSCAN_KP_1, KeyCommand.STOP)  # the keypad's End
    return bindings


def _refuse_late_key(_: ControlArbiter) -> None:
    raise ShowHarnessError("The window or the link was stalled, so keys came late and did nothing.")
