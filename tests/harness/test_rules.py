import pytest
from stand_ins.scripted_policy import ScriptedPolicy, executed_units

from showharness import ShowHarnessError
from showharness.deploy.harness_file import HarnessFile
from showharness.interpreters.rig import open_rig


def rules(*each):
    return "".join(f"[[rules]]\n{rule.replace('; ', chr(10))}\n" for rule in each)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("each", "says", "ran"),
    [
        (['do = "MV_UP"; times = 2'], "MV_LEFT", "UP UP LEFT"),
        (['do = "mv_up MV_BACK"; proposes = "MV_FWD"'], "MV_LEFT MV_FWD", "LEFT UP BACK LEFT"),
        (['do = "RELEASE"; gripper = " Empty"'], "GRASP", "GRASP RELEASE GRASP"),
        (['do = "MV_UP"; idle = 2'], "MV_LEFT MV_RIGHT", "LEFT RIGHT LEFT UP LEFT"),
        (['do = "MV_LEFT"; above = 0.14; times = 1'], "MV_UP", "UP UP LEFT UP"),
        (['do = "MV_LEFT"; below = 0.08; times = 1'], "MV_DOWN", "DOWN DOWN LEFT DOWN"),
        (['do = "MV_UP"; times = 1', 'do = "MV_FWD"; times = 1'], "MV_LEFT", "UP FWD LEFT"),
    ],
)
def test_a_rule_runs_only_when_its_trigger_holds(each, says, ran, franka, play):
    """The arm starts 11 cm up."""
    franka.cameras.clear()
    _, moves, _ = play(
        franka, rules(*each), ScriptedPolicy(*says.split()), max_steps=len(ran.split())
    )
    assert executed_units(moves).replace("MV_", "") == ran


def test_a_refusal_ends_one_rule_and_can_start_another(franka, play):
    franka.cameras.clear()
    each = 'do = "MV_UP"; blocked = true', f"do = {['MV_LEFT'] * 8}; times = 2"
    _, moves, _ = play(franka, rules(*each), ScriptedPolicy("MV_FWD"), max_steps=16)
    refused = [move.result for move in moves].index("refused")
    assert executed_units(moves[refused - 1 : refused + 3]) == "MV_LEFT STILL MV_UP MV_FWD"


def test_the_other_arm_holds_still(franka, play):
    text = rules('do = "MV_UP"; arm = 1; proposes = "GRASP"')
    with open_rig("sim-piper-dual", "handover") as rig:
        _, moves, _ = play(rig, text, ScriptedPolicy("GRASP MV_UP", "MV_UP GRASP"), max_steps=2)
    assert executed_units(moves) == "GRASP MV_UP STILL MV_UP"
    with pytest.raises(ShowHarnessError, match="one arm"):
        play(franka, text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (rules('do = "MV_UP"', 'do = "JUMP"'), "in rule 2, do.0: Input should be 'MV_FWD'"),
        (rules('do = "MV_UP DONE"'), "only the policy says DONE"),
        (rules('do = "MV_UP"; above = 0.2; below = 0.1'), "Swap them"),
        (rules('do = "MV_UP"; time = 2'), "write times"),
        ('[[rule]]\ndo = "MV_UP"', r"only \[\[rules\]\] takes two"),
    ],
)
def test_a_mistake_names_its_rule(text, message, harness):
    with pytest.raises(ShowHarnessError, match=message):
        HarnessFile.read(harness(text))
