"""Running a program with an unusual locale, closed streams or a file size limit."""

import os
import resource
import subprocess
import sys

ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def run_python(*arguments, cwd, variables=None, stdin=b"", closed=(), max_file_bytes=None, stdout=subprocess.PIPE):
    """`closed` lists file descriptors. Writing past `max_file_bytes` fails, as it does on a full disk."""

    def configure_child():
        for descriptor in closed:
            os.close(descriptor)
        if max_file_bytes is not None:
            resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))

    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | (variables or {}),
        input=stdin,
        stdout=stdout,
        stderr=subprocess.PIPE,
        preexec_fn=configure_child,
    )
    result.stdout, result.stderr = (result.stdout or b"").decode(), result.stderr.decode()
    assert "Traceback" not in result.stderr, result.stderr
    return result


def run_engine(runner, *arguments, status=0, variables=None, **options):
    variables = {"MACD_WORKSPACE": str(runner.workspace.path)} | (variables or {})
    result = run_python("-P", "-m", "engine", *arguments, cwd=runner.directory, variables=variables, **options)
    assert result.returncode == status, result.stdout + result.stderr
    return result


def read_tree(directory):
    """Return each file's content, and None for each directory, by relative path."""
    paths = directory.rglob("*")
    return {str(path.relative_to(directory)): path.read_bytes() if path.is_file() else None for path in paths}
