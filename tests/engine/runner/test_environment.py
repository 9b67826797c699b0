"""Each run's workers get the environment of the command that started or resumed it."""

import json
import os
import signal
from collections import Counter

from engine.api.runs import lifecycle

# It writes a transformation of the key, so that the key itself never appears in the corpus.
AGENT_SCRIPT = """while [ -e "block-$MODEL" ]; do touch "waiting-$MODEL"; sleep 0.1; done
sed "s/^/$MODEL,$ONLY_FIRST,${#API_KEY} /"
"""
API_KEY = "key-that-must-not-be-stored"


def write_config(engine, **settings):
    engine.english, engine.french = engine.english[:3], engine.french[:3]
    (engine.directory / "agent.sh").write_text(AGENT_SCRIPT)
    agent = {"kind": "command", "command": ["sh", "agent.sh"]}
    return engine.write_tagging_config(n=1, k=1, agent=agent, compute={"cores": 1}, **settings)


def start_run(engine, config, name, **variables):
    engine("run", config, "--name", name, "--until", "corpus", "--detach", variables=variables)


def count_tags(engine, name):
    return Counter(line.split()[0] for pair in engine.read_corpus(name) for line in pair if "," in line)


def list_files_with_key(engine):
    return [path for path in engine.directory.rglob("*") if path.is_file() and API_KEY.encode() in path.read_bytes()]


def check_two_runs_under_one_controller(engine, config):
    (engine.directory / "block-first").touch()
    start_run(engine, config, "a", MODEL="first", ONLY_FIRST="yes")
    engine.wait_for_taggers()
    (engine.directory / "block-second").touch()
    start_run(engine, config, "b", MODEL="second", API_KEY=API_KEY)
    assert engine.get_status("a").controller_pid == engine.get_status("b").controller_pid
    (engine.directory / "block-first").unlink()
    engine.wait_for_taggers(2)
    assert list_files_with_key(engine) == []
    (engine.directory / "block-second").unlink()
    for name in ("a", "b"):
        engine.wait_for_state(name, "done")
    assert count_tags(engine, "a") == {"first,yes,0": 6}
    assert count_tags(engine, "b") == {f"second,,{len(API_KEY)}": 6}
    assert list_files_with_key(engine) == []


def test_two_runs_under_one_controller_have_separate_environments(engine):
    check_two_runs_under_one_controller(engine, write_config(engine))


def test_slurm_jobs_get_the_environment_of_their_run(engine, cluster):
    check_two_runs_under_one_controller(engine, write_config(engine, executor="slurm", slurm={"poll_seconds": 0.5}))


def test_a_controller_restarted_by_another_run_does_not_use_its_environment_for_other_runs(engine):
    config = write_config(engine)
    (engine.directory / "block-first").touch()
    start_run(engine, config, "a", MODEL="first")
    engine.wait_for_taggers()
    os.kill(engine.get_status("a").controller_pid, signal.SIGKILL)
    engine.wait_for_state("a", "interrupted")
    (engine.directory / "block-second").touch()
    start_run(engine, config, "b", MODEL="second", API_KEY=API_KEY)
    (engine.directory / "block-first").unlink()
    engine.wait_for_taggers(2)
    assert engine.get_status("a").state == "interrupted"
    engine("resume", "a", "--detach", variables={"MODEL": "first"})
    (engine.directory / "block-second").unlink()
    engine.wait_for_state("a", "done")
    assert count_tags(engine, "a") == {"first,,0": 6}


def test_a_controller_on_another_host_is_refused_before_anything_is_queued(engine):
    config = write_config(engine)
    (engine.directory / "block-first").touch()
    start_run(engine, config, "a", MODEL="first")
    _, *address = json.loads(engine.workspace.controller_address_path.read_bytes())
    engine.workspace.controller_address_path.write_text(json.dumps(["login-2", *address]))
    assert "runs on login-2" in engine("run", config, "--name", "b", status=2).stderr
    assert [run["name"] for run in engine.run_json("list")] == ["a"]
    lifecycle.stop_run(engine.workspace, "a")
    assert engine.get_status("a").state == "stopped"
