"""Side-by-side timing, and the row that each benchmark yields."""

import os
import resource
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

DATA = Path(os.environ.get("RFPRINT_DATA", Path(__file__).parents[2] / "shared" / "data"))


@dataclass(frozen=True)
class Row:
    """One measured figure. Without a target it is only reported."""

    what: str
    figure: float
    unit: str
    target: float | None = None
    detail: str = ""
    at_most: bool = False

    @property
    def outcome(self):
        if self.target is None:
            return ""
        met = self.figure <= self.target if self.at_most else self.figure >= self.target
        return "met" if met else "MISSED"


def race(*contenders, rounds=7, budget_s=5.0):
    """Each callable's best time in seconds, warm, taking turns so that all meet the same noise."""
    for contender in contenders:
        contender()
    best = [float("inf")] * len(contenders)
    deadline = time.perf_counter() + budget_s
    for finished in range(rounds):
        for index, contender in enumerate(contenders):
            began = time.perf_counter()
            contender()
            best[index] = min(best[index], time.perf_counter() - began)
        if finished and time.perf_counter() > deadline:
            break
    return best


class Measured(NamedTuple):
    lines: list[bytes]  # of standard output
    seconds: float
    peak_mb: float


_MB_A_UNIT = (1 if sys.platform == "darwin" else 1024) / 1e6  # of ru_maxrss
# A child's peak counts what its parent held when it forked, so a bare interpreter starts it.
_LAUNCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
status = subprocess.run(sys.argv[1:]).returncode
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


def measure_python(*arguments, statuses=(0,)):
    """Run Python with these arguments in a new process, which must end with one of ``statuses``."""
    command = [sys.executable, "-S", "-c", _LAUNCHER, sys.executable, *arguments]
    child = subprocess.run(command, capture_output=True)
    if child.returncode not in statuses:
        raise RuntimeError(f"{arguments} failed:\n{child.stderr.decode()}")
    *lines, usage = child.stdout.splitlines()
    seconds, peak = map(float, usage.split())
    return Measured(lines, seconds, peak * _MB_A_UNIT)


def own_peak_mb():
    """The most memory that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _MB_A_UNIT
