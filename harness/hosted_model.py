"""The base class of the plugins that ask a hosted model, which is a model behind a chat API."""

from showharness.deploy.hosted.chat import require_server
from showharness.deploy.hosted.settings import ModelName
from showharness.deploy.plugins import Plugin, PolicyContext


class HostedModelPlugin(Plugin):
    """A plugin that asks a hosted model, which need not be the policy's."""

    model: ModelName
    """The model to ask, as `openai:MODEL`."""

    def prepare(self, context: PolicyContext) -> None:
        super().prepare(context)
        require_server(self.model)
