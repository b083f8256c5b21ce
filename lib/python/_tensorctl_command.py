"""Starts the tensorctl command. It stands outside the package, so that it does not wait for NumPy to be imported."""

import os
import signal
import sys


def main() -> None:
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(os.path.join(os.path.dirname(__file__), "tensorctl", "bin", "tensorctl"), ["tensorctl", *sys.argv[1:]])
