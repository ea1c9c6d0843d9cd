"""Suggests edits of a harness that might fix a set of failures: plugins to turn on, and rules.

A *rule* belongs to the `rules` plugin. It runs a few fixed *units* (named steps, such as `MV_UP`)
when its conditions are true. `failure_analysis` defines the symptoms.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from showharness.improve.evolve.edits import HarnessChange
from showharness.improve.evolve.failure_analysis import FailurePoint, Symptom
from showharness.units import Unit

HEIGHT_MARGIN_M = 0.005
"""A rule's range of heights reaches this far beyond the heights at which the failures happened."""
PLUGIN_FIXES: dict[Symptom, list[HarnessChange]] = {
    "carries nothing": [{"recovery": {"tries": 10}}],
    "missed grasp": [{"recovery": {"tries": 10, "rise": 2}}],
    "blocked": [{"guard": {"tries": 30}}],
    "dithering": [{"guard": {"tries": 30, "patience": 3}}],
    "slow": [{"adaptive_step": {}}, {"guard": {"tries": 30}}],
}
"""The plugins and their settings that may help against each symptom."""


@dataclass(frozen=True)
class CandidateEdit:
    """One plugin to turn on or one rule to add, and the symptom that it is meant to fix."""

    symptom: Symptom
    change: HarnessChange

    def __str__(self) -> str:
        ((name, section),) = self.change.items()
        if name == "rules":
            name, section = "a rule", section[0]
        settings = []
        for key, value in section.items():
            text = " ".join(value) if key == "do" else value
            settings.append(f"{key} {text}")
        return f"Against {self.symptom}: {name} ({', '.join(settings) or 'on'})"


def suggest_edits(failures: Sequence[FailurePoint]) -> list[CandidateEdit]:
    """Return edits in the order in which to try them, without duplicates.

    Failures are grouped by symptom, arm and state of the gripper. The groups take turns, with the
    largest first, so that the best edit of each group comes before the second best of any.
    """
    groups: dict[object, list[FailurePoint]] = {}
    for failure in failures:
        groups.setdefault((failure.symptom, failure.arm, failure.gripper), []).append(failure)
    largest_first = sorted(groups.values(), key=len, reverse=True)
    edits_by_group = [_edits_for_group(group) for group in largest_first]
    edits: dict[str, CandidateEdit] = {}
    for turn in zip_longest(*edits_by_group):
        for edit in turn:
            if edit is not None:
                edits[str(edit)] = edit
    return list(edits.values())


def _edits_for_group(failures: Sequence[FailurePoint]) -> list[CandidateEdit]:
    """Return the edits for similar failures: the best rule, the plugins, and the other rules."""
    example = failures[0]
    trigger = _rule_trigger(failures)
    rules: list[HarnessChange] = []
    if trigger:
        arm_key: dict[str, Any] = {"arm": example.arm} if example.arm else {}  # 0 is the default
        conditions = arm_key | {"gripper": example.gripper} | trigger
        for units in _rule_actions(failures):
            rule = conditions | {"do": [str(unit) for unit in units]}
            rules.append({"rules": [rule]})
    changes = [*rules[:1], *PLUGIN_FIXES.get(example.symptom, []), *rules[1:]]
    return [CandidateEdit(example.symptom, change) for change in changes]


def _rule_actions(failures: Sequence[FailurePoint]) -> Iterator[list[Unit]]:
    """Yield sequences of units for a rule to execute, mostly from the scripted expert's choices."""
    symptom = failures[0].symptom
    if symptom == "dithering" or failures[0].wanted is None:
        # From another height the policy sees other pictures, and it may choose better.
        yield [Unit.MV_DOWN]
        yield [Unit.MV_DOWN, Unit.MV_DOWN]
        yield [Unit.MV_UP]
    expert_units = Counter(
        failure.wanted
        for failure in failures
        if failure.wanted and failure.wanted not in (Unit.STILL, Unit.DONE)
    )
    for unit, _ in expert_units.most_common(2):
        if symptom == "blocked" and unit is not Unit.MV_UP:
            yield [Unit.MV_UP, unit, Unit.MV_DOWN]  # over the obstacle
        is_translation = bool(unit.translation)
        if is_translation:
            grasp_again = [Unit.GRASP] if symptom == "missed grasp" else []
            for repeats in (1, 2, 4):  # the number of steps in the expert's direction
                yield [unit] * repeats + grasp_again
        else:
            yield [unit]


def _rule_trigger(failures: Sequence[FailurePoint]) -> dict[str, Any]:
    """Return the conditions that start a rule, or {} if no rule can detect these failures.

    The conditions use only what a real arm could measure too.
    """
    heights = [failure.height for failure in failures]
    lowest = round(max(0, min(heights) - HEIGHT_MARGIN_M), 3)
    highest = round(max(heights) + HEIGHT_MARGIN_M, 3)
    most_common_unit, _ = Counter(failure.did for failure in failures).most_common(1)[0]
    wrong_unit = str(most_common_unit)
    match failures[0].symptom:
        case "early DONE" if failures[0].gripper == "holding":
            return {"proposes": wrong_unit, "below": highest}
        case "early DONE" | "missed grasp":
            return {"proposes": wrong_unit}
        case "early release":
            return {"proposes": wrong_unit, "above": lowest}
        case "blocked":
            return {"blocked": True}
        case "dithering":
            return {"idle": 3, "above": lowest}  # 3 steps without reaching a new place
        case _:
            return {}
