"""Scripted experts. Each is a function from the present scene to one unit, and has no memory."""
