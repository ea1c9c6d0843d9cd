"""A file through which a stand-in shares its true state, and is told to go wrong."""

import numpy as np

FIELDS = np.dtype(
    [
        ("qpos", float, 32),  # laid out as in the simulated rig that mirrors it
        ("target", float, 7),
        ("closed", bool),
        ("ticks", int),
        ("moves", int),
        ("reflex", bool),
        ("silent", bool),
        ("frozen", bool),
        ("bump", float),
        ("leftover", float),  # an acceleration of every joint, reported as the next move starts
    ]
)


def open_board(path, mode="r+"):
    return np.memmap(path, FIELDS, mode, shape=())
