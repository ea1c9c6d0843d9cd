"""Starts the recorder: the rig's thread, the window and the operator API."""

from contextlib import ExitStack, suppress
from pathlib import Path

from showharness.deploy.terminal import open_terminal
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
        api_port: The port of the operator API, or None to serve no API. With 0, any free port is
            used.
        accept_cameras: Whether a policy or an agent (a program that uses the operator API) may move
            a real arm although a camera has moved since the calibration.
    """
    # Mistakes in the token or the key map are reported before a real arm is connected.
    token = "" if api_port is None else operator_token()
    keys = load_key_map(_count_arms(settings), keys_file)

    with ExitStack() as stack:
        if show_window:
            stack.enter_context(open_display(otherwise="add --listen --no-window"))
        rig_thread = stack.enter_context(RigThread(settings.open))
        if rig_thread.physical:
            stack.enter_context(open_terminal(rig_thread.stop))
            if accept_cameras:
                rig_thread.submit(ControlArbiter.accept_cameras).result()
        unfinished = rig_thread.status.unfinished
        if unfinished:
            print_status(
                f"A crash left {unfinished} episode(s) unfinished: see `showharness data recover`."
            )
        if api_port is not None:
            address = stack.enter_context(serve_api(rig_thread, api_port, token))
            print(f"Listening on {address} with the token {token}", flush=True)
        # On a real arm, the policy starts only when the operator presses the policy key.
        if settings.policy and not rig_thread.physical:
            rig_thread.submit(ControlArbiter.toggle_policy)

        if show_window:
            RecorderWindow(rig_thread, keys).run()
        else:
            with suppress(KeyboardInterrupt):  # with no window, Ctrl-C is the normal way to quit
                while not rig_thread.stopped.wait(0.2):  # seconds
                    pass


def _count_arms(settings: RecordSettings) -> int:
    """Return the rig's number of arms, without connecting to a real arm."""
    real_rig = read_rig(settings.rig, settings.arm)
    if real_rig:
        return real_rig.setup.arms
    with open_rig(settings.rig, settings.task, shift=settings.shift) as simulated_rig:
        return simulated_rig.setup.arms
