"""What every scenario shares."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# Not the system's temporary folder, which may be in memory, where a sync costs nothing.
WORK = ROOT / "bench" / ".work"


class BenchError(Exception):
    """A figure could not be taken, or does not count."""


class NotMeasuredError(BenchError):
    """This machine lacks what a system needs. The others' figures stand."""
