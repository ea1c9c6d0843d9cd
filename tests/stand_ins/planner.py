"""Stands in for the hosted model that plans the subtasks of the tasks `press` and `fetch`.

Like a real model, it keeps no state and reads only the request, so its only memory is the summary
that it wrote last time. Where that does not say what it needs, it makes the best possible guess,
and so it can fail the task.
"""

import base64
import io
import random
import re
import zlib

import numpy as np
from PIL import Image

from stand_ins.hosted import prompt_text

PRESS = "press the button"
RISE = "rise from the button"
ASIDE = "set the cup aside"
LIFT = "lift the red cube"


def plan(request):
    """Return the planner's reply to a request. Use this as a chat server's `answer`."""
    text = prompt_text(request)
    task, summary, last_command = (
        re.search(rf"^{name}: (.*)", text, re.M)[1] for name in ("Task", "Summary", "Last command")
    )
    is_complete = "has come to rest" in text
    image_url = request["messages"][0]["content"][2]["image_url"]["url"]
    rng = random.Random(zlib.crc32((image_url + text).encode()))  # the same request, the same guess
    if "fetch" in task:
        offered_commands = re.findall("^- (.*)", text, re.M)
        summary, command = _plan_fetch(summary, last_command, image_url, offered_commands, rng)
    else:
        required_presses = int(task.split()[-2])
        summary, command = _plan_press(required_presses, summary, last_command, is_complete, rng)
    if last_command != "none" and not is_complete:
        return {"last_command": "under way", "summary": summary, "command": last_command}
    verdict = "complete" if is_complete else "none"
    return {"last_command": verdict, "summary": summary, "command": command}


def _plan_press(required_presses, summary, last_command, is_complete, rng):
    """Return the new summary, which counts the presses, and the next command."""
    presses = int(re.sub(r"\D", "", summary) or 0)
    if last_command == PRESS and is_complete:
        presses += 1
    knows_count = last_command == "none" or summary != "none"
    is_enough = presses == required_presses if knows_count else rng.random() < 1 / required_presses
    if last_command == PRESS:
        command = RISE
    elif last_command == RISE and is_enough:
        command = "DONE"
    else:
        command = PRESS
    return f"Presses so far: {presses}.", command


def _plan_fetch(summary, last_command, image_url, offered_commands, rng):
    """Return the new summary, which says where the cube was seen, and the next command."""
    if last_command in ("none", PRESS):
        place = _locate_red_cube(image_url)
        if place and summary == "none":
            summary = f"The cube is under the {place} cup."
    if last_command != RISE:
        next_commands = {"none": PRESS, PRESS: RISE, ASIDE: LIFT, LIFT: "DONE"}
        return summary, next_commands.get(last_command, ASIDE)
    cup_commands = [command for command in offered_commands if command.startswith("take")]
    remembered = [command for command in cup_commands if command.removeprefix("take ") in summary]
    return summary, rng.choice(remembered or cup_commands)


def _locate_red_cube(image_url):
    """Return where the red pixels are, such as "far left", or `None` if there are none."""
    encoded = base64.b64decode(image_url.partition(",")[2])
    picture = np.array(Image.open(io.BytesIO(encoded)), int)
    rows, columns = np.nonzero(picture[..., 0] > 2 * picture[..., 1:].max(axis=2) + 20)
    if not len(rows):
        return None
    depth = "far" if rows.mean() < 160 else "near"
    side = "left" if columns.mean() < 128 else "right"
    return f"{depth} {side}"
