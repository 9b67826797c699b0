"""Running a script that maps each UTF-8 line of stdin to one line of stdout, in any locale."""

import argparse
import os
import sys
import unicodedata
from collections.abc import Callable
from typing import NoReturn


class OneLineErrorParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}\n")


def _exit_with_error(message: str, status: int) -> NoReturn:
    print("error:", *message.split(), file=sys.stderr, flush=True)
    os._exit(status)  # a normal exit would flush a failed stdout again


def filter_lines(load_converter: Callable[[], Callable[[str], str]]) -> None:
    """Apply the function that `load_converter` returns to each line. Any failure is one line on stderr."""
    if sys.stdin is None or sys.stdout is None:
        _exit_with_error(f"standard {'output' if sys.stdin else 'input'} is closed", 2)
    try:
        convert_line = load_converter()
        for line_number, raw_line in enumerate(sys.stdin.buffer, 1):
            try:
                line = raw_line.decode().strip().lstrip("\ufeff").lstrip()
            except UnicodeDecodeError:
                _exit_with_error(f"standard input, line {line_number}: not UTF-8 text", 2)
            sys.stdout.buffer.write(f"{convert_line(unicodedata.normalize('NFC', line))}\n".encode())
            sys.stdout.buffer.flush()
    except BrokenPipeError:
        os._exit(1)
    except KeyboardInterrupt:
        os._exit(130)
    except ImportError as error:
        _exit_with_error(f"{error}; --help lists the required packages", 1)
    except Exception as error:  # each library raises its own class for a damaged model file
        _exit_with_error(f"{type(error).__name__}: {error}", 1)
