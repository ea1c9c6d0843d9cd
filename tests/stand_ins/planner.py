"""A scripted planner for `press` and `fetch`. It keeps nothing, and reads only the request.

Where the summary does not tell it what it needs, it guesses as well as can be done.
"""

import base64
import io
import random
import re
import zlib

import numpy as np
from PIL import Image

from stand_ins.hosted import text_of

PRESS, RISE = "press the button", "rise from the button"
ASIDE, LIFT = "set the cup aside", "lift the red cube"


def plan(request):
    text = text_of(request)
    task, summary, last = (
        re.search(rf"^{name}: (.*)", text, re.M)[1] for name in ("Task", "Summary", "Last command")
    )
    complete = "has come to rest" in text
    url = request["messages"][0]["content"][2]["image_url"]["url"]
    dice = random.Random(zlib.crc32((url + text).encode()))
    if "fetch" in task:
        offered = re.findall("^- (.*)", text, re.M)
        summary, command = _fetch(summary, last, url, offered, dice)
    else:
        summary, command = _press(int(task.split()[-2]), summary, last, complete, dice)
    if last != "none" and not complete:
        return {"last_command": "under way", "summary": summary, "command": last}
    judged = "complete" if complete else "none"
    return {"last_command": judged, "summary": summary, "command": command}


def _press(wanted, summary, last, complete, dice):
    known = last == "none" or summary != "none"
    count = int(re.sub(r"\D", "", summary) or 0) + (last == PRESS and complete)
    enough = count == wanted if known else dice.random() < 1 / wanted
    command = RISE if last == PRESS else "DONE" if last == RISE and enough else PRESS
    return f"Presses so far: {count}.", command


def _fetch(summary, last, url, offered, dice):
    if last in ("none", PRESS) and (place := _red_place(url)):
        summary = f"The cube is under the {place} cup." if summary == "none" else summary
    if last != RISE:
        return summary, {"none": PRESS, PRESS: RISE, ASIDE: LIFT, LIFT: "DONE"}.get(last, ASIDE)
    cups = [command for command in offered if command.startswith("take")]
    known = [command for command in cups if command.removeprefix("take ") in summary]
    return summary, dice.choice(known or cups)


def _red_place(url):
    picture = np.array(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))), int)
    rows, columns = np.nonzero(picture[..., 0] > 2 * picture[..., 1:].max(axis=2) + 20)
    if not len(rows):
        return None
    return f"{'far' if rows.mean() < 160 else 'near'} {'left' if columns.mean() < 128 else 'right'}"
