"""Translation of single sentences in a child process, so that models stay loaded and the caller imports no torch.

Each request and each response is one line of JSON.
"""

import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from engine.errors import TaskError, UserError
from engine.store.workspace import Workspace


class TranslationSubprocess:
    def __init__(self, workspace: Workspace, run_name: str) -> None:
        self._command = [sys.executable, "-P", "-m", __name__, str(workspace.path), run_name]
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def translate(self, model: str, source: str, target: str, sentence: str) -> str:
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._process = subprocess.Popen(
                    self._command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
            process = self._process
            assert process.stdin and process.stdout
            process.stdin.write(json.dumps([model, source, target, sentence]).encode() + b"\n")
            process.stdin.flush()
            response_line = process.stdout.readline()
        if not response_line:
            raise TaskError("the translation process exited without a response; it may be out of memory")
        response = json.loads(response_line)
        if "error" in response:
            raise TaskError(response["error"])
        return str(response["text"])

    def close(self) -> None:
        if self._process and self._process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()


def _serve_requests(workspace: Workspace, run_name: str) -> None:
    """Respond to each line of stdin, until the parent process closes it."""
    responses = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Redirect stdout to stderr, so that the output of a library cannot corrupt a response.
    from engine.api.results.translate import RunTranslator

    @lru_cache(maxsize=16)
    def load_translator(model: str, source: str, target: str) -> RunTranslator:
        # The CPU leaves all GPU memory to the training tasks.
        return RunTranslator(workspace, run_name, source, target, model, device="cpu")

    for request_line in sys.stdin:
        model, source, target, sentence = json.loads(request_line)
        try:
            response = {"text": next(load_translator(model, source, target).translate([sentence]))}
        except (UserError, TaskError) as error:
            response = {"error": str(error)}
        except Exception as error:
            response = {"error": repr(error)}
        print(json.dumps(response), file=responses, flush=True)


if __name__ == "__main__":
    _serve_requests(Workspace(Path(sys.argv[1])), sys.argv[2])
