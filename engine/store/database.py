"""Transactions on a workspace's database, and schema migration."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from pathlib import Path

from sqlalchemy import Connection, Engine, NullPool, create_engine, select
from sqlalchemy.exc import DatabaseError, IntegrityError
from sqlalchemy.orm import Session

from engine.errors import UserError
from engine.store.models import Run
from engine.store.workspace import Workspace

SCHEMA_REVISION = "0001"
MIGRATIONS_DIRECTORY = Path(__file__).parent / "migrations"
_RECOVERY_ADVICE = (
    "Restore it from a backup, or move it away and start the same configurations again: they reuse the stored artifacts"
)


@lru_cache
def _get_engine(path: Path, foreign_keys: bool = True) -> Engine:
    """The engine is cached for its compiled queries. It holds no connection open."""

    def connect() -> sqlite3.Connection:
        # Use the default rollback journal: WAL fails on network filesystems.
        connection = sqlite3.connect(path, timeout=60, isolation_level=None)
        connection.execute(f"PRAGMA foreign_keys = {int(foreign_keys)}")
        return connection

    return create_engine("sqlite://", creator=connect, poolclass=NullPool)


class Database:
    def __init__(self, workspace: Workspace) -> None:
        """Create `workspace` if it does not exist, and migrate its database to `SCHEMA_REVISION`."""
        self.workspace = workspace
        try:
            workspace.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(f"cannot make the workspace {workspace.path}: {error.strerror}") from error
        self._engine = _get_engine(workspace.database_path)
        with self.begin_read() as session:
            revision = _read_revision(session.connection())
            page_size = session.connection().exec_driver_sql("PRAGMA page_size").scalar_one()
            if revision and workspace.database_path.stat().st_size % page_size:  # SQLite would read the rest as zeros
                raise OSError(f"cannot use {workspace.database_path}: the file is truncated. {_RECOVERY_ADVICE}")
        if revision != SCHEMA_REVISION:
            self._migrate(revision)

    def begin_read(self) -> AbstractContextManager[Session]:
        """Begin a read transaction. Keep it short: it blocks the controller's commits."""
        return self._begin_transaction(self._engine, "BEGIN")

    def begin_write(self) -> AbstractContextManager[Session]:
        """Begin a write transaction, which excludes every other writer until it ends."""
        return self._begin_transaction(self._engine, "BEGIN IMMEDIATE")

    @contextmanager
    def _begin_transaction(self, engine: Engine, begin_statement: str) -> Iterator[Session]:
        try:
            with Session(engine, expire_on_commit=False) as session, session.begin():
                session.connection().exec_driver_sql(begin_statement)
                yield session
        except IntegrityError:
            raise
        except DatabaseError as error:
            is_corrupt = getattr(error.orig, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))
            advice = f". {_RECOVERY_ADVICE}" if is_corrupt else ""
            raise OSError(f"cannot use {self.workspace.database_path}: {error.orig}{advice}") from error

    def _migrate(self, revision: str | None) -> None:
        from alembic import command
        from alembic.config import Config
        from alembic.script import ScriptDirectory

        config = Config()
        config.set_main_option("script_location", str(MIGRATIONS_DIRECTORY).replace("%", "%%"))
        known_revisions = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
        if revision and revision not in known_revisions:
            raise UserError(
                f"{self.workspace.path} was written by a newer version of macd-tui (format {revision}). "
                "Upgrade to open it; nothing was changed"
            )
        if revision and self.workspace.controller_lock.is_held():
            raise UserError(
                f"an older version of macd-tui is running in {self.workspace.path}. Wait for its runs, or stop them"
            )
        # Batch mode drops and recreates a table, and with foreign keys on, the drop cascades to its child rows.
        with self._begin_transaction(
            _get_engine(self.workspace.database_path, foreign_keys=False), "BEGIN IMMEDIATE"
        ) as session:
            sequences = _read_sequences(session.connection())
            config.attributes["connection"] = session.connection()
            command.upgrade(config, "head")
            _restore_sequences(session.connection(), sequences)
            if violation := session.connection().exec_driver_sql("PRAGMA foreign_key_check").first():
                raise OSError(
                    f"cannot migrate {self.workspace.database_path}: rows of {violation.table} would refer to "
                    f"missing rows of {violation.parent}. Nothing was changed"
                )


def _read_sequences(connection: Connection) -> dict[str, int]:
    if not connection.exec_driver_sql("SELECT 1 FROM sqlite_master WHERE name = 'sqlite_sequence'").first():
        return {}
    return {row.name: row.seq for row in connection.exec_driver_sql("SELECT name, seq FROM sqlite_sequence")}


def _restore_sequences(connection: Connection, sequences: dict[str, int]) -> None:
    """A recreated table restarts its counter at its largest id, and `tasks.made_by` may name a deleted run."""
    for table, value in sequences.items():
        connection.exec_driver_sql("UPDATE sqlite_sequence SET seq = max(seq, ?) WHERE name = ?", (value, table))


def _read_revision(connection: Connection) -> str | None:
    if not connection.exec_driver_sql("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'").first():
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def is_valid_unicode(text: str) -> bool:
    """Whether `text` has no lone surrogates, which undecodable arguments produce and SQLite rejects."""
    return text.encode(errors="replace").decode() == text


def find_run(session: Session, name: str) -> Run:
    if is_valid_unicode(name) and (run := session.scalar(select(Run).where(Run.name == name))):
        return run
    raise UserError(f"no run is named {name!r}; `engine list` shows the runs")
