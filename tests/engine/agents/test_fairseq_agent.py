"""Converting existing fairseq checkpoints and their tokenizers into an agent."""

import argparse
import collections
import io
import shutil

import pytest
import sentencepiece
import torch

from engine.agents.fairseq.conversion import import_direction
from engine.agents.fairseq.spec import FairseqAgent
from engine.errors import UserError
from engine.formats.fairseq.checkpoint import read_checkpoint
from engine.formats.fairseq.tokenizer import FairseqTokenizer
from engine.neural.model.transformer import Transformer
from engine.neural.model_config import compute_max_output_length
from engine.neural.model_directory import ModelDirectory
from engine.neural.search.ct2_export import export_ct2_model
from engine.neural.search.ct2_generator import Ct2Generator
from engine.neural.search.torch_generator import TorchGenerator
from engine.neural.search.translator import NeuralTranslator
from tests.support.engine_runner import SAMPLE_DIRECTORY, read_file_lines, write_lines
from tests.support.fairseq_commands import (
    generate_translations,
    needs_fairseq,
    run_fairseq,
    run_standalone,
    train_tiny_model,
)

TEST_LINES = {language: read_file_lines(SAMPLE_DIRECTORY / f"valid.{language}") for language in ("en", "fr")}
SETTINGS = {
    "checkpoints": ["en-fr/checkpoint_last.pt", "fr-en/checkpoint_last.pt"],
    "dictionaries": ["data/dict.en.txt", "data/dict.fr.txt"],
    "bpe_codes": "codes",
}


def _learn_codes(lines):
    from subword_nmt.learn_bpe import learn_bpe

    codes = io.StringIO()
    learn_bpe(io.StringIO("\n".join(lines)), codes, 400)
    return codes.getvalue()


def _create_bpe(codes):
    from subword_nmt.apply_bpe import BPE

    return BPE(io.StringIO(codes))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """An external pipeline: subword-nmt, fairseq-preprocess with two dictionaries, and two different architectures."""
    directory = tmp_path_factory.mktemp("fairseq")
    training = {language: read_file_lines(SAMPLE_DIRECTORY / f"test.{language}") for language in TEST_LINES}
    codes = _learn_codes(training["en"] + training["fr"])
    (directory / "codes").write_text(codes)
    for split, texts in (("train", training), ("test", TEST_LINES)):
        for language, lines in texts.items():
            write_lines(directory / f"{split}.{language}", map(_create_bpe(codes).segment, lines))
    splits = ["--trainpref", directory / "train", "--validpref", directory / "test", "--testpref", directory / "test"]
    # The threshold makes <unk> common enough to be codes_text.
    run_fairseq("preprocess", "-s", "en", "-t", "fr", *splits, "--destdir", directory / "data", "--thresholdtgt", 4)
    train_tiny_model(directory / "data", directory / "en-fr", "en", "fr", 80)
    flags = "--encoder-normalize-before --decoder-normalize-before --encoder-learned-pos --decoder-learned-pos"
    flags += " --share-decoder-input-output-embed --activation-fn gelu --layernorm-embedding --no-scale-embedding"
    train_tiny_model(directory / "data", directory / "fr-en", "fr", "en", 80, flags + " --decoder-layers 2")
    return directory


def _import_model(directory, output_directory, source=0, **changes):
    import_direction(FairseqAgent(**SETTINGS | changes), directory, ["en", "fr"], source, output_directory)
    model = Transformer(ModelDirectory(output_directory).load_spec())
    ModelDirectory(output_directory).load_weights(model)
    return model


def _save_edited_checkpoints(models, tmp_path, edit, **save_options):
    state = torch.load(models / SETTINGS["checkpoints"][0], weights_only=False)
    edit(state)
    torch.save(state, tmp_path / "edited.pt", **save_options)
    return [str(tmp_path / "edited.pt")] * 2


