"""The board: a memory-mapped file that a test shares with a simulated arm and its cameras.

The arm writes its true state there, for the test to check and for the cameras to draw. The test
writes there to arrange the scene and to cause faults. A file is used because the simulated
Franka, and often the command under test, run in other processes.
"""

import numpy as np

TRAIL_INTERVAL_MS = 10
"""The time between two rows of the board's `trail`."""
TRAIL_LENGTH = 4096
"""The number of rows in `trail`, after which the oldest row is overwritten."""

BOARD_FIELDS = np.dtype(
    [
        # The true state, which the arm writes. With two arms, "the arm" is the first.
        ("qpos", float, 64),  # MuJoCo's positions, in the order of the matching simulated rig
        ("target", float, 7),  # the joint angles that the arm is told to reach
        ("closed", bool),  # whether the gripper is told to close
        ("ticks", int),  # the simulated time, in milliseconds
        ("moves", int),  # the number of motions that the Franka has started
        ("trail", float, (TRAIL_LENGTH, 7)),  # the arm's recent joint angles, as a ring buffer
        ("force", float),  # MuJoCo's contact force between the arm and everything else, in N
        ("peak", float),  # the largest `force` since the test last set this to zero
        # The scene, which the test writes.
        ("layout", float, 64),  # what `qpos` becomes when `lay_out` is set
        ("fixtures", float, (4, 7)),  # the poses of the fixed bodies, with the obstacle last
        ("lay_out", bool),  # asks the arm to apply `layout`, and is cleared when that is done
        ("spring", float, 5),  # a plane that pushes the hand: N/m, a normal, and an offset in m
        # The Franka's faults. A Piper's are attributes of `PiperResponder`.
        ("reflex", bool),  # it is stopped by a collision reflex, which a real contact also sets
        ("silent", bool),  # it neither reads commands nor sends its state
        ("singular", bool),  # it reports zero force at the tool, as it does near a singularity
        ("unhomed", bool),  # its gripper reports a maximum width of zero, as before homing
        ("jammed", bool),  # its fingers do not move
        ("leftover", float),  # an acceleration of every joint, reported as the next move starts
        # The cameras' faults.
        ("frozen", bool),  # they repeat their last picture exactly
        ("bump", float),  # their pictures shift sideways by this many pixels, as after a knock
    ]
)


def open_board(path, mode="r+"):
    """Return the board in this file. The mode "w+" creates it, filled with zeros."""
    return np.memmap(path, BOARD_FIELDS, mode, shape=())
