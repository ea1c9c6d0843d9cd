"""Adds a final `DONE` step to an imported episode, because other tools do not record one."""

from dataclasses import replace
from typing import Any

import pyarrow as pa

from showharness.data.episode_table import EpisodeTable
from showharness.units import Unit

Row = dict[str, Any]
DONE_DELAY_SECONDS = 0.001
"""The `DONE` step is timed this long after the last action, so that timestamps keep increasing."""


def with_done_step(table: EpisodeTable) -> EpisodeTable:
    """Make an imported, successful episode end with one `DONE`. Other episodes do not change.

    No picture was taken after the last action. So the `DONE` step repeats the picture from before
    that action, together with the state that the action commanded.
    """
    header = table.header
    # Only an imported episode has no seed.
    if header.seed is not None or not header.outcome.success:
        return table

    # Only the last 3 rows are needed: the `DONE`, the last action, and the action before it.
    tail_start = max(0, len(table) - 3)
    rows = table.rows[tail_start:].to_pylist()
    pictures = list(table.pictures)
    if Unit.DONE not in rows[-1]["action"]:
        done = _done_row_after(rows[-1])
        pictures.append(pictures[-1])
    elif _ends_with_a_copy(table):
        # In the dataset that the original Show-Harness released, `DONE` is a copy of the last
        # action's row, so its state is out of date.
        done = rows.pop()
    else:
        return table

    last = rows[-1]
    done |= {
        "timestamp": last["timestamp"] + DONE_DELAY_SECONDS,
        "state_pose": last["setpoint_pose"],
        "state_gripper_closed": last["setpoint_gripper_closed"],
        "setpoint_pose": last["setpoint_pose"],
        "setpoint_gripper_closed": last["setpoint_gripper_closed"],
    }
    # If the last action and `DONE` have the same picture, gripper state and previous move, a model
    # would see one observation with two labels. The action is then left out of training.
    same_previous_move = len(rows) > 1 and rows[-2]["executed"] == last["executed"]
    if same_previous_move and done["state_gripper_closed"] == last["state_gripper_closed"]:
        last["excluded"] = True
    tail = pa.Table.from_pylist([*rows, done], table.rows.schema)
    return replace(table, rows=pa.concat_tables([table.rows[:tail_start], tail]), pictures=pictures)


def _done_row_after(last: Row) -> Row:
    action = [Unit.DONE] * len(last["action"])
    return last | {
        "step": last["step"] + 1,
        "history": last["history"] + 1,
        "action": action,
        "executed": action,
        "excluded": False,
    }


def _ends_with_a_copy(table: EpisodeTable) -> bool:
    """True if the last two steps have the same time and the same pictures."""
    times = table.rows["timestamp"]
    return len(table) > 1 and times[-1] == times[-2] and table.pictures[-1] == table.pictures[-2]
