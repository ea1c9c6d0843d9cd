"""The recorder's event loop. It never waits for the arm."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

import pygame

from showharness.errors import Fault
from showharness.gumi import screen
from showharness.gumi.display import SHORTCUTS, events, open_window
from showharness.gumi.keys import Binding, Command, KeyMap, Steer, scancode
from showharness.gumi.pilot import Pilot
from showharness.gumi.steering import Steering
from showharness.gumi.widgets import Keyboard, TextLine
from showharness.gumi.worker import Worker
from showharness.types import Move
from showharness.units import Action

TICK_MS = 5
SHIFT_KEYS = (pygame.KSCAN_LSHIFT, pygame.KSCAN_RSHIFT)
Job = Callable[[Pilot], None]
TAKING_OVER: dict[Command, Job] = {
    Command.UNDO: Pilot.undo,
    Command.DISCARD: Pilot.discard,
    Command.FREE: lambda pilot: pilot.recording.toggle_free(),
    Command.HOME: Pilot.go_home,
}
IN_PASSING: dict[Command, Job] = {
    Command.POLICY: Pilot.toggle_policy,
    Command.PREVIOUS_TASK: lambda pilot: pilot.recording.turn_task(-1),
    Command.NEXT_TASK: lambda pilot: pilot.recording.turn_task(1),
    Command.RECOVER: Pilot.recover,
} | {command: partial(Pilot.set_scale, scale=scale) for command, scale in screen.SCALES.items()}


class Window:
    def __init__(self, worker: Worker, keys: KeyMap) -> None:
        self._worker, self._keys = worker, keys
        self._bindings = {scancode(key): binding for binding, key in keys.items()}
        if keypad_too := self._bindings.get(pygame.KSCAN_RETURN):
            self._bindings.setdefault(pygame.KSCAN_KP_ENTER, keypad_too)
        self._bindings.setdefault(pygame.KSCAN_SLASH, Command.HELP)  # where ? is
        self._steering, self._keyboard = Steering(len(worker.status.seen.arm_states)), Keyboard()
        self._moving: Future[Move] | None = None
        self._line: TextLine | None = None
        self._shift: Steer | None = None
        """A Shift key that steers, while it is down and may yet be meant for Enter or `?`."""
        self._help = self._quit = False
        self._away = False
        """Focus is lost. X may still send keys to the window under the pointer."""

    def run(self) -> None:
        """Until the operator quits, or the rig's thread stops."""
        open_window("GUMI")
        drawn = None
        while not (self._quit or self._worker.stopped.is_set()):
            for event in (arrived := events(TICK_MS)):
                self._handle(self._keyboard.translate(event))
            self._steer(self._steering.tick(time.monotonic(), self._arm_is_free()))
            status = self._worker.status
            if status is not drawn or any(e.type != pygame.MOUSEMOTION for e in arrived):
                screen.draw(drawn := status, self._keys, self._keyboard, self._line, self._help)

    def _handle(self, event: pygame.Event) -> None:
        if event.type == pygame.QUIT:
            self._quit = True
        elif event.type == pygame.WINDOWFOCUSLOST:
            self._steering.let_go()
            self._shift, self._away = None, True
        elif event.type == pygame.WINDOWFOCUSGAINED:
            self._away = False
        elif event.type == pygame.KEYDOWN and self._bindings.get(event.scancode) is Command.STOP:
            self._worker.stop()  # whatever else is held down, or being typed
            self._shift = None
            self._steering.let_go()
        elif self._line:
            self._line = self._line if self._line.handle(event) else None
        elif event.type == pygame.KEYUP and isinstance(
            key := self._bindings.get(event.scancode), Steer
        ):
            if key == self._shift:
                self._shift = None
                self._press(key, 0)
            self._steering.up(key)
        elif event.type == pygame.KEYDOWN and not (self._away or event.mod & SHORTCUTS):
            self._key_down(event.scancode, event.mod)

    def _key_down(self, code: int, mod: int) -> None:
        """Shift steers when it is let go alone, or at once with the other arm's key."""
        binding, shift, self._shift = self._bindings.get(code), self._shift, None
        if isinstance(binding, Steer) and code in SHIFT_KEYS and not self._steering.waiting:
            self._shift = binding
            return
        if isinstance(binding, Steer) and shift:
            self._press(shift, mod)
        self._press(binding, mod)

    def _press(self, binding: Binding | None, mod: int) -> None:
        if isinstance(binding, Steer):
            self._help = False
            self._steer(self._steering.down(binding, time.monotonic()))
        elif binding:
            self._steer(self._steering.flush(time.monotonic()))
            if binding not in screen.SCALES:
                self._steering.let_go()
            self._command(binding, mod)

    def _command(self, command: Command, mod: int) -> None:
        ask, seen = self._worker.ask, self._worker.status.seen
        was_open, self._help = self._help, False
        if command is Command.SAVE:
            ask(lambda pilot: pilot.save(success=not mod & pygame.KMOD_SHIFT))
        elif command in TAKING_OVER:
            ask(TAKING_OVER[command], moves=command is Command.UNDO)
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
