"""A pause in the feedback, or in this program, is never mistaken for an arm that has stopped."""

import time

import numpy as np
import pytest
from stand_ins.in_memory_rig import execute_step, open_in_memory_rig

from showharness import Fault, Unit
from showharness.interpreters.arms import piper_link
from showharness.interpreters.rig import open_rig

PAUSE_S = 0.6
"""Twice as long as the stillness that ends a step."""


@pytest.fixture
def patient_piper(piper, monkeypatch):
    """No pause here counts as a lost link, however busy the machine is."""
    monkeypatch.setattr(piper_link, "STALE_AGE_S", 10)
    return piper


def test_fingers_that_close_while_the_feedback_pauses_hold_nothing(patient_piper):
    arm, paused = patient_piper.arm, []
    report = arm._report

    def report_with_a_pause():
        if not paused or time.monotonic() > paused[0] + PAUSE_S:
            report()
        if not paused and arm.width() < 0.04:
            paused.append(time.monotonic())

    arm._report = report_with_a_pause
    with open_rig(patient_piper.file, "Try") as rig:
        assert execute_step(rig, Unit.GRASP)
        state = rig.arms["arm"].state()
    assert paused
    assert (state.gripper_width < 0.002, state.holding) == (True, False)


def test_a_grip_is_not_judged_by_a_width_from_before_a_pause_of_this_program(patient_piper):
    with open_rig(patient_piper.file, "Try") as rig:
        driver, widths, paused = rig.arms["arm"].driver, [], []
        read = driver.width

        def read_and_pause():
            widths.append(read())
            if widths[-1] > 0.06 or paused:
                return widths[-1]
            paused.append(True)
            time.sleep(PAUSE_S)
            return widths[-2]  # as when no report came between two readings

        driver.width, patient_piper.arm.finger_speed = read_and_pause, 0.02
        assert execute_step(rig, Unit.GRASP)
        assert paused
        assert patient_piper.arm.width() < 0.002


def test_an_arm_that_still_settles_is_not_blocked_by_a_pause_of_this_program(tmp_path, install):
    with open_in_memory_rig(tmp_path, install) as rig:
        driver = rig.arms["arm"].driver
        read, waypoints = driver.joints, []

        def move(joints, seconds):
            """It stands for 10 readings, and then takes 20 more to arrive."""
            waypoints[:] = [read()] * 10 + list(np.linspace(read(), joints, 20))

        def read_and_pause():
            if waypoints:
                driver.put(waypoints.pop(0))
            if len(waypoints) == 24:
                time.sleep(PAUSE_S)
            return read()

        driver.move, driver.joints = move, read_and_pause
        assert execute_step(rig, Unit.MV_LEFT)


def test_feedback_that_stays_late_is_a_fault_that_names_the_cause(patient_piper):
    bus = patient_piper.arm.bus
    send = bus.send

    def send_late(message):
        message.timestamp = time.time() - 0.2
        send(message)

    with open_rig(patient_piper.file, "Try") as rig:
        assert execute_step(rig, Unit.MV_RIGHT)
        driver, start = rig.arms["arm"].driver, patient_piper.truth()
        bus.send, bus.preserve_timestamps = send_late, True
        patient_piper.wait(100)
        assert [finding.name for finding in driver.findings() if not finding.ok] == ["latency"]
        with pytest.raises(Fault, match="more than 50 ms late"):
            execute_step(rig, Unit.MV_LEFT)
    assert start.distance_to(patient_piper.truth())[0] < 0.001
