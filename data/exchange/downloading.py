"""Downloads an import's source from the Hub, without the LeRobot data that cannot be imported."""

import glob
import re
from pathlib import Path

from showharness.data.exchange.alpaca import RECORDS_FILE
from showharness.data.exchange.lerobot_extras import EXTRAS_FILE
from showharness.data.exchange.lerobot_files import INFO_FILE
from showharness.data.exchange.original_format import ACTIONS_FILE
from showharness.data.exchange.source_files import find_entry, walk_folders
from showharness.hub import is_hub_id, resolve_folder

IMPORTABLE_FILES = (ACTIONS_FILE, RECORDS_FILE, EXTRAS_FILE)
"""A folder that has one of these files is in a format that can be imported."""


def locate_source(source: Path) -> Path:
    """Return the local folder for a path or a Hub id.

    A LeRobot dataset can have many gigabytes of video. So the files that show each folder's format
    are downloaded first. If one is LeRobot's, only the folders that can be imported follow.
    """
    format_files = [f"*{_in_any_case(name)}" for name in (INFO_FILE, *IMPORTABLE_FILES)]
    root = resolve_folder(source, "dataset", format_files)
    if not is_hub_id(source):
        return root
    patterns = _patterns_to_download(root)
    # The Hub client names a download's folder after its commit.
    return resolve_folder(source, "dataset", patterns, revision=root.name) if patterns else root


def _patterns_to_download(root: Path) -> list[str]:
    folders = list(walk_folders(root))
    if not any((folder / INFO_FILE).is_file() for folder in folders):
        return ["*"]
    return [
        Path(glob.escape(str(folder.relative_to(root))), "*").as_posix()
        for folder in folders
        if any(find_entry(folder, name).is_file() for name in IMPORTABLE_FILES)
    ]


def _in_any_case(name: str) -> str:
    """Return a glob pattern that matches a lower-case name in any letter case."""
    return re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", name)
