"""No artifact is lost when the database is deleted, corrupted or migrated."""

import os
import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from engine.api.runs import lifecycle
from engine.store import database
from tests.support.paths import FORMATS_DIRECTORY

FUTURE_MIGRATION = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "future", "{previous_revision}"


def upgrade():
    for table in ("runs", "tasks"):
        with op.batch_alter_table(table, recreate="always", table_kwargs=dict(sqlite_autoincrement=True)) as batch:
            batch.add_column(sa.Column("note", sa.String()))
    {last_statement}
"""


def run_to_end(engine, name, *overrides):
    engine.start_run(engine.directory / "config.toml", name, *overrides)
    engine.wait_for_state(name, "done")
    engine.wait_for_processes_to_exit()


def list_stored_files(engine):
    return {path for directory in engine.workspace.list_keyed_directories() for path in directory.rglob("*")}


@pytest.mark.parametrize("corruption", ["emptied", "missing", "truncated", "older copy"])
def test_work_that_the_database_lost_is_reported_and_kept(engine, corruption):
    engine.english, engine.french = engine.english[:3], engine.french[:3]
    engine.write_tagging_config(n=1, k=1)
    path = engine.workspace.database_path
    database.Database(engine.workspace)
    older_copy = path.read_bytes()
    run_to_end(engine, "lost")
    checkpoint = engine.workspace.get_task_directory("student-" + "0" * 24).scratch_directory / "checkpoint"
    checkpoint.parent.mkdir(parents=True)
    checkpoint.write_text("weights")
    backup, stored_files = path.read_bytes(), list_stored_files(engine)

    if corruption == "truncated":
        for size in (len(backup) - 100, 8192):
            os.truncate(path, size)
            assert "Restore it from a backup" in engine("run", "config.toml", status=1).stderr
    if corruption in ("missing", "truncated"):
        path.unlink()
    else:
        path.write_bytes(older_copy if corruption == "older copy" else b"")
    assert "macd.db is missing, damaged or out of date" in engine("list").stderr

    run_to_end(engine, "other", "n=2")  # it adopts agent A of the lost run
    assert engine.count_repeated_calls() == 0
    shutil.rmtree(engine.workspace.get_artifact(engine.get_tasks("other")["en/B"].key).path)
    engine.resume_until_done("other")
    assert "They are kept" in engine("delete", "other").stderr
    assert list_stored_files(engine) == stored_files

    engine.wait_for_processes_to_exit()
    path.write_bytes(backup)
    engine("prune")
    assert not checkpoint.exists()
    assert (engine("list").stderr, engine.read_corpus("lost")) == ("", engine.build_expected_corpus(1, 1))
    lifecycle.delete_run(engine.workspace, "lost")
    assert engine.workspace.list_keyed_directories() == []


def install_future_migration(engine, monkeypatch, last_statement=""):
    with tarfile.open(FORMATS_DIRECTORY / "0001.tar.gz") as archive:
        archive.extractall(engine.directory, filter="data")
    migrations = Path(shutil.copytree(database.MIGRATIONS_DIRECTORY, engine.directory / "migrations"))
    script = FUTURE_MIGRATION.format(previous_revision=database.SCHEMA_REVISION, last_statement=last_statement)
    (migrations / "versions" / "future.py").write_text(script)
    monkeypatch.setattr(database, "MIGRATIONS_DIRECTORY", migrations)
    monkeypatch.setattr(database, "SCHEMA_REVISION", "future")


def read_rows(engine):
    queries = [f"SELECT * FROM {table}" for table in ("run_tasks", "attempts", "metrics")]
    queries += ["SELECT id, name FROM runs", "SELECT id, key FROM tasks", "SELECT * FROM sqlite_sequence ORDER BY name"]
    with closing(sqlite3.connect(engine.workspace.database_path)) as connection:
        return [connection.execute(query).fetchall() for query in queries]


def test_a_batch_migration_of_a_released_workspace_keeps_every_row(engine, monkeypatch):
    install_future_migration(engine, monkeypatch)
    with closing(sqlite3.connect(engine.workspace.database_path)) as connection:
        connection.executescript("INSERT INTO metrics VALUES (1, 1, 'loss', 2.5); UPDATE sqlite_sequence SET seq = 99")
    expected_rows = read_rows(engine)
    with database.Database(engine.workspace).begin_read() as session:
        assert session.connection().exec_driver_sql("SELECT note FROM runs").all() == [(None,)]
    assert all(expected_rows) and read_rows(engine) == expected_rows
    assert engine.get_status("stored").state == "stopped"


def test_a_migration_that_breaks_a_foreign_key_is_rolled_back(engine, monkeypatch):
    install_future_migration(engine, monkeypatch, 'op.execute("DELETE FROM runs")')
    expected_rows = read_rows(engine)
    with pytest.raises(OSError, match="rows of run_tasks would refer to missing rows of runs"):
        database.Database(engine.workspace)
    assert read_rows(engine) == expected_rows
