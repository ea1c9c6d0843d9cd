"""What Linux tells of a SocketCAN interface and the USB adapter behind it."""

from pathlib import Path

INTERFACES = Path("/sys/class/net")
BITRATE = 1_000_000


def bus_trouble(channel: str) -> str | None:
    """Why a SocketCAN interface is of no use, with the fix."""
    if not (state := INTERFACES / channel / "operstate").exists():
        return f"There is no interface {channel}. Plug the CAN adapter in, and see `ip link`."
    if _read(state) == "down":
        return f"It is down. Run `sudo ip link set {channel} up type can bitrate {BITRATE}`."
    return None


def adapter_identity(channel: str) -> str | None:
    """Its serial number. Some adapters have none, or all the same, and then go by their port."""
    if not (device := INTERFACES / channel / "device").exists():
        return None
    serial, number = _serial(INTERFACES / channel), _read(INTERFACES / channel / "dev_port")
    if serial and [*map(_serial, INTERFACES.iterdir())].count(serial) == 1:
        return f"CAN adapter {serial}"
    return f"CAN adapter at port {device.resolve().name}, channel {number or 0}"


def _serial(interface: Path) -> str:
    return _read((interface / "device").resolve().parent / "serial")


def _read(path: Path) -> str:
    return path.read_text().strip() if path.is_file() else ""
