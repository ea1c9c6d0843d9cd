"""An episode to look at without a window: the cameras side by side, over the unit chosen."""

import math
from contextlib import suppress
from functools import cache
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from showharness.data.episodes import Episode
from showharness.data.schema import Outcome, Step
from showharness.errors import ShowHarnessError
from showharness.vlm.prompt import letterbox

SIDE, CAPTION = 256, 48
FPS = 5
SHEET_COLUMNS, SHEET_STEPS, SHEET_GAP = 4, 120, 8
WIDE_FONTS = ("NotoSansCJK-Regular.ttc", "Arial Unicode.ttf", "msyh.ttc", "DejaVuSans.ttf")
"""Pillow's own font has little but ASCII. The first of these that is installed is taken."""


class Video:
    """A session's recorder that writes an H.264 MP4 file, a frame a step."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._frames: list[Image.Image] = []

    def add(self, step: Step) -> None:
        self._frames.append(_frame(len(self._frames), step))

    def finish(self, outcome: Outcome) -> None:
        if not self._frames:
            return
        last = _with_verdict(self._frames[-1], outcome)
        with self._path.open("wb") as file, av.open(file, "w", format="mp4") as container:
            stream = container.add_stream("h264", FPS, {"crf": "20"})
            stream.width, stream.height, stream.pix_fmt = last.width, last.height, "yuv420p"
            for frame in self._frames + [last] * FPS:
                container.mux(stream.encode(av.VideoFrame.from_image(frame)))
            container.mux(stream.encode())
        self._frames.clear()

    def discard(self) -> None:
        self._frames.clear()


def save_video(episode: Episode, path: Path) -> None:
    _prepare(path, ".mp4")
    video = Video(path)
    for step in episode.steps():
        video.add(step)
    video.finish(episode.header.outcome)


def save_sheet(episode: Episode, path: Path) -> None:
    """Every step in a grid, or an even choice of them if there are many."""
    _prepare(path, ".png", ".jpg", ".jpeg")
    steps = episode.steps()
    chosen = np.linspace(0, len(steps) - 1, min(len(steps), SHEET_STEPS)).round().astype(int)
    frames = [_frame(index, steps[index]) for index in chosen]
    frames[-1] = _with_verdict(frames[-1], episode.header.outcome)
    width, height = frames[0].width + SHEET_GAP, frames[0].height
    columns, rows = min(len(frames), SHEET_COLUMNS), math.ceil(len(frames) / SHEET_COLUMNS)
    sheet = Image.new("RGB", (columns * width - SHEET_GAP, rows * height))
    for i, frame in enumerate(frames):
        sheet.paste(frame, (i % columns * width, i // columns * height))
    sheet.save(path)


def _prepare(path: Path, *suffixes: str) -> None:
    if path.suffix.lower() not in suffixes:
        raise ShowHarnessError(f"Cannot write {path}. End its name in {' or '.join(suffixes)}.")
    path.parent.mkdir(parents=True, exist_ok=True)


def _frame(index: int, step: Step) -> Image.Image:
    seen, move = step.observation, step.move
    views = np.hstack([letterbox(picture, SIDE) for picture in seen.images.values()])
    frame = Image.fromarray(np.pad(views, ((0, CAPTION), (0, 0), (0, 0))))
    remarks = [move.result] * (move.result != "ok") + ["excluded"] * step.excluded
    caption = "  ".join((str(index + 1), *step.action, *(f"({text})" for text in remarks)))
    font = _font(seen.task.isascii())
    ImageDraw.Draw(frame).text((8, SIDE + 5), f"{seen.task}\n{caption}", "white", font)
    return frame


@cache
def _font(plain: bool) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    for name in () if plain else WIDE_FONTS:
        with suppress(OSError):
            return ImageFont.truetype(name, 14)
    return ImageFont.load_default(15)


def _with_verdict(frame: Image.Image, outcome: Outcome) -> Image.Image:
    frame = frame.copy()
    verdict = "success" if outcome.success else f"failed: {outcome.end_reason}"
    colour = "lightgreen" if outcome.success else "salmon"
    corner = (frame.width - 8, frame.height - 9)
    ImageDraw.Draw(frame).text(corner, verdict, colour, ImageFont.load_default(15), anchor="rs")
    return frame
