"""Scripted experts for Meta-World. Each is a function from the present scene to the next unit.

An expert has no memory. It chains skills with `or`: the first skill whose goal is not yet reached
gives the unit. For example, `scene.pick(point) or scene.carry_to(scene.goal) or Unit.STILL`
means "grasp, then carry to the goal, then wait".

The numbers are in metres, in Meta-World's world frame: x is right, y is forward (away from the
robot) and z is up. They are tuned for each task's objects.
"""
