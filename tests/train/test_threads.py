import os
import subprocess
import sys

import pytest


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads what GNU OpenMP prints")
def test_the_train_command_reaches_openmp_before_torch_starts_it(tmp_path):
    command = "from showharness.cli.main import main; main('train --data none --out a'.split())"
    variables = {name: value for name, value in os.environ.items() if name != "OMP_WAIT_POLICY"}
    process = subprocess.run(
        [sys.executable, "-c", command],
        env=variables | {"OMP_DISPLAY_ENV": "VERBOSE"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
    )
    spin_counts = {line.split()[-1] for line in process.stderr.splitlines() if "SPINCOUNT" in line}
    assert spin_counts == {"'0'"}
