"""Meta-World's tasks, each with its expert, our instruction for it, and its difficulty group."""

from collections.abc import Callable
from typing import NamedTuple

from showharness import Unit
from showharness.sim.metaworld.experts import carrying, fixtures, pressing, sliding
from showharness.sim.metaworld.experts.scene import Scene


class Task(NamedTuple):
    expert: Callable[[Scene], Unit]
    instruction: str


TASKS = {
    "reach": Task(carrying.reach, "Reach the ball."),
    "push": Task(sliding.push, "Push the puck."),
    "pick-place": Task(carrying.pick_place, "Lift the puck."),
    "door-open": Task(fixtures.door_open, "Open the door."),
    "drawer-open": Task(fixtures.drawer_open, "Open the drawer."),
    "drawer-close": Task(fixtures.drawer_close, "Close the drawer."),
    "button-press-topdown": Task(pressing.button_press_topdown, "Press down the button."),
    "peg-insert-side": Task(carrying.peg_insert_side, "Insert the peg."),
    "window-open": Task(fixtures.window_open, "Open the window."),
    "window-close": Task(fixtures.window_close, "Close the window."),
    "basketball": Task(carrying.basketball, "Dunk the ball."),
    "bin-picking": Task(carrying.bin_picking, "Move the cube to the other bin."),
    "box-close": Task(carrying.box_close, "Put the lid on the box."),
    "button-press": Task(pressing.button_press, "Press the button."),
    "button-press-topdown-wall": Task(
        pressing.button_press_topdown_wall, "Press down the button behind the wall."
    ),
    "button-press-wall": Task(pressing.button_press_wall, "Press the button behind the wall."),
    "coffee-button": Task(pressing.coffee_button, "Start the coffee machine."),
    "coffee-pull": Task(sliding.coffee_pull, "Pull the mug from the machine."),
    "coffee-push": Task(sliding.coffee_push, "Push the mug under the machine."),
    "dial-turn": Task(fixtures.dial_turn, "Turn the dial."),
    "door-close": Task(fixtures.door_close, "Close the door."),
    "door-lock": Task(fixtures.door_lock, "Lock the door."),
    "door-unlock": Task(fixtures.door_unlock, "Unlock the door."),
    "faucet-close": Task(fixtures.faucet_close, "Close the faucet."),
    "faucet-open": Task(fixtures.faucet_open, "Open the faucet."),
    "hammer": Task(carrying.hammer, "Hammer the nail."),
    "assembly": Task(carrying.assembly, "Put the ring on the peg."),
    "disassemble": Task(carrying.disassemble, "Take the ring off the peg."),
    "hand-insert": Task(carrying.hand_insert, "Put the block in the hole."),
    "handle-press": Task(pressing.handle_press, "Press the handle."),
    "handle-press-side": Task(pressing.handle_press_side, "Press the side handle."),
    "handle-pull": Task(pressing.handle_pull, "Pull up the handle."),
    "handle-pull-side": Task(pressing.handle_pull_side, "Pull up the side handle."),
    "lever-pull": Task(fixtures.lever_pull, "Raise the lever."),
    "peg-unplug-side": Task(carrying.peg_unplug_side, "Unplug the peg."),
    "pick-out-of-hole": Task(carrying.pick_out_of_hole, "Lift the puck out of the hole."),
    "pick-place-wall": Task(carrying.pick_place_wall, "Lift the puck over the wall."),
    "plate-slide": Task(sliding.plate_slide, "Slide the plate into the cabinet."),
    "plate-slide-back": Task(sliding.plate_slide_back, "Slide the plate out of the cabinet."),
    "plate-slide-back-side": Task(
        sliding.plate_slide_back_side, "Slide the plate out of the side cabinet."
    ),
    "plate-slide-side": Task(sliding.plate_slide_side, "Slide the plate into the side cabinet."),
    "push-back": Task(sliding.push_back, "Pull the puck back."),
    "push-wall": Task(sliding.push_wall, "Push the puck round the wall."),
    "reach-wall": Task(carrying.reach_wall, "Reach the ball behind the wall."),
    "shelf-place": Task(carrying.shelf_place, "Put the block on the shelf."),
    "soccer": Task(sliding.soccer, "Put the ball in the goal."),
    "stick-pull": Task(carrying.stick_pull, "Pull the thermos with the stick."),
    "stick-push": Task(carrying.stick_push, "Push the thermos with the stick."),
    "sweep": Task(sliding.sweep, "Sweep the block off the table."),
    "sweep-into": Task(sliding.sweep_into, "Sweep the block into the hole."),
}
MT10 = tuple(TASKS)[:10]

HARDER = {
    "medium": "basketball bin-picking box-close coffee-pull coffee-push hammer peg-insert-side "
    "push-wall soccer sweep sweep-into",
    "hard": "assembly hand-insert pick-out-of-hole pick-place push push-back",
    "very hard": "disassemble pick-place-wall shelf-place stick-pull stick-push",
}
"""The groups of Seo et al. (2022), which the published scores use. All other tasks are easy."""
DIFFICULTY = dict.fromkeys(TASKS, "easy") | {
    task: group for group, tasks in HARDER.items() for task in tasks.split()
}
