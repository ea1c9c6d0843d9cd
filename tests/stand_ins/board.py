"""A file through which a stand-in shares its true state, and is told to go wrong."""

import numpy as np

TRAIL_MS, TRAIL = 10, 4096
FIELDS = np.dtype(
    [
        ("qpos", float, 64),  # laid out as in the simulated rig that mirrors it
        ("target", float, 7),
        ("closed", bool),
        ("ticks", int),
        ("moves", int),
        ("trail", float, (TRAIL, 7)),  # the first arm's joints, every TRAIL_MS, in a ring
        ("force", float),  # MuJoCo's own, between the first arm and all else
        ("peak", float),
        ("layout", float, 64),  # what `qpos` becomes when `lay_out` is set
        ("fixtures", float, (4, 7)),  # poses of the bodies that stay put, the obstacle last
        ("lay_out", bool),
        ("spring", float, 5),  # N/m, and the plane that it pushes from: a normal and an offset
        ("reflex", bool),
        ("silent", bool),
        ("singular", bool),
        ("unhomed", bool),
        ("jammed", bool),
        ("frozen", bool),
        ("bump", float),
        ("leftover", float),  # an acceleration of every joint, reported as the next move starts
    ]
)


def open_board(path, mode="r+"):
    return np.memmap(path, FIELDS, mode, shape=())
