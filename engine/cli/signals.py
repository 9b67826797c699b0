"""Signal handling for the commands that write a user's directory."""

import signal
import sys


def exit_on_termination() -> None:
    """Turn SIGTERM and SIGHUP into SystemExit, so that staged files are removed as they are after Ctrl-C."""
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signal_number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(signal_number, lambda *_: sys.exit(130))
