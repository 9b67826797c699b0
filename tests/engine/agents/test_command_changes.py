"""An external agent's files or environment change: no node mixes two models, and no run reuses stale lines."""

import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from engine.agents.command.tracing import is_tracing_available
from engine.api.runs import launch, lifecycle
from engine.api.runs.experiments import Experiment
from tests.support.engine_runner import EngineRunner, read_file_lines, wait_until

pytestmark = pytest.mark.skipif(not is_tracing_available(), reason="needs strace and permission to use ptrace")

# While `hold` exists, the call for the second of the two English shards blocks after loading its model.
AGENT_SCRIPT = """#!{python} -S
import glob, os, sys, time
{load_model}
lines = sys.stdin.readlines()
with open("logs/calls", "a") as log:
    log.write(lines[0])
while "sentence 6" in lines[0] and os.path.exists("hold"):
    open("waiting-1", "w").close()
    time.sleep(0.05)
sys.stdout.writelines(f"{{version}} {{line}}" for line in lines)
"""
PADDING = " " * 1000  # makes a file too large to be taken for a settings file


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)


def write_agent(path, load_model):
    write_file(path, AGENT_SCRIPT.format(python=sys.executable, load_model=load_model))
    path.chmod(0o755)


def write_config(engine, command, **agent_settings):
    engine.english, engine.french = engine.english[:8], engine.french[:3]
    (engine.directory / "logs").mkdir(exist_ok=True)
    agent = {"kind": "command", "command": command} | agent_settings
    return engine.write_tagging_config(n=1, k=1, agent=agent, compute={"cores": 1})


def create_agent(engine, monkeypatch, layout):
    """Return the configuration, and a function that installs a version of the agent's model."""
    project, script = engine.directory, engine.directory / "agent.py"
    external = project.with_name(f"{project.name}-external")
    monkeypatch.setenv("PATH", str(external / "bin"), prepend=os.pathsep)
    commands = {
        "script on PATH": ["my-agent"],
        "linked directory": ["./agent.py", "model"],
        "log directory": ["./agent.py", "logs"],
    }
    model_files = {
        "log directory": "logs/weights",
        "linked directory": "model/linked/weights",
        "unnamed model": external / "weights",
        "unnamed setting": "model-name",
    }

    def install_model(version):
        match layout:
            case "script":
                write_agent(script, f"version = {version!r}")
            case "script on PATH":
                write_agent(external / "bin" / "my-agent", f"version = {version!r}")
            case "module":
                write_file(project / "helper.py", f"version = {version!r}")
            case "redirected link":
                write_file(external / version, version + PADDING)
                (project / "current").unlink(missing_ok=True)
                (project / "current").symlink_to(external / version)
            case "newest checkpoint":
                write_file(project / "model" / f"step-{len(list(project.glob('model/*')))}", version + PADDING)
            case "environment":
                monkeypatch.setenv("AGENT_MODEL", version)
            case _:
                padding = "" if layout == "unnamed setting" else PADDING
                write_file(project / model_files[layout], version + padding)

    if layout == "linked directory":
        (project / "model").mkdir()
        (external / "shared").mkdir(parents=True)
        (project / "model" / "linked").symlink_to(external / "shared")
    loaders = {name: f"version = open({str(path)!r}).read().strip()" for name, path in model_files.items()} | {
        "module": "from helper import version",
        "redirected link": "version = open(os.path.realpath('current')).read().strip()",
        "newest checkpoint": "version = open(max(glob.glob('model/*'))).read().strip()",
        "environment": "version = os.environ['AGENT_MODEL']",
    }
    write_agent(script, loaders.get(layout, ""))
    install_model("first")
    return write_config(engine, commands.get(layout, ["./agent.py"])), install_model


def get_versions(engine, run_name):
    first_words = {line.split()[0] for pair in engine.read_corpus(run_name) for line in pair}
    return first_words - {"english", "phrase"}


def count_calls(engine):
    return len(read_file_lines(engine.directory / "logs" / "calls"))


def run_until_done(engine, config, run_name):
    engine.start_run(config, run_name)
    engine.wait_for_state(run_name, "done")
    return get_versions(engine, run_name)


def start_blocked_run(engine, config):
    (engine.directory / "hold").touch()
    engine.start_run(config, "run")
    engine.wait_for_taggers()


