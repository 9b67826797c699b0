"""The values of a Transformer student from scratch, under each preset."""

from engine.config.resolved import TomlTable
from engine.config.transformer import (
    DEMO_TRANSFORMER,
    GPU_TRANSFORMER,
    IWSLT_VOCABULARY_SIZE,
    PAPER_TRANSFORMER,
    WMT_VOCABULARY_SIZE,
    build_architecture,
)

_TWO_ROUND_RECIPE: TomlTable = {"synthetic_share": 0.3, "synthetic_until": 0.7, "second_round": 0.25}


def _build_paper_preset(vocabulary: int, steps: int, batch_size: int) -> TomlTable:
    return {
        **build_architecture(layers=6, width=1024, heads=16, vocabulary=vocabulary, max_length=250),
        **PAPER_TRANSFORMER,
        "steps": steps,
        "batch_size": batch_size,
        "learning_rate": 5e-4,
        "dropout": 0.3,
        "average_decay": 0.999,
        "noise": False,
        "synthetic_share": 1.0,
        "skip_loops": False,
        "skip_copies": False,
        "max_length_ratio": 0,
    }


STUDENT_PRESETS: dict[str, TomlTable] = {
    "demo": DEMO_TRANSFORMER | {"steps": 1200},
    "small": _TWO_ROUND_RECIPE | {"steps": 8000, "batch_size": 96, "warmup_steps": 300, "dropout": 0.1, "passes": 33},
    "gpu": GPU_TRANSFORMER | _TWO_ROUND_RECIPE | {"steps": 12_000, "passes": 20, "max_steps": 30_000},
    "paper-iwslt": _build_paper_preset(IWSLT_VOCABULARY_SIZE, steps=100_000, batch_size=160),
    "paper-wmt": _build_paper_preset(WMT_VOCABULARY_SIZE, steps=200_000, batch_size=640),
}
