"""From heights in a robot's base frame to heights above the table."""

import pyarrow as pa

from showharness.data.editing import with_columns
from showharness.data.schema import header_of, with_header
from showharness.errors import ShowHarnessError

BELOW_TABLE_M = 0.02
"""No gripper is measured to be further under the table than this."""


def above_table(episode: pa.Table, table_z: float | None) -> pa.Table:
    """Measure an imported episode's heights from `table_z`, in place of any earlier one."""
    header = header_of(episode.schema)
    if table_z is None or table_z == header.table_z or header.seed is not None:
        return episode
    drop = table_z - (header.table_z or 0)
    poses = {name: _lowered(episode[name], drop) for name in ("state_pose", "setpoint_pose")}
    heights = (pose[2] for arms in poses["state_pose"] for pose in arms)
    if under := [-z for z in heights if z < -BELOW_TABLE_M]:
        raise ShowHarnessError(
            f"With the table at {table_z} m, the gripper goes {100 * max(under):.0f} cm under it. "
            "Give --table-height the z that `ee_pose` has when the fingertips touch the table."
        )
    schema = with_header(episode.schema, header.model_copy(update={"table_z": table_z}))
    return with_columns(episode, **poses).cast(schema)


def _lowered(poses: pa.ChunkedArray, drop: float) -> list[list[tuple[float, ...]]]:
    return [[(x, y, z - drop, *turn) for x, y, z, *turn in arms] for arms in poses.to_pylist()]
