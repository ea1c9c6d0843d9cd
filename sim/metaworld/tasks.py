"""Lists Meta-World's 50 tasks, each with its expert, its instruction and its difficulty group."""

from collections.abc import Callable
from typing import NamedTuple

from showharness import Unit
from showharness.sim.metaworld.experts import carrying, fixtures, pressing, sliding
from showharness.sim.metaworld.experts.scene import ExpertScene


class MetaWorldTask(NamedTuple):
    """What showharness adds to a Meta-World task: an expert and an instruction.

    The expert is a scripted policy. It reads the true scene and returns the next discrete action.
    """

    expert: Callable[[ExpertScene], Unit]
    instruction: str


TASKS = {
    "reach": MetaWorldTask(carrying.reach, "Reach the ball."),
    "push": MetaWorldTask(sliding.push, "Push the puck."),
    "pick-place": MetaWorldTask(carrying.pick_place, "Lift the puck."),
    "door-open": MetaWorldTask(fixtures.door_open, "Open the door."),
    "drawer-open": MetaWorldTask(fixtures.drawer_open, "Open the drawer."),
    "drawer-close": MetaWorldTask(fixtures.drawer_close, "Close the drawer."),
    "button-press-topdown": MetaWorldTask(pressing.button_press_topdown, "Press down the button."),
    "peg-insert-side": MetaWorldTask(carrying.peg_insert_side, "Insert the peg."),
    "window-open": MetaWorldTask(fixtures.window_open, "Open the window."),
    "window-close": MetaWorldTask(fixtures.window_close, "Close the window."),
    "basketball": MetaWorldTask(carrying.basketball, "Dunk the ball."),
    "bin-picking": MetaWorldTask(carrying.bin_picking, "Move the cube to the other bin."),
    "box-close": MetaWorldTask(carrying.box_close, "Put the lid on the box."),
    "button-press": MetaWorldTask(pressing.button_press, "Press the button."),
    "button-press-topdown-wall": MetaWorldTask(
        pressing.button_press_topdown_wall, "Press down the button behind the wall."
    ),
    "button-press-wall": MetaWorldTask(
        pressing.button_press_wall, "Press the button behind the wall."
    ),
    "coffee-button": MetaWorldTask(pressing.coffee_button, "Start the coffee machine."),
    "coffee-pull": MetaWorldTask(sliding.coffee_pull, "Pull the mug from the machine."),
    "coffee-push": MetaWorldTask(sliding.coffee_push, "Push the mug under the machine."),
    "dial-turn": MetaWorldTask(fixtures.dial_turn, "Turn the dial."),
    "door-close": MetaWorldTask(fixtures.door_close, "Close the door."),
    "door-lock": MetaWorldTask(fixtures.door_lock, "Lock the door."),
    "door-unlock": MetaWorldTask(fixtures.door_unlock, "Unlock the door."),
    "faucet-close": MetaWorldTask(fixtures.faucet_close, "Close the faucet."),
    "faucet-open": MetaWorldTask(fixtures.faucet_open, "Open the faucet."),
    "hammer": MetaWorldTask(carrying.hammer, "Hammer the nail."),
    "assembly": MetaWorldTask(carrying.assembly, "Put the ring on the peg."),
    "disassemble": MetaWorldTask(carrying.disassemble, "Take the ring off the peg."),
    "hand-insert": MetaWorldTask(carrying.hand_insert, "Put the block in the hole."),
    "handle-press": MetaWorldTask(pressing.handle_press, "Press the handle."),
    "handle-press-side": MetaWorldTask(pressing.handle_press_side, "Press the side handle."),
    "handle-pull": MetaWorldTask(pressing.handle_pull, "Pull up the handle."),
    "handle-pull-side": MetaWorldTask(pressing.handle_pull_side, "Pull up the side handle."),
    "lever-pull": MetaWorldTask(fixtures.lever_pull, "Raise the lever."),
    "peg-unplug-side": MetaWorldTask(carrying.peg_unplug_side, "Unplug the peg."),
    "pick-out-of-hole": MetaWorldTask(carrying.pick_out_of_hole, "Lift the puck out of the hole."),
    "pick-place-wall": MetaWorldTask(carrying.pick_place_wall, "Lift the puck over the wall."),
    "plate-slide": MetaWorldTask(sliding.plate_slide, "Slide the plate into the cabinet."),
    "plate-slide-back": MetaWorldTask(
        sliding.plate_slide_back, "Slide the plate out of the cabinet."
    ),
    "plate-slide-back-side": MetaWorldTask(
        sliding.plate_slide_back_side, "Slide the plate out of the side cabinet."
    ),
    "plate-slide-side": MetaWorldTask(
        sliding.plate_slide_side, "Slide the plate into the side cabinet."
    ),
    "push-back": MetaWorldTask(sliding.push_back, "Pull the puck back."),
    "push-wall": MetaWorldTask(sliding.push_wall, "Push the puck round the wall."),
    "reach-wall": MetaWorldTask(carrying.reach_wall, "Reach the ball behind the wall."),
    "shelf-place": MetaWorldTask(carrying.shelf_place, "Put the block on the shelf."),
    "soccer": MetaWorldTask(sliding.soccer, "Put the ball in the goal."),
    "stick-pull": MetaWorldTask(carrying.stick_pull, "Pull the thermos with the stick."),
    "stick-push": MetaWorldTask(carrying.stick_push, "Push the thermos with the stick."),
    "sweep": MetaWorldTask(sliding.sweep, "Sweep the block off the table."),
    "sweep-into": MetaWorldTask(sliding.sweep_into, "Sweep the block into the hole."),
}
MT10 = tuple(TASKS)[:10]
"""The tasks of the MT10 benchmark, which `TASKS` lists first."""

TASKS_WITHOUT_GRASP = (
    "button-press",
    "button-press-topdown",
    "button-press-topdown-wall",
    "button-press-wall",
    "coffee-button",
    "dial-turn",
    "door-close",
    "door-lock",
    "door-open",
    "door-unlock",
    "drawer-close",
    "drawer-open",
    "faucet-close",
    "faucet-open",
    "handle-press",
    "handle-press-side",
    "lever-pull",
    "plate-slide",
    "plate-slide-back",
    "plate-slide-back-side",
    "plate-slide-side",
    "reach",
    "reach-wall",
    "window-close",
    "window-open",
)
"""The tasks that the experts do without taking hold of anything."""

HARDER_GROUPS = {
    "medium": (
        "basketball",
        "bin-picking",
        "box-close",
        "coffee-pull",
        "coffee-push",
        "hammer",
        "peg-insert-side",
        "push-wall",
        "soccer",
        "sweep",
        "sweep-into",
    ),
    "hard": ("assembly", "hand-insert", "pick-out-of-hole", "pick-place", "push", "push-back"),
    "very hard": ("disassemble", "pick-place-wall", "shelf-place", "stick-pull", "stick-push"),
}
"""The groups of Seo et al. (2022), which the published scores use. All other tasks are easy."""
DIFFICULTY = dict.fromkeys(TASKS, "easy") | {
    task: group for group, tasks in HARDER_GROUPS.items() for task in tasks
}
"""A map from each task to its difficulty group."""
