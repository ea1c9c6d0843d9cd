"""A video of an episode: the cameras side by side, over the unit that was chosen."""

from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from showharness.data.schema import Outcome, Step
from showharness.vlm.prompt import letterbox

SIDE, CAPTION = 256, 48
FPS = 5


class Video:
    """A session's recorder that writes an H.264 MP4 file, a frame a step."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._frames: list[Image.Image] = []
        self._font = ImageFont.load_default(15)

    def add(self, step: Step) -> None:
        seen, move = step.observation, step.move
        views = np.hstack([letterbox(picture, SIDE) for picture in seen.images.values()])
        frame = Image.fromarray(np.pad(views, ((0, CAPTION), (0, 0), (0, 0))))
        remark = "" if move.result == "ok" else f"  ({move.result})"
        caption = f"{seen.task}\n{len(seen.past) + 1}  {' '.join(step.action)}{remark}"
        ImageDraw.Draw(frame).text((8, SIDE + 5), caption, "white", self._font)
        self._frames.append(frame)

    def finish(self, outcome: Outcome) -> None:
        if not self._frames:
            return
        last = self._frames[-1].copy()
        verdict = "success" if outcome.success else f"failed: {outcome.end_reason}"
        colour = "lightgreen" if outcome.success else "salmon"
        corner = (last.width - 8, last.height - 9)
        ImageDraw.Draw(last).text(corner, verdict, colour, self._font, anchor="rs")
        with self._path.open("wb") as file, av.open(file, "w", format="mp4") as container:
            stream = container.add_stream("h264", FPS, {"crf": "20"})
            stream.width, stream.height, stream.pix_fmt = last.width, last.height, "yuv420p"
            for frame in self._frames + [last] * FPS:
                container.mux(stream.encode(av.VideoFrame.from_image(frame)))
            container.mux(stream.encode())
        self._frames.clear()

    def discard(self) -> None:
        self._frames.clear()
