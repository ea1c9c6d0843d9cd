"""The recorder's event loop. It never waits for the arm."""

import os
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

import pygame

from showharness.errors import Fault, ShowHarnessError
from showharness.gumi import screen
from showharness.gumi.display import SHORTCUTS, open_window
from showharness.gumi.keys import Binding, Command, KeyMap, Steer, scancode
from showharness.gumi.pilot import Pilot
from showharness.gumi.presses import END_IN_GRAB, KEYS_LOST, SHIFT_KEYS, Presses
from showharness.gumi.steering import Steering
from showharness.gumi.widgets import Keyboard, TextLine
from showharness.gumi.worker import Worker
from showharness.gumi.x11 import x_server
from showharness.types import Move
from showharness.units import Action

TICK_MS = 5
Job = Callable[[Pilot], None]
TAKING_OVER: dict[Command, Job] = {
    Command.UNDO: Pilot.undo,
    Command.DISCARD: Pilot.discard,
    Command.FREE: lambda pilot: pilot.recording.toggle_free(),
    Command.HOME: Pilot.go_home,
}
IN_PASSING: dict[Command, Job] = {
    Command.PREVIOUS_TASK: lambda pilot: pilot.recording.turn_task(-1),
    Command.NEXT_TASK: lambda pilot: pilot.recording.turn_task(1),
} | {command: partial(Pilot.set_scale, scale=scale) for command, scale in screen.SCALES.items()}
MOVING = (Command.UNDO, Command.HOME, Command.POLICY)


