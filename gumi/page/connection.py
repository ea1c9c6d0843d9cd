"""One open page: its keys go to a controller, and the recorder's view goes back to it."""

import asyncio
import base64
import math
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from aiohttp import web

from showharness.gumi.arbiter import ControlArbiter
from showharness.gumi.controller import KeyController
from showharness.gumi.display import key_cap
from showharness.gumi.key_timing import MAX_KEY_DELAY_S
from showharness.gumi.keys import KeyMap, find_scancode
from showharness.gumi.page.messages import AnyPageMessage, PageBeat, PageKey, PageKeyCaps, PageText
from showharness.gumi.rig_thread import FRAME_INTERVAL_S, RigThread
from showharness.gumi.view import RecorderView
from showharness.types import Picture

MAX_SILENCE_S = 1.0
"""A page that has shown no update for this long is away."""
UPDATES_UNDER_WAY = 2
"""No more updates are sent before the page answers, so that none queue up on a slow link."""
TICK_S = 0.01
JPEG_QUALITY = 80


class PageConnection:
    """The state of one page. Only the server's event loop uses it."""

    def __init__(self, rig_thread: RigThread, keys: KeyMap) -> None:
        self.is_driving = False
        """Whether this page's keys count. The stop key always counts."""
        self.controller = KeyController(rig_thread, keys, self._is_down)
        self._rig_thread = rig_thread
        self._seen = -math.inf
        self._is_active = False
        self._picture_height = 0
        self._pressed: set[int] = set()
        self._key_caps: dict[int, str] = {}

    @property
    def is_present(self) -> bool:
        """Whether the page is visible, has the focus, and keeps answering."""
        return self._is_active and time.monotonic() - self._seen < MAX_SILENCE_S

    def leave(self) -> None:
        """Stop driving: release the keys, and stop a policy or the move home."""
        self.is_driving = False
        self._pressed.clear()
        self.controller.release_all()
        text = "The page was away, so the arm stopped."
        self._rig_thread.submit(lambda arbiter: arbiter.take_over(text), takes_over=False)
        self._rig_thread.submit(ControlArbiter.cancel_question, takes_over=False)

    def receive(self, message: AnyPageMessage) -> None:
        """Act on one message of the page."""
        self._seen = max(self._seen, min(message.seen, time.monotonic()))
        self._is_active = message.is_active
        match message:
            case PageBeat():
                self._picture_height = message.picture_height
                if message.picture_height:
                    self._rig_thread.sharp_pictures.wanted_heights[self] = message.picture_height
            case PageKeyCaps():
                caps = message.caps.items()
                self._key_caps |= {find_scancode(key): key_cap(letter) for key, letter in caps}
            case PageText():
                self.controller.enter_text(message.text)
            case PageKey():
                self._on_key(message)

    async def send_updates(self, socket: web.WebSocketResponse) -> None:
        """Send the time, and the view and the pictures when they change, until cancelled."""
        sent_at = deque([-math.inf] * UPDATES_UNDER_WAY, UPDATES_UNDER_WAY)
        sent_view, sent_pictures, sent_height = None, None, 0
        while True:
            await asyncio.sleep(max(0, sent_at[-1] + FRAME_INTERVAL_S - time.monotonic()))
            while self._seen < sent_at[0]:
                await asyncio.sleep(TICK_S)
            sent_at.append(time.monotonic())
            status = self._rig_thread.status
            view = RecorderView.build(status, self.controller, self._key_caps)
            update = self._state() | {"now": sent_at[-1]}
            if view != sent_view:
                update["view"], sent_view = asdict(view), view
            pictures, height = self._rig_thread.pictures(status), self._picture_height
            if height and (pictures is not sent_pictures or height != sent_height):
                update["pictures"] = await asyncio.to_thread(_encode, pictures, height)
                sent_pictures, sent_height = pictures, height
            await socket.send_json(update)

    def _state(self) -> dict[str, Any]:
        prompt = self.controller.prompt
        return {
            "is_driving": self.is_driving,
            "prompt": prompt and {"title": prompt.title, "old_text": prompt.old_text},
        }

    def _on_key(self, message: PageKey) -> None:
        key, code = message.key, find_scancode(message.key)
        is_late = time.monotonic() - message.seen > MAX_KEY_DELAY_S
        if message.kind == "up":
            self._pressed.discard(code)
            self.controller.key_up(key, late=is_late)
        elif self.controller.is_stop_key(key):
            self.controller.stop()
        elif not self.is_driving:
            if not message.shortcut:
                self.controller.refuse(key, "this page was not driving")
        else:
            self._pressed.add(code)
            shift, shortcut = message.shift, message.shortcut
            self.controller.key_down(key, shift=shift, shortcut=shortcut, late=is_late)

    def _is_down(self, key: str) -> bool:
        """A key counts as down only on recent evidence, because its release may be delayed."""
        is_recent = time.monotonic() - self._seen < MAX_KEY_DELAY_S
        return is_recent and find_scancode(key) in self._pressed


def _encode(pictures: Mapping[str, Picture], max_height: int) -> dict[str, str]:
    """Return the pictures as JPEG files in base64, no larger than the page shows them."""
    import cv2

    files = {}
    for name, picture in pictures.items():
        scale = min(1, max(16, max_height) / len(picture))
        smaller = cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_LINEAR)
        bgr = cv2.cvtColor(smaller, cv2.COLOR_RGB2BGR)
        _, file = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])
        files[name] = base64.b64encode(file.tobytes()).decode()
    return files
