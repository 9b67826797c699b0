"""The database's tables. A change here needs a migration."""

from typing import Any, ClassVar, TypedDict

from sqlalchemy import JSON, Dialect, ForeignKey, String, TypeDecorator
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from engine.config.resolved import ResolvedConfig
from engine.plan.labels import TaskLabel
from engine.plan.task_settings import ExternalInputs, TaskSettings
from engine.store.run_devices import RunDevices

Json = dict[str, Any]

ACTIVE_STATES = ("queued", "running", "stopping")
"""The run states that require a controller."""


class StoredText(TypedDict):
    """The JSON form of a `TextMetadata`."""

    key: str
    lines: int
    size: int
    blank_lines: int
    held_out_lines: int
    capped_lines: int


class _LabelType(TypeDecorator[TaskLabel]):
    impl = String
    cache_ok = True

    def process_result_value(self, value: str | None, dialect: Dialect) -> TaskLabel | None:
        return None if value is None else TaskLabel(value)


class Base(DeclarativeBase):
    type_annotation_map: ClassVar[dict[Any, Any]] = {Json: JSON, list[str]: JSON}


class Run(Base):
    __tablename__ = "runs"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    state: Mapped[str] = mapped_column(index=True)
    """queued, running, stopping, stopped, interrupted, failed or done."""
    error: Mapped[str | None]
    document: Mapped[Json]
    """The settings as the user gave them."""
    config: Mapped[ResolvedConfig] = mapped_column(JSON)
    """Every setting, resolved."""
    until: Mapped[str | None]
    config_directory: Mapped[str] = mapped_column("folder")
    """The base directory of the relative paths in `config`."""
    relative_config_directory: Mapped[str] = mapped_column("relative_folder")
    """That directory relative to the workspace, used after the two have been moved together."""
    texts: Mapped[dict[str, StoredText]] = mapped_column(JSON)
    """By role."""
    external_inputs: Mapped[dict[str, ExternalInputs]] = mapped_column("sources", JSON)
    """By model, the inputs from outside the run that its task key covers."""
    versions: Mapped[dict[str, str]] = mapped_column(JSON)
    """The versions of Python and the main libraries when the run was started."""
    devices: Mapped[RunDevices] = mapped_column(JSON)
    environment: Mapped[dict[str, str]] = mapped_column(JSON)
    """The search path variables of its workers. Other variables are never stored."""
    created_at: Mapped[float]
    seconds: Mapped[float] = mapped_column(default=0.0)
    """Wall-clock time, excluding the time spent stopped."""

    run_tasks: Mapped[list["RunTask"]] = relationship(order_by="RunTask.position", cascade="all, delete-orphan")


class Task(Base):
    """A unit of work, shared by every run that needs the same result."""

    __tablename__ = "tasks"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(unique=True)
    kind: Mapped[str]
    settings: Mapped[TaskSettings] = mapped_column(JSON)
    input_keys: Mapped[dict[str, str]] = mapped_column("needs", JSON)
    state: Mapped[str] = mapped_column(default="queued")
    """queued, running, failed or done."""
    done: Mapped[int] = mapped_column(default=0)
    total: Mapped[int]
    sentences_per_second: Mapped[float | None]
    seconds_left: Mapped[float | None]
    resumed_from: Mapped[int | None]
    threads: Mapped[int | None]
    """Fixed at the first attempt, since results depend on the thread count."""
    failures: Mapped[int] = mapped_column(default=0)
    """The number of failed attempts since the last checkpoint."""
    error: Mapped[str | None]
    samples: Mapped[Json | None]
    result: Mapped[Json | None]
    made_by: Mapped[int | None]
    """The id of the run that computed the result. That run may have been deleted."""


class RunTask(Base):
    """The membership of a task in a run."""

    __tablename__ = "run_tasks"

    run_id: Mapped[int] = mapped_column(ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    task_id: Mapped[int] = mapped_column(ForeignKey("tasks.id"), index=True)
    label: Mapped[TaskLabel] = mapped_column(_LabelType)
    after: Mapped[list[str]]
    """The keys of tasks that must succeed first, but are not inputs."""

    task: Mapped[Task] = relationship(lazy="joined")


class Attempt(Base):
    """One worker process. It is recorded before it starts."""

    __tablename__ = "attempts"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    task_id: Mapped[int] = mapped_column(ForeignKey("tasks.id", ondelete="CASCADE"), index=True)
    run_id: Mapped[int]
    host: Mapped[str]
    pid: Mapped[int | None]
    token: Mapped[str]
    """Identifies the worker and its descendants through their environment, since a PID can be reused."""
    gpu: Mapped[str | None]
    """The assigned GPUs, in the format of CUDA_VISIBLE_DEVICES."""
    slurm_job: Mapped[str | None]
    """The id of its job in the workspace, which other attempts may share. None for a local worker."""
    exit_status: Mapped[int | None]
    """The worker's exit status, as reported by its Slurm job."""
    events_offset: Mapped[int] = mapped_column(default=0)
    """The number of bytes of its events file that have been recorded."""
    started_at: Mapped[float]
    ended_at: Mapped[float | None] = mapped_column(index=True)
    work_seconds: Mapped[float | None]
    """The time that a successful attempt spent in the task's code. The remainder is runner overhead."""
    outcome: Mapped[str | None]
    """done, stopped, retry, failed or killed."""

    task: Mapped[Task] = relationship(lazy="joined")


class Metric(Base):
    __tablename__ = "metrics"
    __table_args__ = ({"sqlite_with_rowid": False},)

    task_id: Mapped[int] = mapped_column(ForeignKey("tasks.id", ondelete="CASCADE"), primary_key=True)
    step: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[float]
