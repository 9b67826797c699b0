"""Translating the fairseq student's settings into the arguments of fairseq-train."""

from pathlib import Path

from engine.students.fairseq.spec import FairseqStudent


def build_training_arguments(
    settings: FairseqStudent, data_directory: Path, source: str, target: str, seed: int
) -> list[str]:
    flags: dict[str, object] = {
        "source-lang": source,
        "target-lang": target,
        "arch": "transformer",
        "encoder-layers": settings.encoder_layers,
        "decoder-layers": settings.decoder_layers,
        "dropout": settings.dropout,
        "criterion": "label_smoothed_cross_entropy",
        "label-smoothing": settings.label_smoothing,
        "optimizer": "adam",
        "adam-betas": "(0.9, 0.98)",
        "weight-decay": settings.weight_decay,
        "clip-norm": 1.0,
        "lr": settings.learning_rate,
        "warmup-updates": settings.warmup_steps,
        "batch-size": settings.batch_size,
        "required-batch-size-multiple": 1,
        "max-tokens": settings.max_tokens,
        "update-freq": settings.update_freq,
        "seed": seed % 2**31,  # fairseq adds the step to it
        "save-dir": data_directory.parent,
        "distributed-world-size": 1,
        "log-format": "none",
    }
    if settings.schedule == "linear":
        flags |= {"lr-scheduler": "polynomial_decay", "total-num-update": settings.steps}
    else:
        flags |= {"lr-scheduler": "inverse_sqrt"}
    switches = ["--share-all-embeddings"]
    for stack in ("encoder", "decoder"):
        flags |= {
            f"{stack}-embed-dim": settings.width,
            f"{stack}-ffn-embed-dim": settings.feed_forward,
            f"{stack}-attention-heads": settings.heads,
        }
        if settings.pre_norm:
            switches.append(f"--{stack}-normalize-before")
    return [
        str(data_directory),
        *(f"--{flag}={value}" for flag, value in flags.items()),
        *switches,
        *settings.arguments,
    ]
