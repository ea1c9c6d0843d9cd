"""Interpreters, and the arms, cameras and rigs that they drive.

A *unit* is one discrete action, such as `MV_LEFT`. An *interpreter* turns a unit into one small
move of an arm. A *rig* is a set of arms and cameras, real or simulated.
"""
