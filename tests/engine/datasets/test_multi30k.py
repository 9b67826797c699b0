import errno
import gzip
import hashlib
import socket
import tomllib

import pytest

from engine.datasets import download, multi30k
from engine.datasets.splitting import split_parallel
from engine.errors import UserError
from tests.support.http_server import serve_directory

ARCHIVE_PATH = "data/task1/raw"
prepare_multi30k = multi30k.DATASET.prepare_corpus


@pytest.fixture(autouse=True)
def disable_remote_downloads(monkeypatch, tmp_path):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(multi30k, "REPOSITORY", (tmp_path / "no-repository").as_uri())


@pytest.fixture
def upstream(real_data):
    return real_data / "multi30k-upstream"


@pytest.fixture
def archive_directory(tmp_path, monkeypatch):
    """A ten-line substitute for the repository, with its checksums pinned."""
    directory = tmp_path / "repository" / ARCHIVE_PATH
    directory.mkdir(parents=True)
    for name in multi30k.CHECKSUMS:
        body = gzip.compress("".join(f"{name}\u2028\x85\r{row}\n" for row in range(10)).encode())
        (directory / f"{name}.gz").write_bytes(body)
        monkeypatch.setitem(multi30k.CHECKSUMS, name, hashlib.sha256(body).hexdigest())
    return directory


@pytest.fixture
def mirror(archive_directory, tmp_path):
    with serve_directory(tmp_path / "repository") as url:
        yield url


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "new" / "corpus"


def split_lines(content):
    return content.decode().split("\n")[:-1]


def snapshot_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.parametrize("languages", [("en", "fr"), ("en", "de"), ("fr", "de")], ids="-".join)
def test_real_corpus_is_split_without_translations_across_halves(upstream, output_directory, languages):
    with serve_directory(upstream) as url:
        experiment = prepare_multi30k("-".join(languages), output_directory, url + "/").read_text(encoding="utf-8")
    assert "Elliott" in experiment
    settings = tomllib.loads(experiment)
    assert settings["preset"] == "small"
    assert settings["data"]["languages"] == list(languages)

    def read_output(split):
        return [split_lines((output_directory / name).read_bytes()) for name in settings["data"][split]]

    def read_upstream(split):
        archives = (upstream / ARCHIVE_PATH / f"{split}.{language}.gz" for language in languages)
        return [split_lines(gzip.decompress(archive.read_bytes())) for archive in archives]

    assert read_output("valid") == read_upstream("val")
    assert read_output("test") == read_upstream("test_2016_flickr")
    assert [len(half) for half in read_output("mono")] == [14_500, 14_500]
    first, second = map(set, read_output("mono"))
    for source, target in zip(*read_upstream("train"), strict=True):
        assert (source in first) != (target in second)


def test_rows_linked_by_repeated_captions_stay_in_one_half():
    first, second = split_parallel(["a", "A.", "b", "c"], ["w", "x", "x", "y"])["mono"]
    assert (first, second) in [(["a", "A.", "b"], ["y"]), (["c"], ["w", "x", "x"])]


def test_only_a_line_feed_ends_a_line(mirror, output_directory):
    prepare_multi30k("en-fr", output_directory, mirror)
    captions = split_lines((output_directory / "mono.en").read_bytes())
    assert len(captions) == 5
    assert all(caption.startswith("train.en\u2028\x85\r") for caption in captions)


@pytest.mark.parametrize("pair", ["en-fr", "fr-en"])
def test_second_run_keeps_an_edited_experiment_and_restores_a_lost_file(mirror, output_directory, pair):
    experiment = prepare_multi30k("en-fr", output_directory, mirror)
    experiment.write_text("n = 3\n")
    snapshot = snapshot_directory(output_directory)
    (output_directory / "mono.fr").unlink()
    assert prepare_multi30k(pair, output_directory, mirror) == experiment
    assert snapshot_directory(output_directory) == snapshot


@pytest.mark.parametrize("name", ["test.fr", "experiment.toml"])
def test_unrelated_file_is_never_overwritten(mirror, output_directory, name):
    output_directory.mkdir(parents=True)
    (output_directory / name).write_bytes(b"mine")
    with pytest.raises(UserError, match=f"{name} already exists"):
        prepare_multi30k("en-fr", output_directory, mirror)
    assert snapshot_directory(output_directory) == {name: b"mine"}


def test_directory_of_another_pair_is_rejected(mirror, output_directory):
    prepare_multi30k("en-fr", output_directory, mirror)
    snapshot = snapshot_directory(output_directory)
    with pytest.raises(UserError, match="already exists"):
        prepare_multi30k("fr-de", output_directory, mirror)
    assert snapshot_directory(output_directory) == snapshot


@pytest.mark.parametrize("pair", ["", "en", "en-en", "en-cs", "en-fr-de"])
def test_invalid_pair_is_rejected(output_directory, pair):
    with pytest.raises(UserError, match="in either order, from en-fr, de-en, de-fr"):
        prepare_multi30k(pair, output_directory)


@pytest.mark.parametrize("address", ["mirror", "http://[", "http://127.0.0.1:port"])
def test_malformed_mirror_url_is_rejected(output_directory, address):
    with pytest.raises(UserError, match="Cannot download"):
        prepare_multi30k("en-fr", output_directory, address)


def test_missing_file_is_reported(archive_directory, mirror, output_directory):
    (archive_directory / "val.fr.gz").unlink()
    with pytest.raises(UserError, match=r"val\.fr\.gz: HTTP 404"):
        prepare_multi30k("en-fr", output_directory, mirror)
    assert not output_directory.parent.exists()


def test_checksum_mismatch_is_rejected(archive_directory, mirror, output_directory):
    (archive_directory / "val.fr.gz").write_bytes(gzip.compress(b"altered\n"))
    with pytest.raises(UserError, match=r"val\.fr\.gz has the wrong checksum"):
        prepare_multi30k("en-fr", output_directory, mirror)
    assert not output_directory.parent.exists()


def test_oversized_file_is_rejected(mirror, output_directory, monkeypatch):
    monkeypatch.setattr(multi30k, "MAX_BYTES", 10)
    with pytest.raises(UserError, match="larger than"):
        prepare_multi30k("en-fr", output_directory, mirror)


def test_local_copy_needs_no_download(archive_directory, output_directory):
    assert prepare_multi30k("en-fr", output_directory, archives=[archive_directory.parents[2]]).exists()


@pytest.mark.parametrize("listening", [False, True])
def test_refused_connection_or_timeout_is_reported(listening, output_directory, monkeypatch):
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.2)
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if listening:
            server.listen()
        with pytest.raises(UserError, match="timed out" if listening else "refused"):
            prepare_multi30k("en-fr", output_directory, f"http://127.0.0.1:{server.getsockname()[1]}")


def test_output_directory_that_is_a_file_is_rejected(mirror, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="cannot write to"):
        prepare_multi30k("en-fr", tmp_path / "file", mirror)


def test_full_disk_leaves_no_output(mirror, output_directory, monkeypatch):
    def fill_disk(path):
        if "valid.fr" in path.name:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("engine.output_directory.fsync_path", fill_disk)
    with pytest.raises(UserError, match="No space left"):
        prepare_multi30k("en-fr", output_directory, mirror)
    assert not output_directory.parent.exists()
