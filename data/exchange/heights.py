"""Converts an imported episode's z from the robot's base frame to the height above the table."""

import pyarrow as pa

from showharness.data.episode_table import EpisodeTable
from showharness.errors import ShowHarnessError

MAX_BELOW_TABLE_M = 0.02
"""If a gripper would be further below the table than this, the table's height must be wrong."""


def with_table_heights(episode: EpisodeTable, table_z: float | None) -> EpisodeTable:
    """Return an imported episode with z measured from the table.

    Args:
        table_z: The table's z in the robot's base frame, in metres. It replaces any value that
            was applied before. With None, nothing changes.
    """
    header, rows = episode.header, episode.rows
    # An episode with a seed was not imported, so its z is already the height above the table.
    if table_z is None or table_z == header.table_z or header.seed is not None:
        return episode
    offset = table_z - (header.table_z or 0)
    poses = {name: _subtract_z(rows[name], offset) for name in ("state_pose", "setpoint_pose")}
    heights = (pose[2] for arm_poses in poses["state_pose"] for pose in arm_poses)
    depths = [-height for height in heights if height < -MAX_BELOW_TABLE_M]
    if depths:
        raise ShowHarnessError(
            f"With the table at {table_z} m, the gripper goes {100 * max(depths):.0f} cm under it. "
            "Give --table-height the z that `ee_pose` has when the fingertips touch the table."
        )
    return episode.with_columns(**poses).with_header(table_z=table_z)


def _subtract_z(column: pa.ChunkedArray, offset: float) -> list[list[tuple[float, ...]]]:
    """Lower every pose in a column, which holds one pose for each step and arm."""
    lowered = []
    for arm_poses in column.to_pylist():
        lowered.append([(x, y, z - offset, *quaternion) for x, y, z, *quaternion in arm_poses])
    return lowered
