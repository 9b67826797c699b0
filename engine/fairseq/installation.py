"""Installing fairseq, which cannot be a dependency: pip 24.1+ and uv refuse the omegaconf that it pins."""

import sys
from importlib.metadata import version

from engine.errors import UserError
from engine.setup.installer import is_importable, require_build_tools, run_pip, stage_installation

PACKAGE_NAME = "fairseq"
VERSION = "0.12.2"
LAUNCHER_COMMAND = [sys.executable, "-P", "-m", "engine.fairseq.launcher"]
_REQUIREMENTS = ("hydra-core==1.3.2", "omegaconf==2.3.0", "bitarray", "tqdm")


def is_installed() -> bool:
    return all(map(is_importable, (PACKAGE_NAME, "hydra", "bitarray"))) and version(PACKAGE_NAME) == VERSION


def require_fairseq() -> None:
    if not is_installed():
        raise UserError(f"fairseq {VERSION} is not installed. Run `engine setup fairseq`")


def install() -> None:
    require_build_tools(PACKAGE_NAME)
    with stage_installation(PACKAGE_NAME) as target_directory:
        run_pip("install", "--target", target_directory, *_REQUIREMENTS)
        run_pip("install", "--target", target_directory, "--no-deps", f"fairseq=={VERSION}")