@needs_fairseq
@pytest.mark.parametrize("source", [0, 1], ids=["post-norm", "pre-norm"])
def test_float32_greedy_output_is_that_of_fairseq_generate(models, tmp_path, source):
    direction = (["en", "fr"], ["fr", "en"])[source]
    checkpoint = models / SETTINGS["checkpoints"][source]
    # fairseq derives its length limit from the batch. It gets a loose one, and its output is truncated to ours.
    outputs = generate_translations(models / "data", checkpoint, *direction, "--max-len-a", 1.5, "--max-len-b", 10)
    max_lengths = (
        compute_max_output_length(len(line.split())) for line in read_file_lines(models / f"test.{direction[0]}")
    )
    truncated = (" ".join(output.split()[:max_length]) for output, max_length in zip(outputs, max_lengths, strict=True))
    expected = [f"{output} ".replace("@@ ", "").rstrip() for output in truncated]
    assert len(set(expected)) > 100
    model = _import_model(models, tmp_path, source)
    export_ct2_model(model, 1 - source, tmp_path / "float32", quantization="float32")
    for generator in (Ct2Generator(lambda _: tmp_path / "float32", threads=1), TorchGenerator(model, "float32")):
        translator = NeuralTranslator(model.spec, FairseqTokenizer(tmp_path), generator)
        outputs = translator.translate(TEST_LINES[direction[0]], *direction, beam=1)
        assert sum(
            actual_line == expected_line for actual_line, expected_line in zip(outputs, expected, strict=True)
        ) >= 0.99 * len(expected)


@needs_fairseq
def test_checkpoints_are_an_agent_of_a_run_and_export(models, engine):
    shutil.copytree(models, engine.directory, dirs_exist_ok=True)
    config = engine.write_tagging_config(agents={"A": {"kind": "fairseq"} | SETTINGS})
    write_lines(engine.directory / "mono.en", TEST_LINES["en"][:20])
    write_lines(engine.directory / "mono.fr", TEST_LINES["fr"][20:40])
    engine("run", config, "--name", "run", "--until", "corpus", "--set", "k=1")
    text = "\n".join([*TEST_LINES["en"][:20], "", ""]).encode()
    outputs = engine("translate", "run", "--from", "en", "--to", "fr", "--model", "A", "--beam", 1, stdin=text).stdout
    assert set(zip(TEST_LINES["en"][:20], outputs.split("\n"), strict=False)) <= set(engine.export_corpus("run"))

    engine("export", "run", "model", "--model", "A", "--out", "models")
    assert run_standalone(engine.directory / "models" / "A-en-fr" / "translate.py", 1, text=text.decode()) == outputs
    assert "format 'external'" in engine("export", "run", "model", "--model", "B", "--out", "models", status=2).stderr


@needs_fairseq
@pytest.mark.parametrize(
    ("setting", "value", "message"),
    [
        ("arch", "lstm", "--arch lstm"),
        ("arch", "transformer_lm", "--arch transformer_lm"),
        ("activation_fn", "tanh", "--activation-fn tanh"),
        ("cross_self_attention", True, "--cross-self-attention"),
        ("decoder_attention_heads", 4, "--encoder-attention-heads that differs"),
        (None, None, "decoder.layers.0.attn_ln.weight"),
    ],
)
def test_other_models_are_refused_by_name(models, tmp_path, setting, value, message):
    def edit(state):
        if setting:
            setattr(state["cfg"]["model"], setting, value)
        else:
            state["model"][message] = torch.ones(32)

    with pytest.raises(UserError, match=message):
        _import_model(models, tmp_path, checkpoints=_save_edited_checkpoints(models, tmp_path, edit))


@needs_fairseq
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"checkpoints": SETTINGS["checkpoints"][::-1]}, "in the other order"),
        ({"dictionaries": SETTINGS["dictionaries"][::-1]}, r"source dictionary had \d+ tokens, but data/dict.fr.txt"),
        ({"dictionaries": ["train.en", "train.fr"]}, "not a token, a space and a count"),
        ({"checkpoints": ["codes", "codes"]}, "not a fairseq checkpoint"),
        ({"bpe_codes": "train.en"}, "two symbols on each line"),
        ({"bpe_codes": None, "sentencepiece": "codes"}, "cannot read"),
    ],
)
def test_mismatched_files_are_named_in_the_error(models, tmp_path, changes, message):
    with pytest.raises(UserError, match=message):
        _import_model(models, tmp_path, **changes)


def _convert_to_release_0_9(state):
    state["args"] = state.pop("cfg")["model"]
    state["extra_state"]["meters"] = collections.defaultdict(float, loss=1.0)
    weights = state["model"]
    weights["decoder.embed_out"] = weights.pop("decoder.output_projection.weight")
    for name in [name for name in weights if "q_proj" in name]:
        parts = [weights.pop(name.replace("q_proj", f"{part}_proj")) for part in "qkv"]
        weights[name.replace("q_proj.", "in_proj_")] = torch.cat(parts)


