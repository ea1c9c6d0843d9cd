"""Prints what the real frankx offers. Run under Python 3.9: see `make frankx`."""

import json
from importlib import import_module

import frankx  # noqa: F401

_frankx = import_module("_frankx")  # as the driver does: it loads only after frankx
NAMES = {
    "Robot": "__init__ move stop read_once recover_from_errors set_load "
    "set_dynamic_rel velocity_rel",
    "Gripper": "__init__ grasp move read_once",
    "JointMotion": "__init__",
    "RobotState": "q robot_mode O_T_EE F_T_EE",
    "GripperState": "width max_width",
}


def signatures(member):
    lines = [
        line.split(". ", 1)[-1] for line in (member.__doc__ or "").splitlines() if "->" in line
    ]
    return [line for line in lines if "Motion" not in line or "JointMotion" in line]


api = {
    "exceptions": sorted(name for name in dir(_frankx) if name.endswith("Exception")),
    "modes": sorted(_frankx.RobotMode.__members__),
}
for kind, members in NAMES.items():
    api[kind] = {m: signatures(getattr(getattr(_frankx, kind), m)) for m in members.split()}
print(json.dumps(api, indent=1))
