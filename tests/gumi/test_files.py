"""Key maps and task lists, as people save them."""

import unicodedata

import pygame
import pytest
from tiny_models import FIXTURES

from showharness import ShowHarnessError, Unit
from showharness.gumi.instructions import read_tasks
from showharness.gumi.keys import ActionKey, KeyCommand, load_key_map, scancode

KEYS = (FIXTURES / "keys-v1.toml").read_text()


@pytest.mark.parametrize(
    "text", [KEYS, KEYS.upper(), KEYS.lower(), "\ufeff\r\n" + KEYS.replace("\n", "  \r\n\r\n")]
)
def test_a_version_1_key_map_opens_however_it_was_saved(text, tmp_path):
    (file := tmp_path / "keys.toml").write_bytes(text.encode())
    default, codes = load_key_map(2), {b: scancode(key) for b, key in load_key_map(2, file).items()}
    assert {b: code for b, code in codes.items() if code != scancode(default[b])} == {
        ActionKey(0, Unit.MV_FWD): pygame.KSCAN_UP,
        ActionKey(0, Unit.MV_BACK): pygame.KSCAN_DOWN,
        ActionKey(1, Unit.GRASP): pygame.KSCAN_KP_0,
        KeyCommand.UNDO: pygame.KSCAN_B,
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[left]\nMV_FWD = "S"', r"S would be both \[left\] MV_FWD and \[left\] MV_BACK"),
        ('[left]\nMV_FWD = "Spase"', "No key is named 'Spase'. Try one such as: space"),
        ('[left]\nFORWARD = "Up"', "Unknown entry of .left. 'FORWARD'"),
        ('MV_FWD = "Up"', r"Choose one of: \[left\]"),
        ("[left]\nMV_FWD = Up", "is not TOML"),
        ("version = 2", "upgrade"),
    ],
)
def test_a_wrong_key_map_names_the_cause(text, message, tmp_path):
    (file := tmp_path / "keys.toml").write_text(text)
    with pytest.raises(ShowHarnessError, match=message):
        load_key_map(1, file)


def test_one_arm_may_take_the_right_arms_keys(tmp_path):
    (file := tmp_path / "keys.toml").write_text('[left]\nMV_FWD = "I"')
    assert load_key_map(1, file)[ActionKey(0, Unit.MV_FWD)] == "I"


def test_a_key_map_may_use_the_default_key_of_an_optional_command():
    assert KeyCommand.OVERLAYS in load_key_map(1)
    assert KeyCommand.OVERLAYS not in load_key_map(1, FIXTURES / "keys-v1.toml")


def test_a_task_list_opens_however_it_was_saved(tmp_path):
    tasks = ["Soulève le café", "把杯子放到盘子上", "# {task} <image>"]
    messy = "\ufeff\r\n" + "".join(f" \t{unicodedata.normalize('NFD', t)} \r\n\r\n" for t in tasks)
    (file := tmp_path / "tasks.txt").write_bytes(messy.encode())
    assert read_tasks(file) == tasks


@pytest.mark.parametrize(
    ("content", "message"),
    [("é".encode("utf-16"), "not in UTF-8"), (b" \n", "no task"), (b"x" * 501, "at most 500")],
)
def test_a_wrong_task_list_names_the_cause(content, message, tmp_path):
    (file := tmp_path / "tasks.txt").write_bytes(content)
    with pytest.raises(ShowHarnessError, match=message):
        read_tasks(file)