def _convert_to_hydra_config(state):
    from omegaconf import OmegaConf

    model = {"_name": "transformer", "encoder": {}, "decoder": {}}
    for name in ("layers", "embed_dim", "ffn_embed_dim", "attention_heads"):
        for prefix in ("encoder", "decoder"):
            model[prefix][name] = getattr(state["cfg"]["model"], f"{prefix}_{name}")
    state["cfg"] = OmegaConf.create({"model": model, "task": state["cfg"]["task"]})


@needs_fairseq
@pytest.mark.parametrize("edit", [_convert_to_release_0_9, _convert_to_hydra_config])
def test_older_layouts_give_the_same_model(models, tmp_path, edit):
    checkpoints = _save_edited_checkpoints(
        models, tmp_path, edit, _use_new_zipfile_serialization=edit is _convert_to_hydra_config
    )
    older, current = _import_model(models, tmp_path, checkpoints=checkpoints), _import_model(models, tmp_path)
    assert older.spec == current.spec
    torch.testing.assert_close(older.state_dict(), current.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("is_zip_format", [True, False])
def test_pickled_code_is_not_run(tmp_path, is_zip_format):
    class Payload:
        def __reduce__(self):
            return shutil.copyfile, (str(tmp_path / "model.pt"), str(tmp_path / "ran"))

    state = {"args": argparse.Namespace(arch="transformer"), "model": {"weight": torch.ones(2)}, "extra": Payload()}
    torch.save(state, tmp_path / "model.pt", _use_new_zipfile_serialization=is_zip_format)
    assert read_checkpoint(tmp_path / "model.pt").settings == {"arch": "transformer"}
    assert not (tmp_path / "ran").exists()


def _create_tokenizer(directory, tokens):
    for prefix in ("source", "target"):
        write_lines(directory / f"{prefix}.dict", (f"{token} 1" for token in dict.fromkeys(tokens)))
    return FairseqTokenizer(directory)


@pytest.mark.parametrize("tool", ["subword-nmt", "subword-nmt 0.1", "fastBPE", "sentencepiece", "none"])
def test_segmentation_matches_the_original_tool(tmp_path, tool):
    lines = [*TEST_LINES["fr"], "aaaa aaaaa é"]
    segment_line = str.split
    if tool == "sentencepiece":
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines), model_writer=model, vocab_size=200, character_coverage=1, minloglevel=2
        )
        for prefix in ("source", "target"):
            (tmp_path / f"{prefix}.spm").write_bytes(model.getvalue())
        segment_line = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue()).encode_as_pieces
    elif tool != "none":
        codes = _learn_codes(lines) + "a a\n"
        merges = codes.split("\n")[1:-1]
        if tool == "subword-nmt 0.1":
            codes = "e </w>\n" + "".join(f"{merge}\n" for merge in merges)
        codes_text = "".join(f"{merge} 7\n" for merge in merges) if tool == "fastBPE" else codes
        (tmp_path / "source.codes").write_text(codes_text)
        segment = _create_bpe(codes).segment
        segment_line = lambda line: segment(line).split()  # noqa: E731
    tokenizer = _create_tokenizer(tmp_path, [token for line in lines for token in segment_line(line)])
    for line in lines:
        token_ids = tokenizer.encode(line)
        assert [tokenizer.source_tokens[token_id - 4] for token_id in token_ids] == segment_line(line)
        assert tokenizer.decode(token_ids) == " ".join(line.split())


def test_the_legacy_format_keeps_views_and_dtypes_and_refuses_truncation(tmp_path):
    matrix, path = torch.arange(12.0).view(3, 4), tmp_path / "model.pt"
    weights = {
        "matrix": matrix,
        "view": matrix.T[1:],
        "half": torch.nn.Parameter(matrix.half()),
        "empty": torch.ones(0),
    }
    torch.save({"args": argparse.Namespace(), "model": weights}, path, _use_new_zipfile_serialization=False)
    torch.testing.assert_close(read_checkpoint(path).weights, weights, check_dtype=False, rtol=0, atol=0)
    path.write_bytes(path.read_bytes()[: -1 - 8])
    with pytest.raises(UserError, match="truncated"):
        read_checkpoint(path)
