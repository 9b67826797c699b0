"""Installing a package into a directory of its own, which a .pth file adds to the running environment.

`uv sync` removes every package in site-packages that uv.lock does not list, but leaves such a directory alone.
"""

import os
import shlex
import shutil
import site
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from engine.errors import TaskError, UserError


def get_install_directory(package: str) -> Path:
    user_site = Path(site.getusersitepackages())
    is_user_install = Path(__file__).is_relative_to(user_site)
    return (user_site if is_user_install else Path(sysconfig.get_path("platlib"))) / f"macd-tui-{package}"


def is_importable(package: str) -> bool:
    # A process reads .pth files only at startup, and an open dashboard may be older than the installation.
    if (install_directory := get_install_directory(package)).is_dir():
        site.addsitedir(str(install_directory))
    return find_spec(package) is not None


def require_build_tools(package: str) -> None:
    compiler = shlex.split(os.environ.get("CXX") or sysconfig.get_config_var("CXX"))[0]
    if not shutil.which(compiler):
        raise UserError(f"building {package} needs the C++ compiler {compiler}. Install the system package g++")
    if not (Path(sysconfig.get_path("include")) / "Python.h").is_file():
        system_package = f"python{sysconfig.get_python_version()}-dev"
        raise UserError(f"building {package} needs Python.h. Install the system package {system_package}")


def run_pip(*arguments: str | Path) -> None:
    """Run pip with `arguments`. Its output is shown only if it fails."""
    command = [sys.executable, "-P", "-m", "pip", *map(str, arguments)]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
    if result.returncode:
        raise TaskError(f"`{shlex.join(command)}` exited with status {result.returncode}:\n{result.stdout.rstrip()}")


@contextmanager
def stage_installation(package: str) -> Iterator[Path]:
    """Yield a directory for pip's --target. It joins the environment only if the block succeeds."""
    install_directory = get_install_directory(package)
    with TemporaryDirectory(prefix=f".{install_directory.name}-", dir=install_directory.parent) as temporary_directory:
        target_directory = Path(temporary_directory) / "target"
        yield target_directory
        install_directory.with_suffix(".pth").write_text(f"{install_directory.name}\n")
        shutil.rmtree(install_directory, ignore_errors=True)
        target_directory.rename(install_directory)
