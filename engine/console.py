"""Process set-up for any locale, and for closed standard streams."""

import io
import os
import sys


def prepare_console() -> None:
    """Call this first in `main`, since it may re-execute the process.

    Afterwards, `sys.__stdin__` and `sys.__stdout__` are None if the caller closed those streams.
    """
    if sys.getfilesystemencoding() == "ascii" and os.environ.get("PYTHONUTF8") != "1":
        # Arguments, paths and output may hold any character, and the encoding is fixed at interpreter start-up.
        arguments = [sys.executable, "-X", "utf8", *sys.orig_argv[1:]]
        os.execve(sys.executable, arguments, os.environ | {"PYTHONUTF8": "1"})
    # A free descriptor 0, 1 or 2 would go to the next lock file, which a child's redirection would then release.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, os.O_RDWR)
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, mode, encoding="utf-8", errors="backslashreplace"))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
