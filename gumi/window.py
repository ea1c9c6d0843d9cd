"""The recorder's window: it turns keys into jobs for the rig's thread, and draws the status."""

import os
import time
from collections.abc import Callable
from concurrent.futures import Future

import pygame

from showharness.errors import Fault, ShowHarnessError
from showharness.gumi.arbiter import ControlArbiter
from showharness.gumi.display import SHORTCUT_MODIFIERS, open_window
from showharness.gumi.key_events import (
    END_KEY_DURING_GRAB,
    KEYBOARD_LOST,
    SHIFT_KEYS,
    KeyEventReader,
)
from showharness.gumi.key_timing import KeyTimer
from showharness.gumi.keys import STEP_SCALES, ActionKey, Binding, KeyCommand, KeyMap, scancode
from showharness.gumi.recording import DatasetRecording
from showharness.gumi.rig_thread import RigThread
from showharness.gumi.screen import draw_recorder
from showharness.gumi.widgets import ScreenKeyboard, TextInput
from showharness.gumi.x11 import connect_to_x_server
from showharness.types import Move
from showharness.units import Action

POLL_TIMEOUT_MS = 5
"""The longest wait for an event before the loop checks for key repeats and a new status."""
MOVING_COMMANDS = (KeyCommand.UNDO, KeyCommand.HOME, KeyCommand.POLICY)
"""These commands can move the arm. Like action keys, they are refused if they arrive late."""


