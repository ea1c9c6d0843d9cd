"""Interpreters, and the arms, cameras and rigs that they drive."""
