"""The outputs of a stored workspace, collected in the same way by the release that wrote it and by the tests."""

from engine.files import hash_file

RUN = "finished"
EXPORTS = [("corpus", "text"), ("corpus", "jsonl"), ("hypotheses", "text"), ("metrics", "csv")]


def collect_reports(engine):
    return {
        "list": engine.run_json("list"),
        "report": engine.run_json("report", RUN),
        "lexicon": engine.run_json("lexicon", RUN, "--from", "en", "--to", "fr"),
    }


def collect_exports(engine):
    """The hash of each exported file, by its relative path."""
    output_directory = engine.directory / "exports"
    for subject, export_format in EXPORTS:
        engine("export", RUN, subject, "--format", export_format, "--out", output_directory / subject / export_format)
    files = (path for path in output_directory.rglob("*") if path.is_file())
    return {path.relative_to(output_directory).as_posix(): hash_file(path) for path in files}


def translate_test_set(engine, model, source, target, beam_size):
    arguments = ["--model", model, "--from", source, "--to", target, "--beam", beam_size]
    text = (engine.directory / f"test.{source}").read_bytes()
    return engine("translate", RUN, *arguments, stdin=text).stdout.splitlines()


def collect_translations(engine):
    return {
        f"{model} {source}-{target}": translate_test_set(engine, model, source, target, beam_size)
        for model in ("A", "B", "student")
        for source, target, beam_size in (("en", "fr", 1), ("fr", "en", 5))
    }
