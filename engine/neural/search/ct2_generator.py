"""Greedy and beam search on a CPU with CTranslate2, which has one exported model for each target language."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import ctranslate2

from engine.neural.model_config import compute_max_output_length

_MAX_BATCH_HYPOTHESES = 256


class Ct2Generator:
    def __init__(self, get_model_directory: Callable[[int], Path], threads: int) -> None:
        """`get_model_directory` is called once for each target language, with its index."""
        self._load_translator = cache(
            lambda language: ctranslate2.Translator(str(get_model_directory(language)), intra_threads=threads)
        )

    def decode(self, sources: Sequence[list[int]], language: int, beam: int) -> list[list[int]]:
        # Sources of equal length need no padding, and have the same maximum output length in a batch as alone.
        indices_by_length: dict[int, list[int]] = defaultdict(list)
        for index, source in enumerate(sources):
            indices_by_length[len(source)].append(index)
        outputs: list[list[int]] = [[] for _ in sources]
        for length, indices in indices_by_length.items():
            results = self._load_translator(language).translate_batch(
                [list(map(str, sources[index])) for index in indices],
                beam_size=beam,
                max_batch_size=max(1, _MAX_BATCH_HYPOTHESES // beam),
                max_decoding_length=compute_max_output_length(length),
                max_input_length=0,
            )
            for index, result in zip(indices, results, strict=True):
                outputs[index] = list(map(int, result.hypotheses[0]))
        return outputs
