"""GUMI, the paper's GUI Manipulation Interface: a person records demonstrations by keyboard.

The package has two programs. `app.run_recorder` is `showharness record`, and `viewer` is
`showharness data view`. The recorder uses three kinds of thread.

The main thread runs the desktop window. This thread never waits for the arm, so the stop key always
works.

- `window`: the event loop.
- `key_events`, `x11`: distinguish a new key press from a repeated or a delayed one.
- `screen`, `camera_views`, `widgets`, `canvas`, `display`: the drawing, from the whole layout
  down to pygame.

With `--listen`, the threads of an HTTP server let a browser or a program record.

- `page`: the recorder in a browser.
- `api`: checks each request, and queues it for the rig's thread, in the same way as a key press.
- `api_requests`: the JSON body of each route, and the work that the rig's thread does for it.

The window and the page share what a key does, and what is shown.

- `keys`: which key does what.
- `controller`: turns keys into jobs for the rig's thread.
- `key_timing`: joins the keys of two arms into one step, and repeats a held key.
- `view`, `key_legend`, `overlays`: everything that is shown, as plain data.

The rig's thread is the only one that uses the rig and writes the dataset.

- `rig_thread`: the thread itself, and its queue of jobs.
- `settings`: opens the rig, the policy and the dataset.
- `arbiter`: decides who controls the arms: the operator, a policy, or the move to the home pose.
- `drift_checker`: compares the cameras with the calibration.
- `recording`, `closed_episode`: record, save, undo and discard steps and episodes.
- `instructions`, `layouts`: choose each episode's instruction and seed.
- `status`, `message`, `aiming`, `sharp_pictures`: the frozen snapshot of the recorder's state,
  which the other threads read.

The viewer has only the main thread. `viewer` is its window, and `dataset_editor` makes its edits.
"""

import os

# These must be set before pygame is imported. They hide pygame's greeting, leave signals such as
# Ctrl-C to Python, and give the window its class name on X11.
os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")
os.environ.setdefault("SDL_VIDEO_X11_WMCLASS", "showharness-gumi")
