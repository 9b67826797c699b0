"""`engine doctor` and `engine setup`: checking this machine, and installing the packages that are built from source."""

import json
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version

from engine.errors import UserError
from engine.fairseq import installation as fairseq
from engine.runner.devices import count_usable_cores, list_visible_gpus
from engine.setup import gensim
from engine.store.workspace import Workspace

_REQUIRED_LIBRARIES = ("torch", "ctranslate2", "sentencepiece", "sacrebleu", "textual")
_INSTALLERS = {"gensim": gensim, fairseq.PACKAGE_NAME: fairseq}
_TORCH_PROBE = """
import json, torch
from engine.neural.device import select_precision
cuda = torch.cuda.is_available()
print(json.dumps({"cuda": cuda, "precision": select_precision(torch.device("cuda" if cuda else "cpu"))}))
"""


@dataclass(frozen=True)
class Finding:
    subject: str
    ok: bool
    detail: str


def run_diagnostics(workspace: Workspace) -> list[Finding]:
    return [
        Finding("python", True, platform.python_version()),
        *map(_check_library, _REQUIRED_LIBRARIES),
        _check_gensim(),
        *_check_optional_packages(),
        Finding("cores", True, str(count_usable_cores())),
        _check_gpus(),
        _check_training_device(),
        _check_workspace(workspace),
    ]


def install_package(name: str, before_install: Callable[[], None] = lambda: None) -> bool:
    """Install the package `name`, which cannot be an ordinary dependency. Return False if it was already installed."""
    if name not in _INSTALLERS:
        raise UserError(f"cannot set up {name!r}; choose from {', '.join(sorted(_INSTALLERS))}")
    installer = _INSTALLERS[name]
    if installer.is_installed():
        return False
    before_install()
    installer.install()
    return True


def _check_library(name: str) -> Finding:
    try:
        return Finding(name, True, version(name))
    except PackageNotFoundError:
        return Finding(name, False, "not installed")


def _check_gensim() -> Finding:
    if gensim.is_installed():
        return _check_library("gensim")
    return Finding("gensim", False, "not installed; neural agents from scratch need it: run `engine setup`")


def _check_optional_packages() -> list[Finding]:
    """Only some runs need these packages, so a missing one does not fail the check."""
    fairseq_detail = fairseq.VERSION if fairseq.is_installed() else "optional: run `engine setup fairseq`"
    transformers = _check_library("transformers")
    transformers_detail = transformers.detail if transformers.ok else "optional: the `pretrained` extra"
    return [Finding(fairseq.PACKAGE_NAME, True, fairseq_detail), Finding("transformers", True, transformers_detail)]


def _check_gpus() -> Finding:
    gpus = [f"{gpu.name} ({(gpu.memory - gpu.used_memory) / 2**30:.0f} GiB free)" for gpu in list_visible_gpus()]
    return Finding("gpus", True, ", ".join(gpus) or "none")


def _check_training_device() -> Finding:
    """Probe torch in a subprocess, so that the caller never imports it."""
    probe = subprocess.run([sys.executable, "-P", "-c", _TORCH_PROBE], capture_output=True, text=True, check=False)
    if probe.returncode:
        last_line = probe.stderr.strip().rpartition("\n")[2]
        return Finding("training", False, f"torch does not start: {last_line}")
    device = json.loads(probe.stdout)
    if list_visible_gpus() and not device["cuda"]:
        return Finding("training", False, 'torch cannot use the GPU; update the driver, or set compute.device = "cpu"')
    return Finding("training", True, f"on the {'GPU' if device['cuda'] else 'CPU'}, in {device['precision']}")


def _check_workspace(workspace: Workspace) -> Finding:
    """Check the workspace directory or, if it does not exist yet, its nearest existing ancestor."""
    directory = next(path for path in (workspace.path, *workspace.path.parents) if path.exists())
    free_bytes = shutil.disk_usage(directory).free
    return Finding("workspace", os.access(directory, os.W_OK), f"{workspace.path}, {free_bytes / 1e9:.0f} GB free")
