"""Cross-translation at beam 5 on one core, against fairseq-generate and stock CTranslate2, with the same weights.

    python benchmarks/translation.py MODEL SOURCE REFERENCE

MODEL is an agent's directory, WORKSPACE/artifacts/agent-*, and SOURCE is in its first language. This engine and
CTranslate2 are timed from text to a shard on disk, best of three. fairseq's time is the one that it logs, which covers
only the search. Model loading is never timed.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import re
import subprocess
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import ctranslate2
import torch

from engine.analysis.scores import compute_bleu
from engine.fairseq.installation import LAUNCHER_COMMAND, require_fairseq
from engine.fairseq.trainer import FairseqTrainer
from engine.formats.fairseq.conversion import map_module_names
from engine.formats.fairseq.dataset import write_data_directory
from engine.neural.model.transformer import Transformer
from engine.neural.model_config import compute_max_output_length
from engine.neural.model_directory import ModelDirectory
from engine.neural.search.ct2_export import export_ct2_model
from engine.students.fairseq.arguments import build_training_arguments
from engine.students.fairseq.spec import FairseqStudent
from engine.text.reading import read_parallel
from engine.text.shards import Shard, write_shard
from engine.text.subwords import BOS, EOS, MASK, PAD, SubwordTokenizer

BEAM_SIZE = 5
MAX_LINES = 1000


class Measurement(NamedTuple):
    seconds: float
    hypotheses: list[str]


def expand_output_vocabulary(model: Transformer) -> Transformer:
    """Return an equivalent of `model` whose output layer covers the full vocabulary, as in other toolkits."""
    expanded_model = Transformer(replace(model.spec, target_pieces=[list(range(EOS, model.spec.pieces))] * 2))
    expanded_model.load_state_dict(model.state_dict())
    expanded_model.output_bias.masked_fill_(model.output_rows < 0, -50)
    return expanded_model


def convert_to_fairseq_weights(model: Transformer) -> dict[str, torch.Tensor]:
    state_dict = model.state_dict()
    weights: dict[str, torch.Tensor] = {}
    for name, fairseq_names in map_module_names(model.spec).items():
        for part in ("weight", "bias"):
            chunks = state_dict[f"{name}.{part}"].chunk(len(fairseq_names))
            weights |= {
                f"{fairseq_name}.{part}": chunk for fairseq_name, chunk in zip(fairseq_names, chunks, strict=True)
            }
    subword_ids = range(4, model.spec.pieces)
    token_ids = [PAD, PAD, EOS, MASK, *subword_ids]
    table = model.embeddings[token_ids]
    bias = model.output_bias[1, token_ids]
    weights["encoder.embed_tokens.weight"] = table
    weights["decoder.embed_tokens.weight"] = model.embeddings[[PAD, PAD, BOS, MASK, *subword_ids]]
    target_positions = model.target_positions + model.language_embeddings[1]
    for stack, positions in (("encoder", model.source_positions), ("decoder", target_positions)):
        weights[f"{stack}.embed_positions.weight"] = torch.cat([positions[:2], positions])
    # fairseq has no output bias. A final norm with scale 1 and shift 1 gives every state a mean of 1, so the bias
    # can be folded into the output projection.
    scaled = table * weights["decoder.layer_norm.weight"]
    constant = table @ weights["decoder.layer_norm.bias"] + bias - scaled.sum(1)
    weights["decoder.output_projection.weight"] = scaled + constant[:, None] / model.spec.width
    return weights | {f"decoder.layer_norm.{part}": torch.ones(model.spec.width) for part in ("weight", "bias")}


def time_fairseq(model: Transformer, subwords: SubwordTokenizer, lines: list[str], directory: Path) -> Measurement:
    spec = model.spec
    data_directory = directory / "data"
    checkpoint = directory / "model.pt"
    # Every hundredth pair goes to the valid split, so a filler line is inserted before every 99 lines.
    padded_lines = [line for start in range(0, len(lines), 99) for line in (lines[0], *lines[start : start + 99])]
    write_data_directory(data_directory, spec.languages, [(padded_lines, padded_lines)], subwords, spec.max_length)
    architecture = {
        name: getattr(spec, name) for name in ("encoder_layers", "decoder_layers", "width", "heads", "feed_forward")
    }
    source, target = spec.languages
    arguments = build_training_arguments(FairseqStudent(**architecture), data_directory, source, target, seed=1)
    arguments.remove("--share-all-embeddings")
    with FairseqTrainer([*arguments, "--cpu", "--encoder-learned-pos", "--decoder-learned-pos"], threads=1) as trainer:
        trainer.train_step()
        trainer.save_checkpoint(checkpoint)
    state = torch.load(checkpoint, weights_only=False)
    state["model"] |= convert_to_fairseq_weights(model)
    torch.save(state, checkpoint)
    flags = (
        f"--gen-subset train --beam {BEAM_SIZE} --batch-size 64 --max-len-a 1.5 --max-len-b 10 --cpu --num-workers 0"
    )
    command = [*LAUNCHER_COMMAND, "generate", str(data_directory), f"--path={checkpoint}", *flags.split()]
    command += ["-s", source, "-t", target]
    log = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=True).stdout
    id_by_name = {subwords.get_token_name(token_id): token_id for token_id in range(4, len(subwords))}
    tokens_by_line = {int(line): tokens.split() for line, tokens in re.findall(r"(?m)^H-(\d+)\t\S+\t(.*)$", log)}
    outputs = [subwords.decode([id_by_name[token] for token in tokens_by_line[line]]) for line in range(len(lines))]
    sentences_per_second = float(re.findall(r"\(([\d.]+) sentences/s", log)[0])
    return Measurement(len(lines) / sentences_per_second, outputs)


def create_ct2_baseline(
    model: Transformer, subwords: SubwordTokenizer, directory: Path
) -> Callable[[list[str]], list[str]]:
    export_ct2_model(model, 1, directory / "ct2")
    translator = ctranslate2.Translator(str(directory / "ct2"), intra_threads=1)

    def translate(lines: list[str]) -> list[str]:
        sources = [list(map(str, subwords.encode(line))) for line in lines]
        max_length = compute_max_output_length(max(map(len, sources)))
        results = translator.translate_batch(
            sources, beam_size=BEAM_SIZE, max_batch_size=32, max_decoding_length=max_length
        )
        return [subwords.decode(list(map(int, result.hypotheses[0]))) for result in results]

    return translate


def time_translation(translate: Callable[[list[str]], list[str]], lines: list[str], directory: Path) -> Measurement:
    translate(lines[:1])
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        outputs = translate(lines)
        write_shard(directory / "out.shard", Shard.from_lines(outputs, "", ""))
        seconds.append(time.perf_counter() - start)
    return Measurement(min(seconds), outputs)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("texts", type=Path, nargs=2)
    options = parser.parse_args()
    require_fairseq()
    model_directory = ModelDirectory(options.model)
    texts = read_parallel(options.texts)
    spec = model_directory.load_spec()
    subwords = model_directory.load_subwords()
    source, target = spec.languages
    if not spec.pre_norm or spec.learned_positions:
        parser.error(f"{options.model} must be a pre-norm model that was trained from scratch")
    pairs = [pair for pair in zip(*texts, strict=True) if 0 < len(subwords.encode(pair[0])) <= spec.max_length]
    lines, references = map(list, zip(*pairs[:MAX_LINES], strict=True))
    model = Transformer(spec)
    model_directory.load_weights(model)
    expanded_model = expand_output_vocabulary(model)
    translator = model_directory.load_translator("cpu", threads=1)
    with TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        results = {
            "ours": time_translation(
                lambda lines: translator.translate(lines, source, target, BEAM_SIZE), lines, directory
            ),
            "CTranslate2, int8": time_translation(
                create_ct2_baseline(expanded_model, subwords, directory), lines, directory
            ),
            "fairseq-generate, float32": time_fairseq(expanded_model, subwords, lines, directory),
        }
    print(
        f"{len(lines)} lines, {spec.encoder_layers}+{spec.decoder_layers} layers of {spec.width}, {spec.pieces} pieces"
    )
    for system, (seconds, outputs) in results.items():
        speed = len(lines) / seconds
        bleu = compute_bleu(outputs, references, "13a")
        speedup = seconds / results["ours"].seconds
        print(f"{system:26} {speed:6.0f} sentences/s   BLEU {bleu:5.2f}   ours is {speedup:4.1f}x")


if __name__ == "__main__":
    main()
