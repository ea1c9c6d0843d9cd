"""The line of text that the recorder and the viewer show to the operator."""

from dataclasses import dataclass


@dataclass(frozen=True)
class StatusMessage:
    """What has just happened, or what to do next. A warning is drawn in another colour."""

    text: str = ""
    is_warning: bool = False