def stop_after_first_shard(engine, config):
    start_blocked_run(engine, config)
    lifecycle.stop_run(engine.workspace, "run")
    (engine.directory / "hold").unlink()


@pytest.mark.parametrize(
    "layout",
    [
        *("script", "script on PATH", "module", "log directory", "linked directory", "redirected link"),
        *("unnamed model", "unnamed setting", "newest checkpoint", "environment"),
    ],
)
def test_a_changed_model_is_redone_on_resume_and_by_a_later_run(engine, monkeypatch, layout):
    config, install_model = create_agent(engine, monkeypatch, layout)
    stop_after_first_shard(engine, config)
    install_model("second")
    assert "changed, so its translations are redone" in engine("resume", "run").stdout
    assert get_versions(engine, "run") == {"second"}
    if layout != "log directory":  # the key covers the log, which has grown
        call_count = count_calls(engine)
        assert run_until_done(engine, config, "unchanged") == {"second"}
        assert count_calls(engine) == call_count
    install_model("the-third")
    assert run_until_done(engine, config, "changed") == {"the-third"}


@pytest.mark.parametrize("layout", ["script", "module", "log directory", "unnamed setting"])
def test_an_edit_during_a_run_fails_it_and_restoring_the_file_keeps_its_shards(engine, monkeypatch, layout):
    config, install_model = create_agent(engine, monkeypatch, layout)
    start_blocked_run(engine, config)
    install_model("second")
    (engine.directory / "hold").unlink()
    engine.wait_for_state("run", "failed")
    assert "changed during the run" in engine.get_status("run").error
    install_model("first")
    engine("resume", "run")
    assert get_versions(engine, "run") == {"first"}
    assert engine.get_tasks("run")["en/A"].resumed_from == 1


def test_a_call_that_read_an_edit_is_discarded_although_the_file_was_restored(engine):
    # The second call swaps the model as a concurrent editor would: from outside the traced process tree.
    load_model = """
if os.path.exists("logs/calls") and os.path.exists("hold"):
    open("ready", "w").close()
    while not os.path.exists("edited"):
        time.sleep(0.05)
version = open("weights").read().strip()"""
    write_agent(engine.directory / "agent.py", load_model)
    write_file(engine.directory / "weights", "first")
    (engine.directory / "hold").touch()
    engine.start_run(write_config(engine, ["./agent.py"]), "run")
    wait_until((engine.directory / "ready").exists)
    write_file(engine.directory / "weights", "second")
    (engine.directory / "edited").touch()
    engine.wait_for_taggers()
    write_file(engine.directory / "weights", "first")
    (engine.directory / "hold").unlink()
    engine.wait_for_state("run", "done")
    assert get_versions(engine, "run") == {"first"}


def test_an_agent_that_rewrites_its_own_module_has_changed(engine):
    update_module = "if os.path.exists('logs/calls'): open('helper.py', 'w').write('version = \"second\"')"
    write_agent(engine.directory / "agent.py", f"from helper import version\n{update_module}")
    write_file(engine.directory / "helper.py", "version = 'first'")
    engine.start_run(write_config(engine, ["./agent.py"]), "run")
    engine.wait_for_state("run", "failed")
    assert "helper.py changed during the run" in engine.get_status("run").error


def test_a_copied_project_resumes_with_its_shards_from_another_shell(engine, monkeypatch, tmp_path_factory):
    write_agent(engine.directory / "bin" / "my-agent", "version = open('logs/weights').read(5)")
    monkeypatch.setenv("PATH", str(engine.directory / "bin"), prepend=os.pathsep)
    write_file(engine.directory / "logs" / "weights", "first")
    os.truncate(engine.directory / "logs" / "weights", 2**25)
    stop_after_first_shard(engine, write_config(engine, ["my-agent", "logs"], depends_on=["logs"]))
    engine.wait_for_processes_to_exit()
    with EngineRunner(tmp_path_factory.mktemp("copy")) as copy:
        subprocess.run(["cp", "-r", f"{engine.directory}/.", copy.directory], check=True)
        shutil.rmtree(engine.directory)
        search_path = f"{copy.directory}/bin:/new/bin:{os.environ['PATH']}"
        copy("resume", "run", variables={"PATH": search_path, "SSH_TTY": "/dev/pts/9", "UNRELATED_SETTING": "1"})
        assert (get_versions(copy, "run"), count_calls(copy)) == ({"first"}, 3 + 1)


