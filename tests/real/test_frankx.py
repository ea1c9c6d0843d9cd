"""frankx has no wheel for this Python. Its double admits only the real one's recorded API."""

import json
import re
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from tiny_models import FIXTURES

from showharness import Fault
from showharness.interpreters.arms import franka
from showharness.interpreters.arms.frankx import FrankxDriver, FrankxSettings

API = json.loads((FIXTURES / "frankx-0.2.0-api.json").read_text())
TYPES = {"float": (int, float), "str": str, "bool": bool}


def fits(signature, arguments, keywords):
    parameters = re.findall(r"(\w+): ([\w.\[\]]+)( = )?", signature)[1:]
    given = dict(zip((name for name, _, _ in parameters), arguments, strict=False)) | keywords

    def right(value, kind):
        if size := re.fullmatch(r"List\[float\[(\d+)\]\]", kind):
            return isinstance(value, list) and len(value) == int(size[1])
        return isinstance(value, TYPES[kind]) if kind in TYPES else kind.endswith(value.kind)

    known = len(arguments) <= len(parameters) and given.keys() <= {p[0] for p in parameters}
    return known and all(
        right(given[n], kind) if n in given else default for n, kind, default in parameters
    )


class SdkDouble:
    def __init__(self, kind, calls, answers):
        self.__dict__.update(kind=kind, calls=calls, answers=answers)

    def __setattr__(self, name, value):
        assert name in API[self.kind]
        self.calls.append((name, (value,), {}))

    def __getattr__(self, name):
        signatures = API[self.kind][name]
        if not signatures:
            return self.answers[name]

        def call(*arguments, **keywords):
            assert any(fits(signature, arguments, keywords) for signature in signatures), name
            self.calls.append((f"{self.kind}.{name}", arguments, keywords))
            if name == "read_once":
                return SdkDouble(f"{self.kind}State", self.calls, self.answers)
            return self.answers.get(f"{self.kind}.{name}", lambda: True)()

        return call


def test_every_call_fits_the_real_api_and_a_collision_is_never_retried(monkeypatch):
    calls, stopped = [], threading.Event()
    answers = {
        "q": [0.0] * 7,
        "robot_mode": SimpleNamespace(name="Idle"),
        "width": 0.03,
        "max_width": 0.08,
        "O_T_EE": [1, 0, 0, 0, 0, -1, 0, 0, 0, 0, -1, 0, 0.088, 0, 0.826, 1],
        "F_T_EE": [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0.1, 1],
    }

    def constructor(kind):
        def build(*arguments, **keywords):
            (double := SdkDouble(kind, calls, answers)).__getattr__("__init__")(
                *arguments, **keywords
            )
            return double

        return build

    sdk = {name: type(name, (Exception,), {}) for name in API["exceptions"]}
    sdk |= {kind: constructor(kind) for kind in ("Robot", "Gripper", "JointMotion")}
    monkeypatch.setitem(sys.modules, "frankx", SimpleNamespace())
    monkeypatch.setitem(sys.modules, "_frankx", SimpleNamespace(**sdk))
    monkeypatch.setattr(franka, "round_trip_ms", lambda _: 0)
    driver = FrankxDriver(FrankxSettings(driver="frankx", address="127.0.0.1"))
    assert calls[0][2]["repeat_on_error"] is False
    assert set(franka.MODE_MESSAGES) < set(API["modes"])

    def finish():
        while driver.moving():
            pass

    driver.check()
    assert driver.flange() == pytest.approx(driver.chain.frames(np.zeros(7))[-1])
    assert driver.force() is None
    answers["max_width"] = 0
    with pytest.raises(Fault, match="not been homed"):
        driver.grip(closed=False)
    answers["max_width"] = 0.08
    driver.grip(closed=True)
    driver.grip(closed=False)
    driver.move(np.full(7, 0.1), 0.5)
    finish()
    assert ("velocity_rel", (pytest.approx(0.2 / 2.61),), {}) in calls
    assert driver.width() == 0.03
    answers["Robot.move"] = lambda: False  # which is how it tells of a reflex
    driver.move(np.full(7, 0.1), 0.5)
    with pytest.raises(Fault, match="stopped"):
        finish()
    driver.recover()
    answers |= {"Robot.move": lambda: stopped.wait(30), "Robot.stop": stopped.set}
    driver.move(np.full(7, 0.1), 0.5)
    driver.hold()
    assert (stopped.is_set(), driver.moving()) == (True, False)
    driver.close()
