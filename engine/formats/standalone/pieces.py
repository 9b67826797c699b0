"""Convert stdin between text and the dictionary's tokens. Requires: pip install regex sentencepiece"""

import sys
from collections.abc import Callable
from pathlib import Path


def load_converter(model_path: Path, action: str) -> Callable[[str], str]:
    from engine.text.subwords import EOS, SubwordTokenizer

    subwords = SubwordTokenizer(model_path.read_bytes())
    if action == "encode":
        return lambda line: " ".join(map(subwords.get_token_name, subwords.encode(line)))
    token_ids = {subwords.get_token_name(token_id): token_id for token_id in range(EOS + 1, len(subwords))}
    return lambda line: subwords.decode([token_ids[token] for token in line.split() if token in token_ids])


def main() -> None:
    directory = Path(__file__).parent
    sys.path.insert(0, str(directory / "modules.zip"))  # holds the `engine` modules that this script imports
    from engine.formats.standalone.line_filter import OneLineErrorParser, filter_lines

    parser = OneLineErrorParser(description=__doc__)
    parser.add_argument("action", choices=("encode", "decode"))
    action = parser.parse_args().action
    filter_lines(lambda: load_converter(directory / "subwords.model", action))


if __name__ == "__main__":
    main()
