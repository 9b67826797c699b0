"""`engine data`, on small archives in each host's layout. All requests go to loopback."""

import gzip
import hashlib
import io
import tarfile
import zipfile
from dataclasses import replace
from urllib.parse import urlsplit

import pytest
from sacrebleu.dataset import DATASETS

from engine.api.datasets import fetch_dataset
from engine.api.runs.experiments import Experiment
from engine.datasets import iwslt14, tatoeba, wmt
from engine.errors import UserError
from tests.support.engine_runner import read_file_lines
from tests.support.http_server import QuietHandler, serve_directory

# Rows 0 to 49 are repeated with a second translation.
ROWS = [(f"Sentence {row}.", f"Phrase {row}\u2028é.") for row in range(350)]
ROWS += [(f"Sentence {row}.", f"Autre {row}.") for row in range(50)]


@pytest.fixture(autouse=True)
def block_remote_hosts(monkeypatch, tmp_path):
    missing_url = (tmp_path / "no-host").as_uri()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(tatoeba, "HOST", missing_url)
    monkeypatch.setattr(iwslt14, "HOST", missing_url)


@pytest.fixture
def host(tmp_path):
    (tmp_path / "host").mkdir()
    return tmp_path / "host"


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "output"


def join_lines(lines):
    return "".join(f"{line}\n" for line in lines)


