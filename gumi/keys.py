"""The key map. Keys go by position, and are named as on a US keyboard."""

from dataclasses import dataclass

import pygame

from showharness.units import Unit

KEYS: dict[Unit, tuple[str, str]] = {
    Unit.MV_FWD: ("W", "I"),
    Unit.MV_BACK: ("S", "K"),
    Unit.MV_LEFT: ("A", "J"),
    Unit.MV_RIGHT: ("D", "L"),
    Unit.MV_UP: ("R", "U"),
    Unit.MV_DOWN: ("F", "H"),
    Unit.RT_YAW_CCW: ("Z", "N"),
    Unit.RT_YAW_CW: ("X", "M"),
    Unit.RT_ROLL_LEFT: ("Q", "Comma"),
    Unit.RT_ROLL_RIGHT: ("E", "Period"),
    Unit.RT_PITCH_FWD: ("T", "O"),
    Unit.RT_PITCH_BACK: ("G", "Semicolon"),
    Unit.GRASP: ("Space", "RShift"),
}
"""For the only or the left arm, then for the right. `GRASP`'s key releases a closed gripper."""

SAVE = (pygame.KSCAN_RETURN, pygame.KSCAN_KP_ENTER)
DISCARD = pygame.KSCAN_DELETE
QUIT = pygame.KSCAN_ESCAPE
COMMANDS = (
    "Enter: DONE and save     left Shift+Enter: save as failed     Delete: discard     Esc: quit"
)


@dataclass(frozen=True)
class Binding:
    arm: int
    unit: Unit


def bindings(arms: int) -> dict[int, Binding]:
    """By SDL scancode."""
    return {
        getattr(pygame, f"KSCAN_{names[arm].upper()}"): Binding(arm, unit)
        for unit, names in KEYS.items()
        for arm in range(arms)
    }
