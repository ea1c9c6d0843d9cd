"""Adds a final `DONE` step to a successful episode that was stored without one.

Other tools do not record that step, and neither does our recorder when it saves a failure.
"""

from dataclasses import replace
from typing import Any

import pyarrow as pa

from showharness.data.episode_table import EpisodeTable
from showharness.units import Unit

Row = dict[str, Any]
DONE_DELAY_SECONDS = 0.001
"""The `DONE` step is timed this long after the last action, so that timestamps keep increasing."""


def with_done_step(table: EpisodeTable) -> EpisodeTable:
    """Make an imported, successful episode end with one `DONE`. Other episodes do not change."""
    header = table.header
    # Only an imported episode has no seed.
    if header.seed is not None or not header.outcome.success:
        return table
    if Unit.DONE not in table.rows["action"][-1].as_py():
        return append_done_step(table)
    if _ends_with_a_copy(table):
        # In the dataset that the original Show-Harness released, `DONE` is a copy of the last
        # action's row, so its state is out of date.
        return _end_with(table[:-1], table.rows[-1:].to_pylist()[0])
    return table


def append_done_step(table: EpisodeTable) -> EpisodeTable:
    """Add a `DONE` step after the last step.

    No picture was taken after the last action. So the `DONE` step repeats the picture from before
    that action, together with the state that the action commanded.
    """
    (last,) = table.rows[-1:].to_pylist()
    action = [Unit.DONE] * len(last["action"])
    done = last | {
        "step": last["step"] + 1,
        "history": last["history"] + 1,
        "action": action,
        "executed": action,
        "result": "ok",
        "reason": "",
        "excluded": False,
    }
    return _end_with(table, done)


def _end_with(table: EpisodeTable, done: Row) -> EpisodeTable:
    """Append the row `done`, with the last action's pictures and the state after that action."""
    *previous, last = table.rows[-2:].to_pylist()
    # An arm that was blocked or stopped did not reach its setpoint.
    pose = last["setpoint_pose" if last["result"] == "ok" else "state_pose"]
    done = done | {
        "timestamp": last["timestamp"] + DONE_DELAY_SECONDS,
        "state_pose": pose,
        "state_gripper_closed": last["setpoint_gripper_closed"],
        "setpoint_pose": pose,
        "setpoint_gripper_closed": last["setpoint_gripper_closed"],
    }
    # If the last action and `DONE` have the same picture, gripper state and previous move, a model
    # would see one observation with two labels. The action is then left out of training.
    same_previous_move = previous and previous[0]["executed"] == last["executed"]
    if same_previous_move and done["state_gripper_closed"] == last["state_gripper_closed"]:
        last["excluded"] = True
    tail = pa.Table.from_pylist([last, done], table.rows.schema)
    rows = pa.concat_tables([table.rows[:-1], tail])
    return replace(table, rows=rows, pictures=[*table.pictures, table.pictures[-1]])


def _ends_with_a_copy(table: EpisodeTable) -> bool:
    """True if the last two steps have the same time and the same pictures."""
    times = table.rows["timestamp"]
    return len(table) > 1 and times[-1] == times[-2] and table.pictures[-1] == table.pictures[-2]
