"""Starts the recorder: the rig's thread, the window, and the server of the page and the API."""

import os
import time
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from urllib.parse import quote

from showharness.deploy.terminal import open_terminal
from showharness.errors import ShowHarnessError
from showharness.gumi.api import operator_token, serve_api
from showharness.gumi.arbiter import ControlArbiter
from showharness.gumi.display import open_display
from showharness.gumi.keys import load_key_map
from showharness.gumi.rig_thread import RigThread
from showharness.gumi.settings import RecordSettings
from showharness.gumi.window import RecorderWindow
from showharness.interpreters.rig import open_rig, read_rig
from showharness.progress import print_status


def run_recorder(
    settings: RecordSettings,
    *,
    keys_file: Path | None,
    show_window: bool,
    api_port: int | None,
    accept_cameras: bool,
) -> None:
    """Record episodes until the operator quits.

    Args:
        keys_file: A TOML file that changes the default keys.
        api_port: The port of the page and the operator API, or None to serve neither. With 0, any
            free port is used.
        accept_cameras: Whether a policy or an agent (a program that uses the operator API) may move
            a real arm although a camera has moved since the calibration.
    """
    # Mistakes in the token or the key map are reported before a real arm is connected.
    token = "" if api_port is None else operator_token()
    keys = load_key_map(_count_arms(settings), keys_file)

    with ExitStack() as stack:
        if show_window:
            stack.enter_context(open_display(otherwise="add --listen --no-window to use a browser"))
        rig_thread = RigThread(settings.open)
        if show_window:  # The renderer is created now, and not while the first keys are pressed.
            rig_thread.sharp_pictures.wanted_heights["window"] = 1
        stack.enter_context(rig_thread)
        terminal = stack.enter_context(ExitStack())
        if rig_thread.physical:
            terminal.enter_context(open_terminal(rig_thread.stop))
            if accept_cameras:
                rig_thread.submit(lambda arbiter: arbiter.cameras.accept()).result()
        unfinished = rig_thread.status.unfinished
        if unfinished:
            print_status(
                f"A crash left {unfinished} episode(s) unfinished: see `showharness data recover`."
            )
        if api_port is not None:
            address = stack.enter_context(serve_api(rig_thread, keys, api_port, token))
            print(f"Listening on {address} with the token {token}")
            print(f"To record in a browser, open {address}/#{quote(token)}", flush=True)
        # On a real arm or in a browser, the policy starts only when the operator presses its key.
        if settings.policy and show_window and not rig_thread.physical:
            rig_thread.submit(ControlArbiter.toggle_policy)

        if show_window:
            RecorderWindow(rig_thread, keys).run(
                partial(_exit_without_display, rig_thread, terminal)
            )
        else:
            with suppress(KeyboardInterrupt):  # with no window, Ctrl-C is the normal way to quit
                while not rig_thread.is_ending:
                    time.sleep(0.2)
    if settings.out and rig_thread.status.steps:
        print("The open episode is saved as a failure. `showharness data relabel` can change that.")


def _exit_without_display(rig_thread: RigThread, terminal: ExitStack) -> None:
    """Hold the arms, save the open episode and end the process, when the X server is lost.

    This runs inside Xlib, which no exception can leave.
    """
    try:
        with terminal:  # which gets its settings back
            rig_thread.stop()
            rig_thread.close()
        print_status(
            "showharness: The display was lost, so recording has ended. The arm is held, and an "
            "open episode is saved as failed. Over a network, use --listen --no-window."
        )
    except ShowHarnessError as error:
        print_status(f"showharness: The display was lost. {error}")
    finally:
        os._exit(1)


def _count_arms(settings: RecordSettings) -> int:
    """Return the rig's number of arms, without connecting to a real arm."""
    real_rig = read_rig(settings.rig, settings.arm)
    if real_rig:
        return real_rig.setup.arms
    with open_rig(settings.rig, settings.task, shift=settings.shift) as simulated_rig:
        return simulated_rig.setup.arms
