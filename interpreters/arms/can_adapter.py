"""Reads what Linux reports about a SocketCAN interface and the USB adapter behind it."""

from pathlib import Path

INTERFACES_DIR = Path("/sys/class/net")
BITRATE = 1_000_000
"""The speed of a Piper's CAN bus, in bits per second."""


def interface_problem(channel: str) -> str | None:
    """Return why a SocketCAN interface cannot be used and how to fix it, or None if it can."""
    state_file = INTERFACES_DIR / channel / "operstate"
    if not state_file.exists():
        return f"There is no interface {channel}. Plug the CAN adapter in, and see `ip link`."
    if _read_or_empty(state_file) == "down":
        return (
            f"The interface {channel} is down. "
            f"Run `sudo ip link set {channel} up type can bitrate {BITRATE}`."
        )
    return None


def adapter_identity(channel: str) -> str | None:
    """Return a text that identifies the adapter behind an interface, or None if there is none.

    The text contains the serial number if that is unique. Some adapters have no serial number, or
    share one with other adapters. Such an adapter is identified by its USB port.
    """
    interface = INTERFACES_DIR / channel
    device = interface / "device"
    if not device.exists():
        return None
    serial = _serial_number(interface)
    channel_number = _read_or_empty(interface / "dev_port")
    if serial:
        all_serials = [_serial_number(other) for other in INTERFACES_DIR.iterdir()]
        if all_serials.count(serial) == 1:
            return f"CAN adapter {serial}"
    return f"CAN adapter at port {device.resolve().name}, channel {channel_number or 0}"


def _serial_number(interface: Path) -> str:
    return _read_or_empty((interface / "device").resolve().parent / "serial")


def _read_or_empty(path: Path) -> str:
    return path.read_text().strip() if path.is_file() else ""
