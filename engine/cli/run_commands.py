"""Commands that plan, start, stop and list runs."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from engine.api import TRAINING_KINDS, UserError, Workspace, escape_control_characters, format_duration
from engine.api.runs.status_formatting import format_task_summary
from engine.cli.options import (
    AsJson,
    ConfigFile,
    Demo,
    Detach,
    Overrides,
    RunName,
    WorkspaceOption,
    load_experiment,
)
from engine.cli.output import print_json, print_lines, print_table

if TYPE_CHECKING:
    from engine.api.runs.status import RunSummary

app = typer.Typer()


def _open_workspace(path: Path | None) -> Workspace:
    from engine.api.runs.status import describe_database_loss

    workspace = Workspace.locate(path)
    if warning := describe_database_loss(workspace):
        print("warning:", escape_control_characters(warning), file=sys.stderr)
    return workspace


@app.command("run")
def start_run(
    config_path: ConfigFile = None,
    demo: Demo = False,
    name: Annotated[str | None, typer.Option(metavar="RUN", help="Default: the file's name.")] = None,
    overrides: Overrides = None,
    until: Annotated[str | None, typer.Option(metavar="agents|corpus", help="End the run after this stage.")] = None,
    detach: Detach = False,
    workspace_path: WorkspaceOption = None,
) -> None:
    """Start a run and follow it. Ctrl-C stops it at a checkpoint."""
    from engine.api.runs import launch
    from engine.cli.progress import StopSignalHandler, follow_run

    signals = StopSignalHandler()
    workspace = _open_workspace(workspace_path)
    experiment = load_experiment(config_path, demo, overrides)
    name = launch.start_run(workspace, experiment, name, until, signals.defer_signals)
    print_lines(f"{name}: started in {workspace.path}")
    signals.stop_runs_if_signaled(workspace, [name])
    raise typer.Exit(0 if detach else follow_run(workspace, name, signals))


@app.command("resume")
def resume_run(
    name: RunName,
    overrides: Overrides = None,
    config_directory: Annotated[
        Path | None, typer.Option("--folder", metavar="DIR", help="The new path of its configuration directory.")
    ] = None,
    detach: Detach = False,
    workspace_path: WorkspaceOption = None,
) -> None:
    """Resume a stopped, interrupted or failed run, and repair damaged files."""
    from engine.api.runs import launch
    from engine.cli.progress import StopSignalHandler, follow_run

    signals = StopSignalHandler()
    workspace = _open_workspace(workspace_path)
    is_queued = launch.resume_run(
        workspace, name, overrides or (), config_directory, signals.defer_signals, print_lines
    )
    print_lines(f"{name}: {'resumed' if is_queued else 'already done'}")
    signals.stop_runs_if_signaled(workspace, [name])
    raise typer.Exit(follow_run(workspace, name, signals) if is_queued and not detach else 0)


@app.command("stop")
def stop_run(name: RunName, workspace_path: WorkspaceOption = None) -> None:
    """Stop a run at a checkpoint, and wait for it."""
    from engine.api.runs import lifecycle
    from engine.api.runs.status import get_run_status

    workspace = _open_workspace(workspace_path)
    lifecycle.stop_run(workspace, name)
    print_lines(f"{name}: {get_run_status(workspace, name).state}")


@app.command("delete")
def delete_run(name: RunName, workspace_path: WorkspaceOption = None) -> None:
    """Delete a run, and free what no other run needs."""
    from engine.api.runs import lifecycle

    freed_bytes = lifecycle.delete_run(_open_workspace(workspace_path), name)
    print_lines(f"{name}: deleted, freeing {freed_bytes / 1e6:,.1f} MB")


@app.command("prune")
def prune_workspace(workspace_path: WorkspaceOption = None) -> None:
    """Remove the artifacts and checkpoints that no listed run needs, such as those of a lost database."""
    from engine.api.runs import lifecycle

    freed_bytes = lifecycle.prune_workspace(Workspace.locate(workspace_path))
    print_lines(f"pruned, freeing {freed_bytes / 1e6:,.1f} MB")


@app.command("list")
def list_runs(as_json: AsJson = False, workspace_path: WorkspaceOption = None) -> None:
    """List the workspace's runs."""
    from engine.api.runs import status

    runs = status.list_runs(_open_workspace(workspace_path))
    if as_json:
        print_json(runs)
    elif not runs:
        print_lines("No runs yet. Try `engine run --demo`.")
    else:
        columns = ["run", "state", "progress", "experiment", "started", "time", "best BLEU"]
        print_table(columns, map(_format_run_row, runs))


