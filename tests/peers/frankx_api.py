"""Prints, as JSON, the parts of the real frankx's API that our driver uses.

`make frankx` runs this under Python 3.9, and compares the output with the copy in tests/fixtures.
"""

import json
from importlib import import_module

import frankx  # noqa: F401

_frankx = import_module("_frankx")  # as the driver does: it loads only after frankx
MEMBERS_BY_CLASS = {
    "Robot": "__init__ move stop read_once recover_from_errors set_load "
    "set_dynamic_rel velocity_rel",
    "Gripper": "__init__ grasp move read_once",
    "JointMotion": "__init__",
    "RobotState": "q robot_mode O_T_EE F_T_EE",
    "GripperState": "width max_width",
}


def signatures(member):
    """Return the signatures in a member's docstring, without those for other kinds of motion."""
    lines = [
        line.split(". ", 1)[-1] for line in (member.__doc__ or "").splitlines() if "->" in line
    ]
    return [line for line in lines if "Motion" not in line or "JointMotion" in line]


api = {
    "exceptions": sorted(name for name in dir(_frankx) if name.endswith("Exception")),
    "modes": sorted(_frankx.RobotMode.__members__),
}
for class_name, members in MEMBERS_BY_CLASS.items():
    frankx_class = getattr(_frankx, class_name)
    api[class_name] = {name: signatures(getattr(frankx_class, name)) for name in members.split()}
print(json.dumps(api, indent=1))
