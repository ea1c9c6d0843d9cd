from itertools import product

from showharness.units import ROTATIONS, TRANSLATIONS, Unit, is_legal


def test_there_are_sixteen_units_and_each_says_what_it_does():
    assert len(Unit) == len({unit.effect for unit in Unit}) == 16
    assert all(unit == unit.name and unit.effect for unit in Unit)


def test_every_motion_has_its_opposite():
    for axes in (
        {unit: unit.translation for unit in TRANSLATIONS},
        {unit: unit.rotation for unit in ROTATIONS},
    ):
        assert len(set(axes.values())) == 6
        assert all(axes[unit.opposite] == tuple(-x for x in axis) for unit, axis in axes.items())
    assert (Unit.GRASP.opposite, Unit.DONE.opposite) == (Unit.RELEASE, None)


def test_done_is_for_all_arms_or_none():
    legal = {action for action in product(Unit, repeat=2) if is_legal(action, 2)}
    assert len(legal) == 15 * 15 + 1
    assert {action for action in legal if Unit.DONE in action} == {(Unit.DONE, Unit.DONE)}
