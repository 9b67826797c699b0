"""The environment variables that may change a `command` agent's output. Their values are never stored."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

_SESSION_VARIABLE = re.compile(
    "_|PWD|OLDPWD|SHLVL|HOSTNAME|TMPDIR|COLUMNS|LINES|COLORTERM|NO_COLOR|FORCE_COLOR|LS_COLORS|PS[1-4]|STY|WINDOW(ID)?"
    "|TERM(_.*|CAP|INFO)?|(WAYLAND_)?DISPLAY|XAUTHORITY|GPG_TTY|KRB5CCNAME|XDG_RUNTIME_DIR|PYTEST_CURRENT_TEST|TMUX"
    "|(SSH|TMUX|XDG_SESSION|DBUS|VSCODE|GNOME|KITTY|KONSOLE|ITERM|WT|TEXTUAL|SLURMD?|SRUN|SBATCH|KMP|TORCHINDUCTOR)_.*"
    "|MACD_(WORKSPACE|ATTEMPT)|CUDA_VISIBLE_DEVICES|(OMP|MKL|OPENBLAS)_NUM_THREADS"
)
"""Variables that describe the terminal, login or job, or that the runner sets for each worker."""
_MAX_SCANNED_BYTES = 2**26


def _select_variables(config_directory: Path) -> dict[str, str]:
    """Return the environment with a placeholder for `config_directory`, so that a copied project has the same one."""
    return {
        name: value.replace(str(config_directory), "\0")
        for name, value in os.environ.items()
        if not _SESSION_VARIABLE.fullmatch(name)
    }


def compute_environment_digest(config_directory: Path) -> str:
    return _derive_digest(json.dumps(_select_variables(config_directory), sort_keys=True))


@lru_cache(maxsize=4)
def _derive_digest(serialized_variables: str) -> str:
    """Use a password hash, since the variables may include secrets."""
    return hashlib.scrypt(serialized_variables.encode(), salt=b"macd", n=2**14, r=8, p=1, dklen=16).hex()


def compute_variable_checksums(config_directory: Path) -> dict[str, str]:
    """Return 16 bits for each variable: enough to detect a change, and too few to identify a secret."""
    return {
        name: hashlib.blake2b(os.fsencode(f"{name}={value}"), digest_size=2).hexdigest()
        for name, value in _select_variables(config_directory).items()
    }


def list_changed_variables(checksums: Mapping[str, str], config_directories: Iterable[Path]) -> set[str]:
    """Return the variables that differ from `checksums`. After a move, a value may name any of `config_directories`."""
    alternatives = [compute_variable_checksums(directory) for directory in config_directories]
    return {
        name
        for name in {*checksums, *alternatives[0]}
        if all(current.get(name) != checksums.get(name) for current in alternatives)
    }


def _list_search_patterns(name: str, is_agent_text: bool) -> list[bytes]:
    """The agent's own text may build a name, as in f"MODEL_{target}", so there a prefix or suffix also matches."""
    encoded_name = os.fsencode(name)
    parts = encoded_name.split(b"_")
    if is_agent_text and len(parts) > 1 and all(parts):
        return [encoded_name, parts[0] + b"_", b"_" + parts[-1]]
    return [encoded_name]


def select_referenced_variables(
    names: Iterable[str], arguments: Iterable[str], agent_files: Iterable[Path], library_files: Iterable[Path]
) -> set[str]:
    """Return those of `names` that occur in `arguments`, `agent_files` or `library_files`."""
    unreferenced = set(names)
    if not unreferenced:
        return set()
    referenced: set[str] = set()

    def scan_text(text: bytes, is_agent_text: bool) -> None:
        for name in list(unreferenced):
            if any(pattern in text for pattern in _list_search_patterns(name, is_agent_text)):
                unreferenced.remove(name)
                referenced.add(name)

    scan_text(os.fsencode(" ".join(arguments)), is_agent_text=True)
    for files, is_agent_text in ((agent_files, True), (library_files, False)):
        for path in files:
            with suppress(OSError):
                if path.is_file() and path.stat().st_size <= _MAX_SCANNED_BYTES:
                    scan_text(path.read_bytes(), is_agent_text)
    return referenced
