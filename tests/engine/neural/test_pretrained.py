"""Tests of importing Hugging Face encoders, against transformers' own implementation."""

import hashlib
import json
import os
import random
import re
from collections import Counter
from urllib.parse import urlsplit

import pytest
import torch
from safetensors.torch import load_file

from engine.api.runs import launch
from engine.api.runs.experiments import Experiment
from engine.errors import UserError
from engine.neural.data.batches import pad_token_ids
from engine.neural.model.transformer import Transformer
from engine.neural.model_directory import ModelDirectory
from engine.neural.pretrained.loading import load_pretrained
from engine.neural.pretrained.model_lookup import check_pretrained_model
from engine.neural.search.ct2_export import export_ct2_model
from engine.neural.search.ct2_generator import Ct2Generator
from engine.neural.search.torch_generator import TorchGenerator
from engine.text.pretokenizer import split_words
from engine.text.subwords import EOS
from tests.support.engine_runner import SAMPLE_DIRECTORY, TINY_TRAINING, read_file_lines
from tests.support.http_server import QuietHandler, serve_directory

transformers = pytest.importorskip("transformers", reason="the `pretrained` extra is not installed")

TEXTS = {language: read_file_lines(SAMPLE_DIRECTORY / f"valid.{language}") for language in ("en", "fr")}
TEXTS["fr"].append("Été: «Ⴀⴁ» 中文2 ﬁn\u00a0!")
WORD_COUNTS = Counter(word for text in TEXTS.values() for line in text for word in split_words(line))
COMMON_WORDS = [word for word, _ in WORD_COUNTS.most_common(90) if word.isalpha() and word.isascii()]
LETTERS = "abcdefghijklmnopqrstuvwxyz.,'"
# Only lowercase words, since case marks and joiners have no counterpart in a pretrained model.
LOWERCASE_LINES = [
    " ".join(word for word in split_words(line) if word.isalpha()) for line in TEXTS["fr"][:8] + TEXTS["en"][:8]
]
MODEL_DIMENSIONS = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 48}


def build_vocabulary(tokens):
    return {token: row for row, token in enumerate(dict.fromkeys(tokens))}


def build_bert(directory):
    tokens = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        *LETTERS,
        *(f"##{letter}" for letter in LETTERS),
        *COMMON_WORDS,
    ]
    tokenizer = transformers.BertTokenizer(build_vocabulary(tokens), do_lower_case=True)
    return tokenizer, transformers.BertForMaskedLM(
        transformers.BertConfig(vocab_size=len(tokenizer), **MODEL_DIMENSIONS)
    )


def build_xlm_roberta(directory):
    generator = random.Random(0)
    tokens = [
        "<s>",
        "<pad>",
        "</s>",
        "<unk>",
        "▁",
        *LETTERS,
        *"éèàêçôîûâùœ",
        *(f"▁{word[:4]}" for word in COMMON_WORDS),
    ]
    tokens += [*(word[-3:] for word in COMMON_WORDS), "<mask>"]
    tokenizer = transformers.XLMRobertaTokenizer(
        [(token, -1 - 9 * generator.random()) for token in build_vocabulary(tokens)]
    )
    config = transformers.XLMRobertaConfig(vocab_size=len(tokenizer), **MODEL_DIMENSIONS)
    return tokenizer, transformers.XLMRobertaForMaskedLM(config)


def build_xlm(directory):
    merges = dict.fromkeys([(word[-2], f"{word[-1]}</w>") for word in COMMON_WORDS if len(word) > 1] + [("t", "h")])
    tokens = ["<s>", "</s>", "<pad>", "<unk>", *(f"<special{number}>" for number in range(10)), *LETTERS]
    tokens += [*(f"{letter}</w>" for letter in LETTERS), *map("".join, merges)]
    (directory / "vocab.json").write_text(json.dumps(build_vocabulary(tokens)))
    (directory / "merges.txt").write_text("".join(f"{left} {right}\n" for left, right in merges))
    tokenizer = transformers.XLMTokenizer(directory / "vocab.json", directory / "merges.txt")
    sizes = {"emb_dim": 32, "n_layers": 3, "n_heads": 2, "n_langs": 3, "lang2id": {"de": 0, "en": 1, "fr": 2}}
    return tokenizer, transformers.XLMWithLMHeadModel(transformers.XLMConfig(vocab_size=len(tokenizer), **sizes))


