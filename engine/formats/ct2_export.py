"""Exporting one direction of a Transformer as a CTranslate2 model, with its tokenizer and `translate.py`."""

import json
from dataclasses import asdict

from engine.formats import TransformerFiles
from engine.formats.standalone.bundle import bundle_translation_script
from engine.neural.model_directory import ModelDirectory


def build_export_files(transformer: TransformerFiles, source: str, target: str, beam_size: int) -> dict[str, bytes]:
    """Return the content of each file by name. `beam_size` becomes the script's default."""
    model = ModelDirectory(transformer.model_directory)
    spec = model.load_spec()
    ct2_directory = model.get_ct2_directory(spec.languages.index(target))
    model_paths = [path for path in ct2_directory.iterdir() if not path.name.startswith(".")]
    copies = {path.name: path.read_bytes() for path in (*model_paths, *transformer.tokenizer_paths)}
    settings = {
        "source": source,
        "target": target,
        "beam": beam_size,
        "tokenizer": transformer.tokenizer_type,
        "spec": asdict(spec),
    }
    return copies | bundle_translation_script() | {"translate.json": json.dumps(settings).encode()}
