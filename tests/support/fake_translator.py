"""A `command` agent that prefixes each line with the agent's name and the target language, and logs each call.

Two files in its working directory control it. `delay` holds the seconds that a call takes. `fault` holds an agent's
name (`*` for all), a failure mode, and optionally words that a shard must contain to fail. The mode `wait` blocks until
the file is deleted. Both are read through /proc, so that the engine does not track them as model files.
"""

import hashlib
import json
import os
import sys
import time
from pathlib import Path

CONTROL_DIRECTORY = Path("/proc/self/cwd")

agent, source, target = sys.argv[1:4]
text = sys.stdin.buffer.read()
lines = text.split(b"\n")[:-1]
with Path("calls.log").open("a") as log:
    call = {"agent": agent, "input": hashlib.sha256(text).hexdigest(), "lines": len(lines), "pid": os.getpid()}
    log.write(json.dumps(call) + "\n")
if (CONTROL_DIRECTORY / "delay").exists():
    time.sleep(float((CONTROL_DIRECTORY / "delay").read_text()))

outputs = [f"{agent}>{target} ".encode() + line for line in lines]
try:
    failing_agent, failure_mode, *trigger_words = (CONTROL_DIRECTORY / "fault").read_text().split()
except (FileNotFoundError, ValueError):
    failing_agent, failure_mode, trigger_words = None, None, []
if failing_agent in (agent, "*") and all(word.encode() in text for word in trigger_words):
    match failure_mode:
        case "crash":
            sys.exit("the model [/b] is \x1b[31mmissing")
        case "hang":
            time.sleep(600)
        case "wait":
            Path(f"waiting-{os.getpid()}").touch()
            while (CONTROL_DIRECTORY / "fault").exists():
                time.sleep(0.05)
        case "flood":
            while True:
                sys.stdout.buffer.write(b"on and on\n" * 10_000)
                time.sleep(0.01)
        case "noise":
            for _ in range(5000):
                sys.stderr.write("a warning\n" * 1000)
            sys.exit("the last line")
        case "signal":
            os.kill(os.getpid(), 9)
        case "short":
            outputs.pop(0)
        case "long":
            outputs.append(b"extra")
        case "binary":
            outputs[0] = b"caf\xe9"
        case "blank":
            outputs = [b"" if index % 2 else line for index, line in enumerate(outputs)]
        case "silent":
            outputs = [b""] * len(lines)
        case "copy":
            outputs = lines
        case "vary":
            outputs = [line + b" again" for line in outputs]
sys.stdout.buffer.write(b"".join(line + b"\n" for line in outputs))
