"""Imports and exports episodes in other tools' formats.

"The original" in these modules is the original Show-Harness code. A "rollout" is one episode as
another tool recorded it, and a "token" is the original's name for a unit (a discrete action of one
arm), such as `ROTATE_CW`.
"""