def write_archive(path, files):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        return path
    with tarfile.open(path, "w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content.encode())
            archive.addfile(member, io.BytesIO(content.encode()))
    return path


def write_opus_archive(directory):
    english, french = map(join_lines, zip(*ROWS, strict=True))
    return write_archive(
        directory / "en-fr.txt.zip", {"README": "", "Tatoeba.en-fr.en": english, "Tatoeba.en-fr.fr": french}
    )


def read_corpus_files(output_directory):
    return {path.name: read_file_lines(path) for path in output_directory.glob("*.??")}


def parse_row_numbers(lines):
    return [int(line.split()[1].strip(".")) for line in lines]


def assert_runnable(experiment, preset):
    loaded = Experiment.from_file(experiment)
    assert loaded.config.preset == preset
    assert not any(text.held_out_lines for text in loaded.read_texts().values())


def test_tatoeba_through_the_command_line(engine, host, output_directory):
    write_opus_archive(host)
    with serve_directory(host) as url:
        assert (
            "Ready: engine run"
            in engine("data", "tatoeba", "--pair", "fr-en", "--out", output_directory, "--mirror", url).stdout
        )
    assert_runnable(output_directory / "experiment.toml", "small")
    files = read_corpus_files(output_directory)
    assert parse_row_numbers(files["test.en"]) == parse_row_numbers(files["test.fr"])
    assert len(files["test.en"]) == len(files["valid.fr"]) == 20
    parts = [set(parse_row_numbers(files[name])) for name in ("mono.en", "mono.fr", "valid.en", "test.en")]
    assert sorted(row for part in parts for row in part) == list(range(350))
    assert len(files["mono.en"]) == len(parts[0])


@pytest.mark.parametrize("layout", ["opus", "directory", "manythings", "table"])
def test_tatoeba_from_a_local_archive(host, tmp_path, output_directory, layout):
    table = "".join(f"{english}\t{french}\tCC-BY 2.0\r\n" for english, french in ROWS)
    (host / "fra.txt").write_bytes(table.encode())
    local_copies = {
        "opus": write_opus_archive(tmp_path).rename(tmp_path / "renamed.zip"),
        "directory": write_opus_archive(host / "deep").parents[1],
        "manythings": write_archive(host / "fra-eng.zip", {"_about.txt": "about", "fra.txt": table}),
        "table": host / "fra.txt",
    }
    fetch_dataset("tatoeba", None, output_directory, archives=[local_copies[layout]])
    fetch_dataset("tatoeba", None, tmp_path / "expected", (host / "deep").as_uri())
    assert read_corpus_files(output_directory) == read_corpus_files(tmp_path / "expected")
    assert not (output_directory / "downloads").exists()


def test_existing_file_is_replaced_only_with_force(engine, host, output_directory):
    arguments = ("data", "tatoeba", "--from", write_opus_archive(host), "--out", output_directory)
    output_directory.mkdir()
    (output_directory / "test.fr").write_text("mine")
    assert "--force" in engine(*arguments, status=2).stderr
    assert [(path.name, path.read_text()) for path in output_directory.iterdir()] == [("test.fr", "mine")]
    engine(*arguments, "--force")
    engine(*arguments)
    assert_runnable(output_directory / "experiment.toml", "small")


def test_real_tatoeba_table(real_data, output_directory):
    fetch_dataset("tatoeba", "ro-en", output_directory, archives=[real_data / "messy" / "tatoeba-3col.ron.head200.tsv"])
    assert_runnable(output_directory / "experiment.toml", "small")
    assert not any("CC-BY" in line for lines in read_corpus_files(output_directory).values() for line in lines)


def build_iwslt_files():
    files = {"de-en/../../README": "never written"}
    for language, word in (("de", "Satz"), ("en", "Sentence")):
        talk = ["<url>http://a</url>", "<talkid>1</talkid>", f"<title>{word} 0.</title>"]
        files[f"de-en/train.tags.de-en.{language}"] = join_lines([*talk, *(f"{word} {row}." for row in range(1, 200))])
        for name in ("TEDX.dev2012", "TED.tst2012", "TED.tst2011", "TED.tst2010", "TED.dev2010"):
            files[f"de-en/IWSLT14.{name}.de-en.{language}.xml"] = f'<doc>\n<seg id="1"> {word} {name} </seg>\n</doc>'
    return files


def test_iwslt14_has_the_splits_of_the_paper_and_is_downloaded_once(host, output_directory):
    write_archive(host / "de-en.tgz", build_iwslt_files())
    with serve_directory(host) as url:
        assert_runnable(fetch_dataset("iwslt14", "en-de", output_directory, url), "paper-iwslt")
    files = read_corpus_files(output_directory)
    sets = ["TED.dev2010", "TEDX.dev2012", "TED.tst2010", "TED.tst2011", "TED.tst2012"]
    assert files["test.de"] == [f"Satz {name}" for name in sets]
    assert len(files["valid.en"]) == 10
    assert sorted(parse_row_numbers(files["mono.en"] + files["mono.de"] + files["valid.de"])) == list(range(200))
    (output_directory / "mono.de").unlink()
    fetch_dataset("iwslt14", None, output_directory)
    assert read_corpus_files(output_directory) == files


@pytest.mark.parametrize(
    ("defect", "message"),
    [
        ("truncated", "not a complete zip or tar archive"),
        ("html", "not a complete zip or tar archive"),
        ("missing", "lacks train.tags.de-en.de"),
        ("unequal", r"mine.tgz/train.tags.de-en.de has 1 and .* has 200"),
        ("absent", "no such file or directory"),
    ],
)
def test_invalid_archive_writes_nothing(host, output_directory, defect, message):
    files = build_iwslt_files()
    if defect == "missing":
        del files["de-en/train.tags.de-en.de"]
    elif defect == "unequal":
        files["de-en/train.tags.de-en.de"] = "Satz\n"
    path = write_archive(host / "mine.tgz", files)
    path.write_bytes({"truncated": path.read_bytes()[:700], "html": b"<html>"}.get(defect, path.read_bytes()))
    with pytest.raises(UserError, match=message):
        fetch_dataset("iwslt14", None, output_directory, archives=[host / "absent" if defect == "absent" else path])
    assert not output_directory.exists()


def test_truncated_download_is_deleted(host, output_directory):
    class TruncatedResponseHandler(QuietHandler):
        def send_header(self, name, value):
            super().send_header(name, int(value) + 1 if name == "Content-Length" else value)

    write_opus_archive(host)
    with serve_directory(host, TruncatedResponseHandler) as url, pytest.raises(UserError, match="it ended after"):
        fetch_dataset("tatoeba", None, output_directory, url)
    assert not list((output_directory / "downloads").iterdir())


@pytest.mark.parametrize(("name", "pair"), [("tatoeba", "en-../x"), ("iwslt14", "en-fr"), ("wmt", "de-fr"), ("x", "")])
def test_unknown_pair_or_dataset_is_rejected(host, output_directory, name, pair):
    with pytest.raises(UserError, match=r"has no pair|unknown dataset"):
        fetch_dataset(name, pair, output_directory, host.as_uri())


@pytest.fixture
def wmt_host(host, monkeypatch):
    """A local copy of the hosts' directory layout, with sacreBLEU's checksums patched to match its files."""
    monkeypatch.setattr(wmt, "MONO_LINES", 5)
    for language, remote_files in wmt.CRAWLS.items():
        for remote_file in remote_files[:2]:
            (host / remote_file.path).parent.mkdir(parents=True, exist_ok=True)
            lines = join_lines(f"{remote_file.name} {row}" for row in range(3)).encode()
            (host / remote_file.path).write_bytes(gzip.compress(b"caf\xe9\n\n" + lines))
        monkeypatch.setitem(
            wmt.CRAWLS, language, [replace(remote_file, base_url=host.as_uri()) for remote_file in remote_files]
        )
    for name in {name for names in wmt.EVALUATION_SETS.values() for name in names}:
        entry = DATASETS[name]
        members = {file: f"<seg id=1>{file}</seg>" for files in entry.langpairs.values() for file in files}
        path = urlsplit(entry.data[0]).path
        archive = write_archive(host / path.lstrip("/"), members)
        monkeypatch.setattr(entry, "md5", [hashlib.md5(archive.read_bytes()).hexdigest()])
        monkeypatch.setattr(entry, "data", [f"file://localhost{path}"])
    return host


@pytest.mark.parametrize(
    ("pair", "valid", "test"), [("en-fr", 2013, 2014), ("en-de", 2013, 2016), ("ro-en", 2016, 2016)]
)
def test_wmt_uses_the_expected_crawls_and_evaluation_sets(wmt_host, tmp_path, output_directory, pair, valid, test):
    messages = []
    with serve_directory(wmt_host) as url:
        assert_runnable(fetch_dataset("wmt", pair, output_directory, url, notify=messages.append), "paper-wmt")
    files = read_corpus_files(output_directory)
    for language in pair.split("-"):
        for split, year in (("valid", valid), ("test", test)):
            (line,) = files[f"{split}.{language}"]
            assert str(year) in line
            assert line.endswith(f".{language}.sgm")
    expected = [f"news.{year}.en.shuffled.gz {row}" for year in (2007, 2008) for row in range(3)]
    assert files["mono.en"] == expected[:5]
    assert any(line.startswith("Skipping line 1 of news.2007.en") for line in messages)
    # Two years' archives are both named test.tgz: the checksum distinguishes them.
    fetch_dataset("wmt", pair, tmp_path / "offline", (tmp_path / "no-host").as_uri(), archives=[wmt_host])
    assert read_corpus_files(tmp_path / "offline") == files


def test_truncated_wmt_crawl_leaves_the_downloads_but_no_corpus(wmt_host, output_directory):
    crawl = wmt_host / wmt.CRAWLS["fr"][0].path
    crawl.write_bytes(crawl.read_bytes()[:-10])
    with pytest.raises(UserError, match=r"Cannot read .*news\.2007\.fr"):
        fetch_dataset("wmt", "en-fr", output_directory, wmt_host.as_uri())
    assert [path.name for path in output_directory.iterdir()] == ["downloads"]
