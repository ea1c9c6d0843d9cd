"""Scripted experts for Meta-World. Each is a function from the present scene to the next unit.

A unit is one discrete action, such as `MV_UP` or `GRASP`. An expert has no memory. It is built from
the skills of `ExpertScene`. Each skill returns the next unit, or None when it is finished. So in a
chain of skills joined by `or`, the first skill that is not yet finished gives the unit.
For example, `scene.pick(point) or scene.carry_to(scene.goal) or Unit.STILL`
means "grasp, then carry to the goal, then wait".

The numbers are in metres, in Meta-World's world frame: x is right, y is forward (away from the
robot) and z is up. They are tuned for each task's objects.
"""