def save_tiny_model(build_model, directory):
    directory.mkdir(exist_ok=True)
    torch.manual_seed(1)
    tokenizer, model = build_model(directory)
    for weight in model.parameters():  # initial biases and norms are identical, which would hide swapped weights
        weight.data += 0.1 * torch.randn_like(weight)
    tokenizer.save_pretrained(directory)
    model.save_pretrained(directory)
    return directory


@pytest.fixture(scope="module", params=[build_bert, build_xlm_roberta, build_xlm])
def converted_model(request, tmp_path_factory):
    directory = save_tiny_model(request.param, tmp_path_factory.mktemp("pretrained"))
    return directory, *load_pretrained(str(directory), TEXTS, layer_count=2, max_length=80)


@torch.no_grad()
def assert_hidden_states_match(location, model, subwords):
    tokenizer = transformers.AutoTokenizer.from_pretrained(location)
    reference_model = transformers.AutoModel.from_pretrained(location).eval()
    batch = tokenizer(LOWERCASE_LINES, padding=True, return_tensors="pt")
    inputs = {"input_ids": batch["input_ids"]}
    if reference_model.config.model_type == "xlm":
        mean_language = reference_model.lang_embeddings.weight[1:].mean(0)
        inputs = {"inputs_embeds": reference_model.embeddings(batch["input_ids"]) + mean_language}
    states = reference_model(**inputs, attention_mask=batch["attention_mask"], output_hidden_states=True).hidden_states
    actual = model.encode_states(
        pad_token_ids([[*subwords.encode(line), EOS] for line in LOWERCASE_LINES], torch.device("cpu"))
    )
    is_not_padding = batch["attention_mask"][:, 1:].bool()
    torch.testing.assert_close(
        actual[is_not_padding], states[model.spec.encoder_layers][:, 1:][is_not_padding], atol=2e-4, rtol=1e-4
    )


def test_hidden_states_match_those_of_transformers(converted_model):
    _, model, _ = converted_model
    assert model.spec.encoder_layers == model.spec.decoder_layers == 2
    assert_hidden_states_match(*converted_model)


def test_hidden_states_match_those_of_multilingual_bert(tmp_path):
    name = "google-bert/bert-base-multilingual-cased"
    try:
        check_pretrained_model(name, tmp_path)
    except UserError:
        pytest.skip("the Hugging Face hub cannot be reached")
    model, subwords = load_pretrained(name, TEXTS, layer_count=4, max_length=80)
    assert len(subwords) < 2000
    assert_hidden_states_match(name, model, subwords)


def test_trimmed_tokenizer_round_trips_any_text(converted_model):
    _, model, subwords = converted_model
    generator = random.Random(1)
    fragments = [
        *COMMON_WORDS,
        *"  \tÉé.,'▁￭⇧{}中🙂\u2028\u00a0ﬁİ",
        "##",
        "</w>",
        "<unk>",
        "[SEP]",
        "</s>",
        "@@",
        "NATO",
        "iPhone",
    ]
    lines = ["".join(generator.choices(fragments, k=8)).strip() for _ in range(300)]
    for line in lines + TEXTS["fr"]:
        token_ids = subwords.encode(line)
        assert subwords.decode(token_ids) == line
        assert all(EOS < token_id < len(subwords) for token_id in token_ids)
    for text, target_vocabulary_ids in zip(TEXTS.values(), model.spec.target_pieces, strict=True):
        assert {EOS, *(token_id for line in text for token_id in subwords.encode(line))} == set(target_vocabulary_ids)


def test_saved_model_decodes_identically_in_torch_and_ctranslate2(converted_model, tmp_path):
    _, saved_model, subwords = converted_model
    directory = ModelDirectory(tmp_path / "model")
    directory.save_model_and_subwords(saved_model, subwords, target_languages=[])
    model = Transformer(directory.load_spec())
    directory.load_weights(model)
    model.output_bias.data.normal_(std=0.1)  # break ties between tokens with the same embedding
    export_ct2_model(model, 1, tmp_path / "ct2", quantization="float32")
    sources = [directory.load_subwords().encode(line) for line in TEXTS["en"][:10]]
    outputs = TorchGenerator(model, "float32").decode(sources, 1, beam=1)
    assert Ct2Generator(lambda _: tmp_path / "ct2", threads=1).decode(sources, 1, beam=1) == outputs


