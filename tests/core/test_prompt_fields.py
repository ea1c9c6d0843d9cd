"""What an observation puts into a prompt, spelt out."""

from dataclasses import replace

import numpy as np

from showharness import ArmState, Observation
from showharness.vlm.prompt import PromptSpec, fill_template

SPEC = PromptSpec(
    template="Task: {task}{subtask}\n{pictures}{state}",
    picture="<image>",
    answer_lead="",
    answer_end="<end>",
    cameras=("wrist", "scene"),
    picture_size=4,
    history=0,
)
OPEN = ArmState((0.3, -0.1, 0.126, 1, 0, 0, 0), (), 0.08, gripper_closed=False)
OBSERVATION = Observation("Lift it.", "", {}, (OPEN,))


def text(**changes):
    return fill_template(SPEC.template, pictures="", **SPEC.fields(replace(OBSERVATION, **changes)))


def test_the_pictures_are_in_the_adapters_order_and_not_the_rigs():
    shades = {"scene": 1, "side": 2, "wrist": 3}
    images = {name: np.full((4, 4, 3), shade, np.uint8) for name, shade in shades.items()}
    assert [p[0, 0, 0] for p in SPEC.pictures(replace(OBSERVATION, images=images))] == [3, 1]


def test_a_subtask_follows_the_task_when_there_is_one():
    assert text() == "Task: Lift it.\nHeight 13 cm, open"
    assert text(subtask="reach") == "Task: Lift it. Now: reach\nHeight 13 cm, open"


def test_each_arm_is_described_left_first_and_an_empty_grasp_is_not_holding():
    empty = replace(OPEN, gripper_width=0.003, gripper_closed=True)
    full = ArmState((0.3, 0.1, 0.02, 1, 0, 0, 0), (), 0.005, gripper_closed=True)
    assert text(arm_states=(empty, full)).endswith("\nHeight 13 cm, closed; Height 2 cm, holding")
