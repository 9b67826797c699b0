"""Tracing, with strace, the files and sockets that one call of a `command` agent uses."""

import os
import re
import stat
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

_STRACE_COMMAND = (
    *("strace", "--follow-forks", "--seccomp-bpf", "--decode-fds=path", "-qq", "--signal=none"),
    "--daemonize=pgroup",  # the program remains the caller's child, so its exit status and signals are unchanged
    "--string-limit=0",  # omits program arguments, which may hold secrets; paths are always printed in full
    "--strings-in-hex=all",
    "--status=successful,failed",  # prints each call on one line, even when threads interleave
    "--trace=%file,fchdir,connect,ptrace",
)
_HEX = r"((?:\\x[0-9a-f]{2})*)"
_SYSTEM_CALL = re.compile(r"\d+ +(\w+)\((.*)\) += (.*)")
_PATH_ARGUMENT = re.compile(rf'(?:<{_HEX}>, )?"{_HEX}"')
_DESCRIPTOR_PATH = re.compile(f"<{_HEX}>")
_SYSTEM_SOCKET = re.compile(r"/(var/)?run/(nscd|systemd|dbus|nvidia)|/var/lib/sss/|/dev/log|/tmp/nvidia-mps/|cuda-")
_PSEUDO_FILE = re.compile(r"/(proc|sys|run/systemd)(/|$)|/dev/(?!shm/)|/etc/ld\.so\.cache")
_BYTECODE_FILE = re.compile(r"(.*/)([^./]+)\.[a-z]+-?\d+[^/]*\.pyc")


@dataclass
class Trace:
    read_files: dict[Path, Path | None] = field(default_factory=dict)
    """Each path as the program gave it, with the target that it resolved to if strace reported one."""
    written_paths: set[Path] = field(default_factory=set)
    read_write_files: set[Path] = field(default_factory=set)
    missing_paths: set[Path] = field(default_factory=set)
    listed_directories: set[Path] = field(default_factory=set)
    read_links: set[Path] = field(default_factory=set)
    programs: set[Path] = field(default_factory=set)
    uses_server: bool = False
    uses_ptrace: bool = False

    def conflicts_with_tracing(self) -> bool:
        """A traced process can neither gain privileges through setuid nor trace another."""
        for program in self.programs:
            with suppress(OSError):
                if program.stat().st_mode & (stat.S_ISUID | stat.S_ISGID):
                    return True
        return self.uses_ptrace


def build_trace_prefix(output_file: Path) -> list[str]:
    return [*_STRACE_COMMAND, f"--output={output_file}", "--"]


@cache
def is_tracing_available() -> bool:
    """Return False if strace is missing or too old, or the system forbids ptrace."""
    try:
        probe = subprocess.run([*build_trace_prefix(Path("/dev/stdout")), "true"], capture_output=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return probe.returncode == 0 and b"execve(" in probe.stdout


def parse_trace(lines: Iterable[str], working_directory: Path) -> Trace:
    trace = Trace()
    current_directories = [working_directory]
    for line in lines:
        if not (match := _SYSTEM_CALL.match(line)):
            continue
        name, arguments, result = match.groups()
        if name == "ptrace":
            trace.uses_ptrace = True
        elif name == "connect":
            trace.uses_server |= _is_server_connection(arguments, result)
        elif name == "fchdir":
            current_directories += map(Path, map(_decode_hex, _DESCRIPTOR_PATH.findall(arguments)))
        elif paths := _resolve_paths(arguments, current_directories):
            if name == "chdir":
                current_directories += [path for path in paths[0] if path not in current_directories]
            else:
                _record_system_call(trace, name, arguments, result, paths)
    return trace


def _decode_hex(hex_string: str) -> str:
    return os.fsdecode(bytes.fromhex(hex_string.replace("\\x", "")))


def _resolve_paths(arguments: str, current_directories: list[Path]) -> list[list[Path]]:
    """Return the candidates for each path argument: only the `*at` calls report their base directory."""
    candidates = []
    for base, name in _PATH_ARGUMENT.findall(arguments):
        if name:
            directories = [Path(_decode_hex(base))] if base else current_directories
            paths = {directory / _decode_hex(name) for directory in directories}
            candidates.append([path for path in paths if not _PSEUDO_FILE.match(str(path))])
    return candidates


def _is_server_connection(arguments: str, result: str) -> bool:
    if result.startswith("-1") and "EINPROGRESS" not in result:
        return False
    if socket_path := re.search(f'sun_path=@?"{_HEX}"', arguments):
        return not _SYSTEM_SOCKET.match(_decode_hex(socket_path[1]))
    return "AF_INET" in arguments


def _record_system_call(trace: Trace, name: str, arguments: str, result: str, paths: list[list[Path]]) -> None:
    if result.startswith("-1"):
        if "ENOENT" in result:
            trace.missing_paths.update(path for path in paths[0] if path.suffix != ".pyc")
    elif name.startswith("execve"):
        trace.programs.update(paths[0])
        trace.read_files |= dict.fromkeys(paths[0])
    elif name.startswith("readlink"):
        trace.read_links.update(paths[0])
    elif name.startswith(("rename", "link", "symlink", "creat", "truncate", "unlink")):
        trace.written_paths.update(paths[-1])
    elif name.startswith("open"):
        descriptor = _DESCRIPTOR_PATH.search(result)
        target = Path(_decode_hex(descriptor[1])) if descriptor and len(paths[0]) == 1 else None
        for path in paths[0]:
            _record_open(trace, path, arguments, target)


def _record_open(trace: Trace, path: Path, arguments: str, target: Path | None) -> None:
    if "O_TMPFILE" in arguments:  # the file has no name, and `path` is its directory
        return
    if re.search("O_WRONLY|O_TRUNC|O_EXCL", arguments):
        trace.written_paths.add(path)
    elif "O_DIRECTORY" in arguments:
        trace.listed_directories.add(path)
    elif bytecode := _BYTECODE_FILE.fullmatch(str(path)):  # Python reads it instead of an unchanged module
        directory = bytecode[1].removesuffix("__pycache__/")
        directory = directory.removeprefix(os.environ.get("PYTHONPYCACHEPREFIX", "").rstrip("/"))
        trace.read_files.setdefault(Path(directory, f"{bytecode[2]}.py"))
    else:
        trace.read_files.setdefault(path, target)
        if "O_RDWR" in arguments:
            trace.read_write_files.add(path)
