"""With `--require-real-data`, no test on real recordings is skipped unnoticed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SKIPS = """
import pytest

@pytest.mark.skipif(True, reason="a tool is absent")
def test_marked(real_data): ...

def test_within(real_data):
    pytest.skip("a tool is absent")

def test_simulated():
    pytest.skip("a tool is absent")
"""
SKIPS_WHOLE = 'import pytest\npytest.importorskip("absent")\ndef test_real(real_data): ...\n'


@pytest.mark.parametrize(
    ("options", "summary"),
    [([], "4 skipped in"), (["--require-real-data"], "1 failed, 1 skipped, 2 errors in")],
)
def test_a_skip_on_real_data_fails_only_when_asked(options, summary, tmp_path):
    shutil.copy(Path(__file__).with_name("conftest.py"), tmp_path)
    (tmp_path / "test_each.py").write_text(SKIPS)
    (tmp_path / "test_whole.py").write_text(SKIPS_WHOLE)
    command = [sys.executable, "-m", "pytest", "-q", "--continue-on-collection-errors", *options]
    environment = os.environ | {"RFPRINT_DATA": str(tmp_path)}
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert run.stdout.splitlines()[-1].startswith(summary)
    assert run.returncode == bool(options)
