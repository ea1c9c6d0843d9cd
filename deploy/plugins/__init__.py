"""The parts of a harness. Each is a table of the file that `--harness` names."""

from showharness.deploy.hosted.chat import Halt
from showharness.deploy.plugins.base import Plugin

__all__ = ["Halt", "Plugin"]
