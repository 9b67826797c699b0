"""Workspaces of other versions. tests/formats holds a stopped run in each released format."""

import sqlite3
import sys
import tarfile
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from engine.api import UserError
from engine.api.results.report import build_report
from engine.api.run_queries import load_run
from engine.api.runs import launch, lifecycle
from engine.api.runs.status import list_runs
from engine.plan.task import VERSIONS
from engine.store.database import MIGRATIONS_DIRECTORY, SCHEMA_REVISION, Database
from engine.store.models import Base
from tests.support.engine_runner import read_file_lines
from tests.support.paths import FORMATS_DIRECTORY

REVISIONS = [script.revision for script in ScriptDirectory(str(MIGRATIONS_DIRECTORY)).walk_revisions()]


def extract_workspace(engine, revision=SCHEMA_REVISION):
    with tarfile.open(FORMATS_DIRECTORY / f"{revision}.tar.gz") as archive:
        archive.extractall(engine.directory, filter="data")


def execute_sql(engine, statement):
    with closing(sqlite3.connect(engine.workspace.database_path)) as database:
        database.executescript(statement)


def snapshot_directory(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


@pytest.mark.parametrize("revision", [None, *REVISIONS])
def test_a_new_workspace_and_each_migrated_one_match_the_orm_models(engine, revision):
    assert REVISIONS[0] == SCHEMA_REVISION
    if revision:
        extract_workspace(engine, revision)
    with Database(engine.workspace).begin_read() as session:
        context = MigrationContext.configure(session.connection())
        assert (context.get_current_revision(), compare_metadata(context, Base.metadata)) == (SCHEMA_REVISION, [])


@pytest.mark.parametrize("revision", REVISIONS)
def test_a_stored_run_reuses_its_work_after_keys_and_settings_change(engine, monkeypatch, revision):
    extract_workspace(engine, revision)
    assert not any(
        data and sys.prefix.encode() + b"/" in data for data in snapshot_directory(engine.directory).values()
    )
    execute_sql(
        engine, "UPDATE runs SET config = json_remove(config, '$.slurm', '$.compute.precision', '$.student.noise')"
    )
    execute_sql(engine, "UPDATE tasks SET settings = json_remove(settings, '$.student.noise')")
    for kind in VERSIONS:
        monkeypatch.setitem(VERSIONS, kind, VERSIONS[kind] + 1)
    assert [(run.name, run.state) for run in list_runs(engine.workspace)] == [("stored", "stopped")]
    assert build_report(engine.workspace, "stored")["corpus"]["pairs"] == 80
    stored_tasks = engine.get_tasks("stored")
    remaining_shard_count = sum(task.total for task in stored_tasks.values() if task.kind == "translate")
    remaining_shard_count -= len(list(engine.workspace.path.rglob("*.shard")))
    assert remaining_shard_count == 13

    engine.resume_until_done("stored")
    assert engine.read_corpus("stored") == engine.build_expected_corpus()
    assert len(read_file_lines(engine.directory / "calls")) == remaining_shard_count
    assert [task.key for task in engine.get_status("stored").tasks] == [task.key for task in stored_tasks.values()]
    assert load_run(engine.workspace, "stored").config["student"]["steps"] == 20


def test_a_newer_workspace_is_rejected_without_modification(engine):
    extract_workspace(engine)
    execute_sql(engine, "UPDATE alembic_version SET version_num = '9999'")
    snapshot = snapshot_directory(engine.workspace.path)
    for command in (["list"], ["run", "config.toml"]):
        assert "written by a newer version" in engine(*command, status=2).stderr
    for operation in (launch.resume_run, lifecycle.stop_run, lifecycle.delete_run, build_report):
        with pytest.raises(UserError, match="newer version"):
            operation(engine.workspace, "stored")
    assert snapshot_directory(engine.workspace.path) == snapshot


def test_a_corrupt_database_is_reported_and_artifacts_are_reused_without_it(engine):
    config = engine.write_tagging_config(n=1, k=1)
    engine.start_run(config, "run")
    engine.wait_for_state("run", "done")
    engine.wait_for_processes_to_exit()
    engine.workspace.database_path.write_bytes(b"not a database" * 100)
    assert "macd.db: file is not a database" in engine("list", status=1).stderr
    engine.workspace.database_path.unlink()
    engine.start_run(config, "again")
    engine.wait_for_state("again", "done")
    assert (engine.read_corpus("again"), engine.count_repeated_calls()) == (engine.build_expected_corpus(1, 1), 0)
