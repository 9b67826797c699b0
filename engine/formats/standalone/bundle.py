"""Packaging a script for an export: the script itself, and unchanged copies of its modules in a zip archive."""

import io
from collections.abc import Sequence
from importlib.resources import files
from pathlib import PurePosixPath
from zipfile import ZipFile, ZipInfo

_ARCHIVE_NAME = "modules.zip"
"""Each script puts this file first on `sys.path`. A directory named engine would shadow the installed package."""
_SUBWORD_MODULES = (
    "formats/standalone/line_filter.py",
    "text/pretokenizer.py",
    "text/subwords.py",
    "text/table_tokenizer.py",
)
_TRANSLATION_MODULES = (
    *_SUBWORD_MODULES,
    "formats/fairseq/tokenizer.py",
    "neural/model_config.py",
    "neural/search/ct2_generator.py",
    "neural/search/translator.py",
)


def bundle_translation_script() -> dict[str, bytes]:
    return _bundle_script("translate.py", _TRANSLATION_MODULES)


def bundle_tokenization_script() -> dict[str, bytes]:
    return _bundle_script("pieces.py", _SUBWORD_MODULES)


def _bundle_script(script_name: str, module_paths: Sequence[str]) -> dict[str, bytes]:
    """Return the content of each file by name. `module_paths` are relative to the `engine` package."""
    return {script_name: _read_source(f"formats/standalone/{script_name}"), _ARCHIVE_NAME: _build_archive(module_paths)}


def _read_source(path: str) -> bytes:
    return files("engine").joinpath(path).read_bytes()


def _build_archive(module_paths: Sequence[str]) -> bytes:
    sources = {}
    for path in module_paths:
        sources[PurePosixPath(path)] = _read_source(path)
        for package in PurePosixPath(path).parents:
            sources[package / "__init__.py"] = b""  # the real file may import modules that are not in the archive
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as archive:
        for source_path, source in sources.items():
            # ZipInfo's default timestamp is constant, so a repeated export is identical and does not need --force.
            archive.writestr(ZipInfo(f"engine/{source_path}"), source)
    return buffer.getvalue()
