"""The tabletop simulator: a Franka, or one or two Pipers, at a table in MuJoCo.

Positions are in metres in the world frame, unless stated otherwise. Its origin is on the table
top, in the middle of the working area, and z points up. On the built-in rigs, x points forward
(away from the scene camera) and y to the left. The "tool point" is between the fingertips.
"""
