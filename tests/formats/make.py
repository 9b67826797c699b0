"""Store a small stopped run in the current workspace format: `python -m tests.formats.make`.

Run it once for each release that changes the format, and never replace the archive of a released one.
"""

import sqlite3
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from engine.api.runs import lifecycle
from engine.store.database import SCHEMA_REVISION
from tests.support.engine_runner import EngineRunner

# While the file `hold` exists, B never finishes the second shard of en/A/B.
TRANSLATOR_SCRIPT = """text=$(cat)
case "$1 $text" in "B A>fr english sentence 6"*) while [ -e hold ]; do touch waiting-1; sleep 1; done;; esac
echo "$1" >> calls
printf '%s\\n' "$text" | sed "s/^/$1>$2 /"
"""


def anonymize_member(member):
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


def anonymize_database(workspace):
    """Remove the paths and the host name of this machine. A resume sets them again."""
    with closing(sqlite3.connect(workspace.database_path)) as database:
        database.executescript(
            "UPDATE runs SET folder = '/elsewhere', environment = '{}',"
            " devices = json_set(devices, '$.python', 'python');"
            "UPDATE attempts SET host = 'elsewhere'; VACUUM;"
        )


def main():
    with tempfile.TemporaryDirectory() as directory, EngineRunner(directory) as engine:
        agent = {"kind": "command", "command": ["sh", "tag.sh", "{agent}", "{target}"]}
        config = engine.write_tagging_config(agent=agent)
        (engine.directory / "tag.sh").write_text(TRANSLATOR_SCRIPT)
        (engine.directory / "hold").touch()
        engine.start_run(config, "stored", "compute.cores=1", "compute.device=cpu", until=None)
        engine.wait_for_taggers()
        lifecycle.stop_run(engine.workspace, "stored")
        engine.wait_for_processes_to_exit()
        engine.workspace.reserve_path.unlink()
        anonymize_database(engine.workspace)
        with tarfile.open(Path(__file__).with_name(f"{SCHEMA_REVISION}.tar.gz"), "w:gz") as archive:
            for name in ("config.toml", "mono.en", "mono.fr", "tag.sh", "workspace"):
                archive.add(engine.directory / name, name, filter=anonymize_member)


if __name__ == "__main__":
    main()
