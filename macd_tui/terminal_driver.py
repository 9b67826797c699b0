"""A Textual driver that positions Indic words explicitly and reports the Escape key with low latency."""

import os
import threading
from contextlib import suppress
from select import select

from textual import constants
from textual.drivers.linux_driver import LinuxDriver

from macd_tui.text import anchor_padded_words

_EXIT_POLL_SECONDS = 0.2
_ESCAPE = b"\x1b"
_ESCAPE_KEY_SUFFIX = b"[27u"
"""After `_ESCAPE`, this completes the kitty keyboard protocol's unambiguous sequence for the Escape key."""


class TerminalDriver(LinuxDriver):
    def write(self, data: str) -> None:
        super().write(anchor_padded_words(data))

    def run_input_thread(self) -> None:
        """Run Textual's input loop on a pipe that `_forward_input` fills from the terminal.

        The Escape key differs from the start of an escape sequence only in that no input follows it within
        `ESCAPE_DELAY`. Textual checks that timeout only every 100 ms, but handles a complete sequence immediately.
        """
        terminal_fd = self.fileno
        read_fd, write_fd = os.pipe()
        forwarder = threading.Thread(target=self._forward_input, args=(terminal_fd, write_fd), daemon=True)
        forwarder.start()
        self.fileno = read_fd
        try:
            super().run_input_thread()
        finally:
            self.fileno = terminal_fd
            os.close(read_fd)
        forwarder.join()

    def _forward_input(self, terminal_fd: int, pipe_fd: int) -> None:
        """Copy `terminal_fd` to `pipe_fd` until the driver stops, completing each lone `_ESCAPE`."""
        with suppress(OSError), os.fdopen(pipe_fd, "wb") as pipe:
            while not self.exit_event.is_set():
                if not _wait_until_readable(terminal_fd, _EXIT_POLL_SECONDS):
                    continue
                data = os.read(terminal_fd, 4096)
                if data.endswith(_ESCAPE) and not _wait_until_readable(terminal_fd, constants.ESCAPE_DELAY):
                    data += _ESCAPE_KEY_SUFFIX
                pipe.write(data)
                pipe.flush()


def _wait_until_readable(fd: int, timeout_seconds: float) -> bool:
    readable, _, _ = select([fd], [], [], timeout_seconds)
    return bool(readable)
