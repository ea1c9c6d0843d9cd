"""What a page sends over its WebSocket, as JSON."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter


class PageMessage(BaseModel):
    """What every message has."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    seen: float
    """The server's time, from the last update that the page had shown when the event happened.

    Its age at the server covers both directions: an old picture, and a key that was delayed.
    """
    is_active: bool
    """Whether the page is visible and has the keyboard's focus."""


class PageBeat(PageMessage):
    """The answer to each update. It is also sent when the page loses the focus."""

    kind: Literal["beat"]
    picture_height: int = Field(ge=0)
    """The pixels that the page has for a picture. With 0, it gets no pictures."""


class PageKey(PageMessage):
    """A key was pressed or released."""

    kind: Literal["down", "up"]
    key: str
    """The key's name, as in a key map."""
    shift: bool = False
    shortcut: bool = False
    """Whether the key was meant for the browser or a text field. Then it can only stop the arm."""


class PageText(PageMessage):
    """The answer to a prompt. None cancels the prompt."""

    kind: Literal["text"]
    text: str | None


class PageKeyCaps(PageMessage):
    """The letters on the user's keys, by the keys' names."""

    kind: Literal["caps"]
    caps: dict[str, Annotated[str, Field(min_length=1, max_length=1)]]


AnyPageMessage = Annotated[PageBeat | PageKey | PageText | PageKeyCaps, Field(discriminator="kind")]
PAGE_MESSAGE = TypeAdapter[AnyPageMessage](AnyPageMessage)
