"""Brings a real rig up: its file, its checks, its calibration, and the ways home and to park."""