class RecorderWindow:
    """The recorder's event loop. It never waits for the arm, so the stop key always works."""

    _key_reader: KeyEventReader

    def __init__(self, rig_thread: RigThread, keys: KeyMap) -> None:
        self._rig_thread = rig_thread
        self._keys = keys
        self._bindings = _bindings_by_scancode(keys)
        self._keyboard = ScreenKeyboard()
        self._key_timer = KeyTimer(
            arm_count=len(rig_thread.status.observation.arm_states),
            is_down=lambda key: self._key_reader.is_down(scancode(keys[key])),
        )
        self._pending_move: Future[Move] | None = None
        self._text_input: TextInput | None = None
        self._pending_shift: ActionKey | None = None
        """The action of a Shift key that is down.

        The action is delayed, because the operator may be about to press Shift+Enter.
        """
        self._show_help = False
        self._should_quit = False

    def run(self) -> None:
        """Open the window, and handle events until the operator quits or the rig's thread ends."""
        # A click on the stop key must work even if it is the click that focuses the window.
        os.environ.setdefault("SDL_MOUSE_FOCUS_CLICKTHROUGH", "1")
        with self._rig_thread.stopping_at_exit(), connect_to_x_server() as x_server:
            open_window("GUMI")
            self._key_reader = KeyEventReader(self._keyboard, x_server)
            drawn_status = None
            while not (self._should_quit or self._rig_thread.stopped.is_set()):
                events = self._key_reader.poll(POLL_TIMEOUT_MS)
                for event in events:
                    self._handle_event(event)
                if self._should_quit:
                    return
                self._submit_action(self._key_timer.tick(time.monotonic(), self._poll_move()))
                status = self._rig_thread.status
                had_input = any(event.type != pygame.MOUSEMOTION for event in events)
                if status is not drawn_status or had_input:
                    draw_recorder(
                        status, self._keys, self._keyboard, self._text_input, self._show_help
                    )
                    drawn_status = status

    def _handle_event(self, event: pygame.Event) -> None:
        if event.type == pygame.QUIT:
            self._should_quit = True
        elif event.type == KEYBOARD_LOST:
            self._release_all_keys()
        elif self._is_stop_key(event):
            self._rig_thread.stop()
            self._release_all_keys()
        elif self._text_input:
            if not self._text_input.handle(event):
                self._text_input = None
        elif event.type == pygame.KEYUP:
            self._on_key_up(event)
        elif event.type == pygame.KEYDOWN and event.fresh:
            self._on_key_down(event)

    def _is_stop_key(self, event: pygame.Event) -> bool:
        """Return whether this is a stop key.

        A stop key works with any modifier key, and (with one exception) also while the operator
        types a text.
        """
        if event.type == END_KEY_DURING_GRAB:
            return True
        if event.type != pygame.KEYDOWN:
            return False
        # The one exception: with Num Lock on, the keypad's End types a 1 into a text.
        if self._text_input and event.scancode == pygame.KSCAN_KP_1 and event.mod & pygame.KMOD_NUM:
            return False
        return self._bindings.get(event.scancode) is KeyCommand.STOP

    def _release_all_keys(self) -> None:
        self._pending_shift = None
        self._key_timer.release_all()

    def _on_key_up(self, event: pygame.Event) -> None:
        key = self._bindings.get(event.scancode)
        if isinstance(key, ActionKey):
            if key == self._pending_shift:
                self._pending_shift = None
                self._press(key, pygame.KMOD_NONE, event.late)
            self._key_timer.key_up(key)

    def _on_key_down(self, event: pygame.Event) -> None:
        """Handle a new press.

        Shift can be an action key, but it is also needed for Shift+Enter and `?`. So the action of
        Shift is executed only when Shift is released with no other key pressed, or when it is
        pressed together with another action key.
        """
        binding = self._bindings.get(event.scancode)
        pending_shift = self._pending_shift
        self._pending_shift = None
        if event.mod & SHORTCUT_MODIFIERS:
            return
        if isinstance(binding, ActionKey) and not event.late:
            if event.scancode in SHIFT_KEYS and not self._key_timer.is_waiting:
                self._pending_shift = binding
                return
            if pending_shift:
                self._press(pending_shift, event.mod, late=False)
        self._press(binding, event.mod, event.late)

    def _press(self, binding: Binding | None, modifiers: int, late: bool) -> None:
        """Do what a key is bound to.

        `late` means that the window was stalled and got the key late. Such a key never moves the
        arm.
        """
        if late and (isinstance(binding, ActionKey) or binding in MOVING_COMMANDS):
            self._rig_thread.submit(_refuse_late_key)  # this still takes control from a policy
        elif isinstance(binding, ActionKey):
            self._show_help = False
            self._submit_action(self._key_timer.key_down(binding, time.monotonic()))
        elif binding:
            # An action key may still be waiting for a key of the other arm. It was pressed before
            # this command, so it is executed first.
            self._submit_action(self._key_timer.flush(time.monotonic()))
            if binding not in STEP_SCALES:
                self._key_timer.release_all()
            self._run_command(binding, with_shift=bool(modifiers & pygame.KMOD_SHIFT))

    def _run_command(self, command: KeyCommand, with_shift: bool) -> None:
        submit = self._rig_thread.submit
        status = self._rig_thread.status
        help_was_open = self._show_help
        self._show_help = False
        match command:
            case KeyCommand.SAVE:
                submit(lambda arbiter: arbiter.save(success=not with_shift))
            case KeyCommand.UNDO:
                submit(ControlArbiter.undo, moves=True)
            case KeyCommand.DISCARD:
                submit(ControlArbiter.discard)
            case KeyCommand.FREE:
                submit(lambda arbiter: arbiter.recording.toggle_free_drive())
            case KeyCommand.HOME:
                submit(ControlArbiter.go_home, starts_motion=True)
            case KeyCommand.POLICY if status.driver == "policy":
                # Do not toggle here. If the policy has stopped by itself after `status` was taken,
                # a toggle would start it again.
                submit(ControlArbiter.pause_policy, takes_over=False)
            case KeyCommand.POLICY:
                submit(ControlArbiter.toggle_policy, takes_over=False, starts_motion=True)
            case KeyCommand.RECOVER if with_shift and status.drifts and not status.fault:
                submit(ControlArbiter.accept_cameras, takes_over=False)
            case KeyCommand.RECOVER:
                submit(ControlArbiter.recover, takes_over=False)
            case KeyCommand.PREVIOUS_TASK:
                submit(lambda arbiter: arbiter.recording.cycle_task(-1), takes_over=False)
            case KeyCommand.NEXT_TASK:
                submit(lambda arbiter: arbiter.recording.cycle_task(1), takes_over=False)
            case KeyCommand.FINE | KeyCommand.NORMAL | KeyCommand.COARSE:
                submit(lambda arbiter: arbiter.set_scale(STEP_SCALES[command]), takes_over=False)
            case KeyCommand.TASK:
                self._open_text_input("Task", status.observation.task, DatasetRecording.set_task)
            case KeyCommand.SUBTASK:
                self._open_text_input(
                    "Subtask", status.observation.subtask, DatasetRecording.set_subtask
                )
            case KeyCommand.HELP if not help_was_open:
                self._show_help = True
                # A policy must not move the arm while the help is open, because the help hides the
                # camera views, and Esc then only closes the help.
                submit(ControlArbiter.take_over)
            case KeyCommand.QUIT if not help_was_open:
                self._should_quit = True

    def _open_text_input(
        self, title: str, old_text: str, set_text: Callable[[DatasetRecording, str], None]
    ) -> None:
        def on_enter(text: str) -> None:
            self._rig_thread.submit(lambda arbiter: set_text(arbiter.recording, text))

        # Take control from a policy first, because the action keys cannot do so while the operator
        # types.
        self._rig_thread.submit(ControlArbiter.take_over)
        self._text_input = TextInput(title, old_text, on_enter)

    def _submit_action(self, action: Action | None) -> None:
        if action:
            self._pending_move = self._rig_thread.submit(
                lambda arbiter: arbiter.press(action), moves=True
            )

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
    raise ShowHarnessError("The window was stalled, so keys came late and moved nothing.")
