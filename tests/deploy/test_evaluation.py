import json

import av
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from showharness import ShowHarnessError
from showharness.data.video import FPS
from showharness.deploy.evaluation import evaluate
from showharness.deploy.evaluation.report import wilson_interval


@given(st.integers(0, 200), st.integers(0, 200))
def test_the_interval_is_scipys(successes, failures):
    if trials := successes + failures:
        expected = binomtest(successes, trials).proportion_ci(method="wilson")
        assert wilson_interval(successes, trials) == pytest.approx(tuple(expected))


def test_each_episode_leaves_a_video(tmp_path):
    report = evaluate("sim-piper", "lift", "expert", range(5, 7), tmp_path)
    assert json.loads((tmp_path / "report.json").read_text())["successes"] == 2
    for trial in report.trials:
        with av.open(str(tmp_path / f"seed-{trial.seed}.mp4")) as video:
            frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
        assert len(frames) == trial.steps + FPS
        assert abs(frames[0].astype(int) - frames[-1]).mean() > 5
    with pytest.raises(ShowHarnessError, match="other seeds"):
        evaluate("sim-piper", "lift", "random", range(5, 6), tmp_path)


def test_running_out_of_steps_is_a_failure_with_its_reason():
    report = evaluate("sim-franka", "lift", "expert", range(2), max_steps=3)
    assert (report.successes, report.end_reasons) == (0, {"max_steps": 2})
