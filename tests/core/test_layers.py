import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_import_linter_catches_a_planted_violation(tmp_path):
    package = shutil.copytree(ROOT / "core", tmp_path / "showharness")
    folders = "interpreters sim data train deploy harness improve gumi cli"
    for folder in folders.split():
        shutil.copytree(ROOT / folder, package / folder)
    (package / "data" / "planted.py").write_text("import showharness.deploy.session\n")
    command = [Path(sys.executable).with_name("lint-imports"), "--config", ROOT / "pyproject.toml"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert "showharness.data.planted -> showharness.deploy.session" in result.stdout
