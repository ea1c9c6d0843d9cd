"""Runs policies on rigs."""
