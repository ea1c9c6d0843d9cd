"""The base of plugins that ask a hosted model."""

from showharness.deploy.hosted.chat import require_server
from showharness.deploy.hosted.settings import ModelName
from showharness.deploy.plugins import Fit, Plugin


class HostedModelPlugin(Plugin):
    """A plugin with a hosted model of its own."""

    model: ModelName

    def prepare(self, fit: Fit) -> None:
        super().prepare(fit)
        require_server(self.model)
