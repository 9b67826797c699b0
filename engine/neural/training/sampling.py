"""The interface between samplers and the training loop.

Examples are sampled in windows of a fixed number of steps. Each window is prefetched while the previous one trains.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from engine.neural.data.examples import Examples
from engine.neural.model_config import SequenceGenerator

if TYPE_CHECKING:  # `distributed` imports torch, which the embeddings task does not need
    from engine.neural.training.distributed import ProcessGroup


@dataclass
class SamplingWindow:
    first_step: int
    first_sentence: int
    """The number of sentences drawn by earlier windows."""
    sentence_count: int
    generator: np.random.Generator
    skipped: Counter[str] = field(default_factory=Counter)
    """The number of examples that the sampler omitted, by reason."""


ExampleBuilder = Callable[[SequenceGenerator, "ProcessGroup"], Examples]
"""The stage of sampling that requires a model. The sequence generator uses the EMA weights."""

ExampleSampler = Callable[[SamplingWindow], ExampleBuilder]
"""The stage that requires no model. It runs on a background thread, never concurrently with an ExampleBuilder."""


def prefetch_examples(
    sampler: ExampleSampler,
    windows: Iterator[SamplingWindow],
    get_generator: Callable[[], SequenceGenerator],
    process_group: "ProcessGroup",
) -> Iterator[tuple[SamplingWindow, Examples]]:
    with ThreadPoolExecutor(1) as executor:
        window = next(windows)
        future = executor.submit(sampler, window)
        for next_window in windows:
            build_examples = future.result()
            examples = build_examples(get_generator(), process_group)
            future = executor.submit(sampler, next_window)
            yield window, examples
            window = next_window
        build_examples = future.result()
        yield window, build_examples(get_generator(), process_group)
