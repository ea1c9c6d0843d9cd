"""The `DONE` that other tools do not record."""

from typing import Any

import pyarrow as pa

from showharness.data.schema import header_of
from showharness.units import Unit

Row = dict[str, Any]
LATER_S = 0.001


def with_done(episode: pa.Table) -> pa.Table:
    """End an imported success with one `DONE`. Any other episode stays as it is.

    No picture follows the last action, so `DONE` has the one before it, and the state that the
    action commanded. If the gripper's state and the newest move are the same for both, the action
    is excluded, as one observation would get two labels.
    """
    header = header_of(episode.schema)
    if header.seed is not None or not header.outcome.success:
        return episode
    *rows, done = episode[max(0, len(episode) - 3) :].to_pylist()
    start = episode[: len(episode) - len(rows) - 1]
    if Unit.DONE not in done["action"]:
        rows, done = [*rows, done], _done_after(done)
    elif not (rows and _is_copy(done, rows[-1])):
        return episode
    last = rows[-1]
    done |= {
        "timestamp": last["timestamp"] + LATER_S,
        "state_pose": last["setpoint_pose"],
        "state_gripper_closed": last["setpoint_gripper_closed"],
        "setpoint_pose": last["setpoint_pose"],
        "setpoint_gripper_closed": last["setpoint_gripper_closed"],
    }
    repeats = len(rows) > 1 and rows[-2]["executed"] == last["executed"]
    last["excluded"] |= repeats and done["state_gripper_closed"] == last["state_gripper_closed"]
    return pa.concat_tables([start, pa.Table.from_pylist([*rows, done], episode.schema)])


def _done_after(last: Row) -> Row:
    action = [Unit.DONE] * len(last["action"])
    counts = {name: last[name] + 1 for name in ("step", "history")}
    return last | counts | {"action": action, "executed": action, "excluded": False}


def _is_copy(done: Row, last: Row) -> bool:
    """The released dataset's own `DONE` repeats the last row, with the gripper as it was before."""
    return all(done[k] == last[k] for k in last if k == "timestamp" or k.startswith("image_"))
