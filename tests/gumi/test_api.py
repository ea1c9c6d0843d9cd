import base64
import io
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image

from showharness.data.episodes import read_episodes
from showharness.data.info import describe_dataset
from showharness.data.journal import recover_episodes


def test_an_agent_records_with_no_window(headless, data):
    recorder = headless(rig="sim-piper-dual", task="handover")
    post = recorder.request
    seen = post("/start", {"task": "递给右臂 {task}"})[1]
    assert post("/step", {"action": ["MV_UP", "still"]})[1]["move"]["result"] == "ok"
    assert post("/start", {})[0] == 409
    post("/step", {"action": "MV_FWD MV_FWD"})
    assert post("/undo", b"")[1]["steps"] == 1
    post("/step", {"action": "STILL GRASP", "subtask": "take it", "scale": 0.5})
    assert post("/save", {})[1]["episodes"] == 1
    post("/step", {"action": "MV_UP MV_UP"})
    post("/discard", {})
    post("/step", {"action": "MV_UP MV_UP"})
    recorder.process.send_signal(signal.SIGTERM)
    assert recorder.process.wait(60) == 0

    saved, stopped = read_episodes(data)
    first, second, _ = steps = saved.steps()
    assert [" ".join(step.action) for step in steps] == ["MV_UP STILL", "STILL GRASP", "DONE DONE"]
    assert {(step.source, step.observation.task) for step in steps} == {
        ("agent", "递给右臂 {task}")
    }
    assert (second.observation.subtask, second.move.step_m) == ("take it", 0.01)
    shown = Image.open(io.BytesIO(base64.b64decode(seen["images"]["wrist_left"])))
    assert np.array_equal(shown, first.observation.images["wrist_left"])
    assert stopped.header.outcome.end_reason == "interrupted"


def slowly(*chunks):
    """The refusal is sent before the body has all come."""
    for chunk in chunks:
        time.sleep(0.1)
        yield chunk


def test_a_bad_request_is_named_and_moves_nothing(headless):
    recorder = headless()
    before, up = recorder.status["arm_states"], {"action": "MV_UP"}
    for route, body, token, status, message in [
        ("/observation", None, "", 401, "token"),
        ("/step", up, "wrong", 401, "token"),
        ("/step", None, None, 404, "POST /start"),
        ("/step", b"{", None, 400, "Invalid JSON"),
        ("/step", {"action": "JUMP"}, None, 400, "MV_FWD"),
        ("/step", up | {"speed": 1}, None, 400, "speed"),
        ("/step", {"action": "MV_UP MV_UP"}, None, 409, "Give 1 unit"),
        ("/step", {"action": []}, None, 409, "Give 1 unit"),
        ("/step", up | {"scale": 100}, None, 400, "scale"),
        ("/save", slowly(b'{"success":', b" false}"), None, 411, "chunks"),
        ("/start", {"task": "a\0"}, None, 409, "control character"),
        ("/start", {"task": "a" * 20_000}, None, 413, "at most"),
        ("/save", {}, None, 409, "nothing to save"),
        ("/undo", {}, None, 409, "no step"),
    ]:
        code, reply = recorder.request(route, body, token)
        assert (code, message in reply["error"]) == (status, True), reply
    assert len(recorder.request("/step", {"action": "x " * 7000})[1]["error"]) < 3000
    assert (recorder.status["arm_states"], recorder.status["steps"]) == (before, 0)
    sockets = psutil.Process(recorder.process.pid).net_connections()
    assert {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


@pytest.mark.skipif(sys.platform != "linux", reason="limits a running process's files")
def test_a_disk_that_takes_no_more_stops_the_recorder_and_loses_nothing(headless, data):
    recorder = headless()
    recorder.request("/step", {"action": "MV_UP"})
    recorder.request("/save", {})
    psutil.Process(recorder.process.pid).rlimit(psutil.RLIMIT_FSIZE, (150_000, 150_000))
    shown = 0
    while (reply := recorder.request("/step", {"action": "RT_YAW_CW"}))[0] == 200:
        shown = reply[1]["steps"]
    _, errors = recorder.process.communicate(timeout=60)
    assert (reply[0], recorder.process.returncode, len(errors.splitlines())) == (507, 1, 1)
    assert "File too large. The episodes saved so far are safe" in errors
    recover_episodes(data)
    assert (shown > 0, describe_dataset(data).steps) == (True, 2 + shown)
    assert not list(data.glob(".journal/*"))


@pytest.mark.slow
def test_killed_recorders_lose_no_step_that_they_reported():
    script = Path(__file__).parents[2] / "benchmarks" / "kills.py"
    output = subprocess.check_output([sys.executable, script, "--kills", "4"], text=True)
    assert "0 episodes wrong" in output
    assert ", 0 steps" not in output