def test_settings_that_leave_the_output_unchanged_keep_the_shards(engine, monkeypatch):
    write_agent(engine.directory / "agent.py", "version = 'first'; open('batch-size').read(); os.environ['API_KEY']")
    write_file(engine.directory / "batch-size", "32")
    monkeypatch.setenv("API_KEY", "expired")
    config = write_config(engine, ["./agent.py"])
    stop_after_first_shard(engine, config)
    original_key = engine.get_tasks("run")["en/A"].key
    monkeypatch.setenv("API_KEY", "renewed")
    (engine.directory / "waiting-1").unlink()
    (engine.directory / "hold").touch()
    launch.resume_run(engine.workspace, "run")
    engine.wait_for_taggers()
    write_file(engine.directory / "batch-size", "16")
    (engine.directory / "hold").unlink()
    engine.wait_for_state("run", "done")
    assert (engine.get_tasks("run")["en/A"].key, engine.get_tasks("run")["en/A"].resumed_from) == (original_key, 1)


def test_an_agent_that_calls_a_server_resumes_but_is_never_reused(engine):
    class VersionHandler(BaseHTTPRequestHandler):
        version = b"first"

        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + self.version)

    with HTTPServer(("127.0.0.1", 0), VersionHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        load_model = f"""import socket
connection = socket.create_connection({server.server_address})
connection.sendall(b"GET / HTTP/1.0\\r\\n\\r\\n")
version = connection.makefile().read().split()[-1]"""
        write_agent(engine.directory / "agent.py", load_model)
        config = write_config(engine, ["./agent.py"])
        stop_after_first_shard(engine, config)
        engine.resume_until_done("run")
        assert count_calls(engine) == 3 + 1
        VersionHandler.version = b"second"
        assert run_until_done(engine, config, "later") == {"second"}
        server.shutdown()


def test_without_strace_named_files_are_checked_and_nothing_is_reused(engine, monkeypatch):
    engine.add_program(monkeypatch, "strace", "exit 1")
    config, install_model = create_agent(engine, monkeypatch, "log directory")
    stop_after_first_shard(engine, config)
    install_model("second")
    engine.resume_until_done("run")
    assert get_versions(engine, "run") == {"second"}

    lifecycle.delete_run(engine.workspace, "run")
    (engine.directory / "waiting-1").unlink()
    config, install_model = create_agent(engine, monkeypatch, "module")
    stop_after_first_shard(engine, config)
    engine.resume_until_done("run")
    assert engine.get_tasks("run")["en/A"].resumed_from == 1
    install_model("second")
    assert run_until_done(engine, config, "later") == {"second"}


def test_a_program_that_cannot_run_under_strace_runs_untraced(engine):
    engine.start_run(write_config(engine, ["strace", "-o", "/dev/null", "sed", "s/^/first /"]), "run")
    engine.wait_for_state("run", "done")
    assert get_versions(engine, "run") == {"first"}


def test_fairseq_files_that_change_before_their_conversion_get_another_key(engine):
    for name in ("checkpoint.pt", "dict.txt"):
        write_file(engine.directory / name, "first 1\n")
    files = {"checkpoints": ["checkpoint.pt"] * 2, "dictionaries": ["dict.txt"] * 2}
    config = engine.write_tagging_config(n=1, k=1, agent={"kind": "fairseq"} | files)
    experiment = Experiment.from_file(config)
    launch.start_run(
        engine.workspace, experiment, "run", "agents", lambda: write_file(engine.directory / "checkpoint.pt", "2")
    )
    engine.wait_for_state("run", "failed")
    assert "checkpoint.pt changed during the run" in engine.get_status("run").error
    stale_key = engine.get_tasks("run")["agent:A"].key
    assert "agent A: checkpoint.pt changed" in engine("resume", "run", "--detach").stdout
    engine.start_run(config, "later", until="agents")
    assert stale_key != engine.get_tasks("run")["agent:A"].key == engine.get_tasks("later")["agent:A"].key