def _format_run_row(run: "RunSummary") -> list[str]:
    score = ""
    if run.best_bleu is not None:
        score = f"{run.best_bleu:.1f} (synthetic)" if run.synthetic else f"{run.best_bleu:.1f}"
    return [
        run.name,
        run.state,
        f"{run.progress:.0%}",
        f"{'-'.join(run.languages)} n={run.n} k={run.k}",
        time.strftime("%Y-%m-%d %H:%M", time.localtime(run.created_at)),
        format_duration(run.wall_seconds),
        score,
    ]


@app.command("status")
def show_status(name: RunName, as_json: AsJson = False, workspace_path: WorkspaceOption = None) -> None:
    """Show the state of a run and of each of its tasks."""
    from engine.api.runs.status import get_run_status

    run = get_run_status(_open_workspace(workspace_path), name)
    if as_json:
        print_json(run)
        return
    state = "stopping" if run.stopping else run.state
    print_lines(f"{run.name}: {state}, {run.progress:.0%}, {format_duration(run.wall_seconds)}")
    print_table(["task", "state", ""], ([task.id, task.state, format_task_summary(task)] for task in run.tasks))
    if run.error:
        print_lines(run.error)


@app.command("logs")
def show_logs(
    name: RunName,
    task_id: Annotated[
        str | None, typer.Option("--task", metavar="ID", help="Only this task, as `status` names it.")
    ] = None,
    line_count: Annotated[int, typer.Option("--lines", min=1, help="The number of lines to print from each log.")] = 40,
    workspace_path: WorkspaceOption = None,
) -> None:
    """Print the end of each task's log."""
    from engine.api.runs.logs import read_task_log
    from engine.api.runs.status import get_run_status

    workspace = _open_workspace(workspace_path)
    tasks = [task for task in get_run_status(workspace, name).tasks if task_id in (None, task.id)]
    if not tasks:
        raise UserError(f"{name!r} has no task {task_id!r}; `engine status` lists them")
    for task in tasks:
        if log_lines := read_task_log(workspace, task.key, line_count):
            print_lines(f"== {task.id} ({task.state})", *log_lines)


@app.command("plan")
def show_plan(
    config_path: ConfigFile = None,
    demo: Demo = False,
    overrides: Overrides = None,
    as_json: AsJson = False,
    workspace_path: WorkspaceOption = None,
) -> None:
    """Show the translation tree, its cost and what would be reused, without running."""
    from engine.api.runs import experiments

    workspace = Workspace.locate(workspace_path)
    plan = experiments.plan_experiment(workspace, load_experiment(config_path, demo, overrides))
    if as_json:
        print_json(plan)
        return
    nodes = plan["nodes"]
    rows = (
        [node["id"], str(node["level"]), node["direction"], f"{node['lines']:,}", "reused" if node["reused"] else ""]
        for node in nodes
    )
    print_table(["node", "level", "direction", "lines", ""], rows)
    print_lines("", f"{plan['pairs']:,} pairs in {len(nodes)} nodes; about {plan['disk_bytes'] / 1e6:,.0f} MB of disk.")
    model_tasks = [task for task in plan["tasks"] if task["kind"] in TRAINING_KINDS]
    for heading, is_reused in (("To train", False), ("Reused", True)):
        if task_ids := [task["id"] for task in model_tasks if task["reused"] == is_reused]:
            print_lines(f"{heading}: {', '.join(task_ids)}")
