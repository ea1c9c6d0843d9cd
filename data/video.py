"""Draws an episode as a video or as a sheet (a grid of pictures), with no need for a display.

Each frame shows the cameras side by side, above a caption with the task and the step's action,
such as `MV_LEFT`.
"""

import math
from collections.abc import Generator
from contextlib import suppress
from functools import cache
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from showharness.data.episodes import Episode
from showharness.data.schema import EpisodeOutcome, Step
from showharness.errors import ShowHarnessError
from showharness.files import atomic_write, require_writable
from showharness.vlm.prompt import letterbox

PICTURE_SIZE = 256
"""The width and height of each camera's picture in a frame, in pixels."""
CAPTION_HEIGHT = 48
"""The height of the text below the pictures, in pixels."""
FPS = 5
"""The frame rate of a video. Each frame is one step."""
ENCODER_OPTIONS = {"crf": "20", "rc-lookahead": "5", "threads": "1"}
"""A lower crf is sharper. The rest saves memory, as an evaluation writes many videos at once."""
SHEET_COLUMNS = 4
MAX_SHEET_FRAMES = 120
SHEET_GAP = 8
"""The space between the columns of a sheet, in pixels."""
UNICODE_FONTS = ("NotoSansCJK-Regular.ttc", "Arial Unicode.ttf", "msyh.ttc", "DejaVuSans.ttf")
"""Fonts for the characters that Pillow's default font lacks. The first one installed is used."""


class VideoWriter:
    """Writes frames to an H.264 MP4 file, which appears only when it is complete."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._encoder: Generator[None, Image.Image | None, None] | None = None

    def add(self, frame: Image.Image) -> None:
        """Add a frame. It is scaled to the size of the first one."""
        if not self._encoder:
            self._encoder = _encode_frames(self._path, frame.size)
            next(self._encoder)
        self._encoder.send(frame)

    def finish(self) -> None:
        """Complete the file, if it has a frame."""
        if self._encoder:
            with suppress(StopIteration):
                self._encoder.send(None)
        self.discard()

    def discard(self) -> None:
        """Drop the frames of a file that is not complete."""
        if self._encoder:
            self._encoder.close()
        self._encoder = None


class VideoRecorder:
    """A session's recorder that writes a video, with one frame per step."""

    def __init__(self, path: Path) -> None:
        self._writer = VideoWriter(path)
        self._last_frame: Image.Image | None = None
        self._frame_count = 0

    def add(self, step: Step) -> None:
        self._last_frame = _draw_frame(self._frame_count, step)
        self._frame_count += 1
        self._writer.add(self._last_frame)

    def finish(self, outcome: EpisodeOutcome) -> None:
        """Complete the file. It ends by showing the outcome for one second."""
        if self._last_frame:
            for frame in [_with_outcome(self._last_frame, outcome)] * FPS:
                self._writer.add(frame)
        self._writer.finish()
        self.discard()

    def discard(self) -> None:
        self._writer.discard()
        self._last_frame, self._frame_count = None, 0


def _encode_frames(path: Path, size: tuple[int, int]) -> Generator[None, Image.Image | None, None]:
    """Encode each frame that is sent. The file appears only when None is sent."""
    with atomic_write(path) as file, av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("h264", FPS, ENCODER_OPTIONS)
        stream.width, stream.height = size
        stream.pix_fmt = "yuv420p"
        while frame := (yield):
            container.mux(stream.encode(av.VideoFrame.from_image(frame)))
        container.mux(stream.encode())  # flush the encoder


def save_video(episode: Episode, path: Path) -> None:
    """Write an episode as an MP4 file."""
    _prepare_output(path, ".mp4")
    video = VideoRecorder(path)
    for step in episode.steps():
        video.add(step)
    video.finish(episode.header.outcome)


def save_sheet(episode: Episode, path: Path) -> None:
    """Write the steps as a grid of pictures. For a long episode, only evenly spaced steps fit."""
    _prepare_output(path, ".png", ".jpg", ".jpeg")
    steps = episode.steps()
    frame_count = min(len(steps), MAX_SHEET_FRAMES)
    indices = np.linspace(0, len(steps) - 1, frame_count).round().astype(int)
    frames = [_draw_frame(index, steps[index]) for index in indices]
    frames[-1] = _with_outcome(frames[-1], episode.header.outcome)
    width = frames[0].width + SHEET_GAP
    height = frames[0].height
    columns = min(frame_count, SHEET_COLUMNS)
    rows = math.ceil(frame_count / SHEET_COLUMNS)
    sheet = Image.new("RGB", (columns * width - SHEET_GAP, rows * height))
    for index, frame in enumerate(frames):
        row, column = divmod(index, columns)
        sheet.paste(frame, (column * width, row * height))
    with atomic_write(path) as file:
        sheet.save(file, Image.registered_extensions()[path.suffix.lower()])


def _prepare_output(path: Path, *suffixes: str) -> None:
    """Check the file's extension, and create its folder."""
    if path.suffix.lower() not in suffixes:
        raise ShowHarnessError(f"Cannot write {path}. End its name in {' or '.join(suffixes)}.")
    require_writable(path.parent)


def _draw_frame(index: int, step: Step) -> Image.Image:
    observation = step.observation
    views = np.hstack([letterbox(picture, PICTURE_SIZE) for picture in observation.images.values()])
    frame = Image.fromarray(np.pad(views, ((0, CAPTION_HEIGHT), (0, 0), (0, 0))))
    words = [str(index + 1), *step.action]
    if step.move.result != "ok":
        words.append(f"({step.move.result})")
    if step.excluded:
        words.append("(excluded)")
    caption = observation.task + "\n" + "  ".join(words)
    font = _load_font(observation.task.isascii())
    ImageDraw.Draw(frame).text((8, PICTURE_SIZE + 5), caption, "white", font)
    return frame


@cache
def _load_font(is_ascii: bool) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    if not is_ascii:
        for name in UNICODE_FONTS:
            with suppress(OSError):
                return ImageFont.truetype(name, 14)
    return ImageFont.load_default(15)


def _with_outcome(frame: Image.Image, outcome: EpisodeOutcome) -> Image.Image:
    """Return a copy of the frame with the outcome written in its bottom right corner."""
    frame = frame.copy()
    text = "success" if outcome.success else f"failed: {outcome.end_reason}"
    colour = "lightgreen" if outcome.success else "salmon"
    # The anchor "rs" puts the right end of the text's baseline at this point.
    corner = (frame.width - 8, frame.height - 9)
    ImageDraw.Draw(frame).text(corner, text, colour, ImageFont.load_default(15), anchor="rs")
    return frame