def test_both_students_are_initialized_from_one_pretrained_task(engine):
    save_tiny_model(build_bert, engine.directory / "bert")
    student = TINY_TRAINING | {"init": "bert", "init_layers": 1, "steps": 100, "learning_rate": 5e-3, "noise": False}
    config = engine.write_tagging_config(n=1, k=1, student=student)
    assert "only 3 layers" in engine("run", config, "--set", "student.init_layers=4", status=2).stderr
    engine("run", config, "--name", "run")
    assert [task.kind for task in engine.get_tasks("run").values()].count("pretrained") == 1
    output = engine("translate", "run", "--from", "en", "--to", "fr", stdin="A>en phrase française 3\n".encode())
    assert output.stdout.startswith("phrase française")


@pytest.mark.parametrize(
    ("config", "layers", "message"),
    [
        ({"model_type": "gpt2"}, None, "of type 'gpt2'"),
        ({"model_type": "bert", "position_embedding_type": "relative_key"}, None, "relative_key"),
        ({"model_type": "xlm", "n_layers": 6}, 7, "only 6 layers"),
        ("nonsense", None, "not a Hugging Face model"),
    ],
)
def test_unsupported_models_are_rejected_from_their_config(tmp_path, config, layers, message):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "config.json").write_text(json.dumps(config))
    with pytest.raises(UserError, match=message):
        check_pretrained_model("model", tmp_path, layers)


def test_missing_model_directory_is_reported(tmp_path):
    with pytest.raises(UserError, match="is not a directory in"):
        check_pretrained_model("./models/absent", tmp_path)


@pytest.mark.parametrize(
    ("deleted_pattern", "message"), [("tokenizer*", "tokenizer"), ("*.safetensors", "cannot load")]
)
def test_incomplete_model_directory_is_rejected(tmp_path, deleted_pattern, message):
    for path in save_tiny_model(build_bert, tmp_path).glob(deleted_pattern):
        path.unlink()
    with pytest.raises(UserError, match=message):
        load_pretrained(str(tmp_path), TEXTS, layer_count=None, max_length=80)


def test_a_hub_model_with_only_bin_weights_is_downloaded_and_nothing_else_is_requested(engine, monkeypatch):
    model_directory = save_tiny_model(build_bert, engine.directory / "hub")
    torch.save(load_file(model_directory / "model.safetensors"), model_directory / "pytorch_model.bin")
    (model_directory / "model.safetensors").unlink()
    requests = []

    class HubHandler(QuietHandler):
        def do_GET(self):
            path = urlsplit(self.path).path
            requests.append(f"{self.command} {path}")
            file = model_directory / path.rpartition("/")[2]
            file_exists = "/resolve/" in path and file.is_file()
            content = file.read_bytes() if file_exists else b""
            etag = f'"{hashlib.sha256(content).hexdigest()}"'
            self.send_response(200 if file_exists else 404)
            self.send_header(*(("ETag", etag) if file_exists else ("X-Error-Code", "EntryNotFound")))
            self.send_header("X-Repo-Commit", "0" * 40)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content if self.command == "GET" else b"")

        do_HEAD = do_POST = do_GET

    for name in [name for name in os.environ if name.startswith(("HF_", "DISABLE_SAFETENSORS"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HF_HOME", str(engine.directory / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    config = engine.write_tagging_config(n=1, k=1, student=TINY_TRAINING | {"init": "lab/tiny", "steps": 12})
    with serve_directory(model_directory, HubHandler) as endpoint:
        monkeypatch.setenv("HF_ENDPOINT", endpoint)
        engine("run", config)
    assert any(request.startswith("GET") and request.endswith("/pytorch_model.bin") for request in requests)
    download = r"(GET|HEAD) /(lab/tiny/resolve/.*|api/models/lab/tiny(/(tree|revision)/.*)?)"
    assert [request for request in requests if not re.fullmatch(download, request)] == []


def test_a_model_that_is_edited_before_its_import_is_not_stored_under_the_old_key(engine):
    save_tiny_model(build_bert, engine.directory / "model")
    config_path = engine.directory / "model" / "config.json"
    experiment = Experiment.from_file(engine.write_neural_config(n=1, k=1, agent={"init": "model"}))

    def edit_model():
        config_path.write_text(config_path.read_text().replace('"gelu"', '"relu"'))

    launch.start_run(engine.workspace, experiment, "run", "agents", before_queueing=edit_model)
    engine.wait_for_state("run", "failed")
    assert "config.json changed after the run started" in engine.get_status("run").error
