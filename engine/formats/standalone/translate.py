"""Translate stdin to stdout, line for line. Requires: pip install ctranslate2 regex sentencepiece"""

import json
import sys
from collections.abc import Callable
from pathlib import Path

_MAX_BEAM_SIZE = 64


def load_translator(directory: Path, beam_size: int | None) -> Callable[[str], str]:
    from engine.formats.fairseq.tokenizer import FairseqTokenizer
    from engine.neural.model_config import ModelSpec
    from engine.neural.search.ct2_generator import Ct2Generator
    from engine.neural.search.translator import NeuralTranslator
    from engine.text.subwords import SubwordTokenizer

    settings = json.loads((directory / "translate.json").read_bytes())
    tokenizer: SubwordTokenizer | FairseqTokenizer
    if settings["tokenizer"] == "subwords":
        tokenizer = SubwordTokenizer((directory / "subwords.model").read_bytes())
    else:
        tokenizer = FairseqTokenizer(directory)
    generator = Ct2Generator(lambda _: directory, threads=0)  # 0 selects CTranslate2's default
    translator = NeuralTranslator(ModelSpec(**settings["spec"]), tokenizer, generator)

    def translate_line(line: str) -> str:
        return translator.translate([line], settings["source"], settings["target"], beam_size or settings["beam"])[0]

    return translate_line


def main() -> None:
    directory = Path(__file__).parent
    sys.path.insert(0, str(directory / "modules.zip"))  # holds the `engine` modules that this script imports
    from engine.formats.standalone.line_filter import OneLineErrorParser, filter_lines

    parser = OneLineErrorParser(description=__doc__)
    parser.add_argument("beam", nargs="?", type=int, help="the beam size (default: the run's score.beam)")
    beam_size = parser.parse_args().beam
    if beam_size is not None and not 1 <= beam_size <= _MAX_BEAM_SIZE:
        parser.error(f"beam must be from 1 to {_MAX_BEAM_SIZE}, not {beam_size}")
    filter_lines(lambda: load_translator(directory, beam_size))


if __name__ == "__main__":
    main()
