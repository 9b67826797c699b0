"""Building gensim. It has no wheel for Python 3.14, and its source archive does not compile there as published."""

import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from engine.setup.installer import is_importable, require_build_tools, run_pip, stage_installation

VERSION = "4.4.0"
ARCHIVE_SHA256 = "a3f5b626da5518e79a479140361c663089fe7998df8ba52d56e1ded71ac5bdf5"


def is_installed() -> bool:
    return is_importable("gensim")


def _download_source(build_directory: Path) -> Path:
    """pip uses the user's package index, and verifies ARCHIVE_SHA256 before it runs any code of the archive."""
    requirements = build_directory / "requirements.txt"
    requirements.write_text(f"gensim=={VERSION} --hash=sha256:{ARCHIVE_SHA256}\n")
    options = ["--no-deps", "--no-binary=gensim", "--no-build-isolation"]
    run_pip("download", *options, "--requirement", requirements, "--dest", build_directory)
    with tarfile.open(build_directory / f"gensim-{VERSION}.tar.gz") as archive:
        archive.extractall(build_directory, filter="data")
    return build_directory / f"gensim-{VERSION}"


def _remove_lines(path: Path, substring: bytes) -> None:
    path.write_bytes(b"".join(line for line in path.read_bytes().splitlines(keepends=True) if substring not in line))


def _patch_source(source_directory: Path) -> None:
    # These come from a Cython that predates Python 3.14. Without them, the build generates them again.
    for generated_file in (*source_directory.rglob("*.c"), *source_directory.rglob("*.cpp")):
        generated_file.unlink()
    # The archive lacks fastss.pyx. Only the Levenshtein index uses that extension.
    _remove_lines(source_directory / "setup.py", b"gensim.similarities.fastss")
    _remove_lines(source_directory / "gensim/similarities/__init__.py", b".levenshtein")


def install() -> None:
    require_build_tools("gensim")
    with stage_installation("gensim") as target_directory, TemporaryDirectory() as build_directory:
        source_directory = _download_source(Path(build_directory))
        _patch_source(source_directory)
        # Without --no-deps, --target would receive second copies of numpy and scipy.
        run_pip("install", "--target", target_directory, "--no-deps", source_directory)
        run_pip("install", "--target", target_directory, "smart-open>=11")