class Window:
    _presses: Presses

    def __init__(self, worker: Worker, keys: KeyMap) -> None:
        self._worker, self._keys = worker, keys
        self._bindings = {scancode(key): binding for binding, key in keys.items()}
        if keypad_too := self._bindings.get(pygame.KSCAN_RETURN):
            self._bindings.setdefault(pygame.KSCAN_KP_ENTER, keypad_too)
        self._bindings.setdefault(pygame.KSCAN_SLASH, Command.HELP)  # where ? is
        for end in (pygame.KSCAN_END, pygame.KSCAN_KP_1):
            self._bindings.setdefault(end, Command.STOP)
        self._keyboard = Keyboard()
        self._steering = Steering(
            len(worker.status.seen.arm_states), lambda k: self._presses.is_down(scancode(keys[k]))
        )
        self._moving: Future[Move] | None = None
        self._line: TextLine | None = None
        self._shift: Steer | None = None
        """A Shift key that steers, while it is down and may yet be meant for Enter or `?`."""
        self._help = self._quit = False

    def run(self) -> None:
        """Until the operator quits, or the rig's thread stops."""
        os.environ.setdefault("SDL_MOUSE_FOCUS_CLICKTHROUGH", "1")  # for a click on the stop key
        with self._worker.stopping_at_exit(), x_server() as server:
            open_window("GUMI")
            self._presses, drawn = Presses(self._keyboard, server), None
            while not (self._quit or self._worker.stopped.is_set()):
                for event in (arrived := self._presses.poll(TICK_MS)):
                    self._handle(event)
                if self._quit:
                    return
                self._steer(self._steering.tick(time.monotonic(), self._arm_is_free()))
                status = self._worker.status
                if status is not drawn or any(e.type != pygame.MOUSEMOTION for e in arrived):
                    screen.draw(drawn := status, self._keys, self._keyboard, self._line, self._help)

    def _handle(self, event: pygame.Event) -> None:
        if event.type == pygame.QUIT:
            self._quit = True
        elif event.type == KEYS_LOST:
            self._let_go()
        elif event.type == END_IN_GRAB or (event.type == pygame.KEYDOWN and self._stops(event)):
            self._worker.stop()
            self._let_go()
        elif self._line:
            self._line = self._line if self._line.handle(event) else None
        elif event.type == pygame.KEYUP:
            self._key_up(event)
        elif event.type == pygame.KEYDOWN and event.fresh:
            self._key_down(event)

    def _stops(self, event: pygame.Event) -> bool:
        """Whatever else is held down or being typed, except the keypad's 1 as part of a text."""
        if self._line and event.scancode == pygame.KSCAN_KP_1 and event.mod & pygame.KMOD_NUM:
            return False
        return self._bindings.get(event.scancode) is Command.STOP

    def _let_go(self) -> None:
        self._shift = None
        self._steering.let_go()

    def _key_up(self, event: pygame.Event) -> None:
        if isinstance(key := self._bindings.get(event.scancode), Steer):
            if key == self._shift:
                self._shift = None
                self._press(key, 0, event.late)
            self._steering.up(key)

    def _key_down(self, event: pygame.Event) -> None:
        """Shift steers when it is let go alone, or at once with the other arm's key."""
        binding, shift, self._shift = self._bindings.get(event.scancode), self._shift, None
        if event.mod & SHORTCUTS:
            return
        if isinstance(binding, Steer) and not event.late:
            if event.scancode in SHIFT_KEYS and not self._steering.waiting:
                self._shift = binding
                return
            if shift:
                self._press(shift, event.mod, late=False)
        self._press(binding, event.mod, event.late)

    def _press(self, binding: Binding | None, mod: int, late: bool) -> None:
        if late and (isinstance(binding, Steer) or binding in MOVING):
            self._worker.ask(_too_late)  # which still takes the arm from a policy
        elif isinstance(binding, Steer):
            self._help = False
            self._steer(self._steering.down(binding, time.monotonic()))
        elif binding:
            self._steer(self._steering.flush(time.monotonic()))
            if binding not in screen.SCALES:
                self._steering.let_go()
            self._command(binding, mod)

    def _command(self, command: Command, mod: int) -> None:
        ask, status = self._worker.ask, self._worker.status
        seen = status.seen
        was_open, self._help = self._help, False
        if command is Command.SAVE:
            ask(lambda pilot: pilot.save(success=not mod & pygame.KMOD_SHIFT))
        elif command in TAKING_OVER:
            ask(TAKING_OVER[command], moves=command is Command.UNDO, starts=command is Command.HOME)
        elif command is Command.POLICY and status.driver == "policy":
            ask(Pilot.pause_policy, takes_over=False)  # also if it has just stopped by itself
        elif command is Command.POLICY:
            ask(Pilot.toggle_policy, takes_over=False, starts=True)
        elif command is Command.RECOVER:
            accepts = mod & pygame.KMOD_SHIFT and status.drifts and not status.fault
            ask(Pilot.accept_cameras if accepts else Pilot.recover, takes_over=False)
        elif command in IN_PASSING:
            ask(IN_PASSING[command], takes_over=False)
        elif command is Command.TASK:
            self._type("Task", seen.task, lambda text: ask(lambda p: p.recording.set_task(text)))
        elif command is Command.SUBTASK:
            self._type("Subtask", seen.subtask, lambda t: ask(lambda p: p.recording.set_subtask(t)))
        elif command is Command.HELP and not was_open:
            self._help = True
            ask(Pilot.take_over)  # the page hides the cameras, and Esc only closes it
        else:
            self._quit = not was_open

    def _type(self, title: str, old: str, accept: Callable[[str], object]) -> None:
        self._worker.ask(Pilot.take_over)  # no key could stop a policy while the line has them all
        self._line = TextLine(title, old, accept)

    def _steer(self, keys: Action | None) -> None:
        if keys:
            self._moving = self._worker.ask(lambda pilot: pilot.press(keys), moves=True)

    def _arm_is_free(self) -> bool:
        """A held key stops repeating at the first step that is refused, blocked or stopped."""
        if self._moving and self._moving.done():
            error = self._moving.exception()
            if isinstance(error, Fault) or (not error and self._moving.result().result != "ok"):
                self._steering.let_go()
            self._moving = None
        return self._moving is None


def _too_late(_: Pilot) -> None:
    raise ShowHarnessError("The window was stalled, so keys came late and moved nothing.")
