"""The plan of the configuration being edited: its tree, pair count, disk usage and reusable work."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from functools import partial

from rich.text import Text

from engine.api import TRAINING_KINDS, UserError, Workspace
from engine.api.form.config_editor import ConfigEditor
from engine.api.form.previews import CachingPlanner, ExperimentPlan, list_node_ids
from engine.api.runs.experiments import Experiment
from macd_tui.model_styles import format_task_name
from macd_tui.text import format_size, render_literal, render_multiline
from macd_tui.text_layout import fit_to_width, join_side_by_side, wrap_text, wrap_with_label
from macd_tui.theme import MUTED
from macd_tui.threads import USER_FACING_ERRORS, run_in_thread
from macd_tui.widgets.text_view import TextView
from macd_tui.widgets.tree_rows import build_tree_rows

_MAX_ROWS_PER_TREE = 200
_MIN_TWO_COLUMN_WIDTH = 56
_SUMMARY_LABEL_WIDTH = 6
_PLACEHOLDER_DELAY_SECONDS = 0.04
"""A plan that is ready sooner than this is shown without the placeholder, which would flicker."""


def _render_summary(node_count: int, plan: ExperimentPlan | None, width: int) -> list[Text]:
    summary = {"nodes": f"{node_count:,}"}
    if plan:
        model_tasks = [task for task in plan["tasks"] if task["kind"] in TRAINING_KINDS]
        to_train = [format_task_name(task["id"]) for task in model_tasks if not task["reused"]]
        to_reuse = [format_task_name(task["id"]) for task in model_tasks if task["reused"]]
        if reused_node_count := sum(node["reused"] for node in plan["nodes"]):
            to_reuse.append(f"{reused_node_count} nodes")
        summary["pairs"] = f"{plan['pairs']:,}"
        summary["disk"] = f"about {format_size(plan['disk_bytes'])}"
        summary["train"] = ", ".join(to_train) or "nothing"
        summary["reuse"] = ", ".join(to_reuse) or "nothing"
    lines = []
    for label, value in summary.items():
        lines += wrap_with_label(Text(label, MUTED), _SUMMARY_LABEL_WIDTH, render_literal(value), width)
    return lines


def _render_trees(
    node_ids: Sequence[str], languages: Sequence[str], plan: ExperimentPlan | None, width: int
) -> list[Text]:
    reused_ids = {node["id"] for node in plan["nodes"] if node["reused"]} if plan else set()
    rows = build_tree_rows(node_ids, languages)
    label_width = max(len(row.guide) + len(row.name) for row in rows) + 1
    lines_by_root: dict[str, list[Text]] = {language: [] for language in languages}
    for row in rows:
        lines = lines_by_root[row.root_language]
        if len(lines) < _MAX_ROWS_PER_TREE:
            detail = row.direction
            if plan and not row.direction:
                detail = f"{plan['roots'][row.node_id]:,} lines"
            reuse_note = "  ✓ reused" if row.node_id in reused_ids else ""
            label = fit_to_width(row.render_label(), label_width)
            lines.append(Text.assemble(label, (detail, MUTED), (reuse_note, "green")))
        elif len(lines) == _MAX_ROWS_PER_TREE:
            lines.append(Text("…", MUTED))
    first_tree, second_tree = lines_by_root.values()
    if width >= _MIN_TWO_COLUMN_WIDTH:
        return join_side_by_side([first_tree, second_tree], width // 2)
    return first_tree + second_tree


def _render_preview(
    node_ids: Sequence[str], languages: Sequence[str], plan: ExperimentPlan | None, notice: Text, width: int
) -> list[Text]:
    lines = [*wrap_text(notice, width), Text()] if notice else []
    if node_ids:
        lines += [
            *_render_summary(len(node_ids), plan, width),
            Text(),
            *_render_trees(node_ids, languages, plan, width),
        ]
    return lines


class PlanPreview(TextView):
    """Shows the tree immediately, and the rest of the plan once the corpus has been read."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__("Preview", "preview")
        self._planner = CachingPlanner(workspace)
        self._planner_lock = threading.Lock()
        self._latest_experiment: Experiment | None = None

    def update_plan(self, editor: ConfigEditor) -> None:
        self.workers.cancel_node(self)
        self._latest_experiment = None
        try:
            render = partial(_render_preview, list_node_ids(editor.build_preview_config()), editor.languages)
        except UserError as error:
            self.set_text(render_multiline(f"✗ {error}", "red"))
            return
        if editor.collect_errors():
            self.set_renderer(partial(render, None, Text("The cost shows once the data is complete.", MUTED)))
        else:
            self._latest_experiment = editor.build_experiment()
            self.run_worker(self._load_plan(self._latest_experiment, render))

    def _build_plan(self, experiment: Experiment) -> ExperimentPlan | None:
        """Return None if an edit superseded `experiment` while this thread waited for the lock."""
        with self._planner_lock:
            return self._planner.build_plan(experiment) if experiment is self._latest_experiment else None

    async def _load_plan(
        self, experiment: Experiment, render: Callable[[ExperimentPlan | None, Text, int], list[Text]]
    ) -> None:
        placeholder = partial(render, None, Text("Reading the corpus…", MUTED))
        # A Textual timer would queue its callback, which could then run after the plan is shown.
        timer = asyncio.get_running_loop().call_later(_PLACEHOLDER_DELAY_SECONDS, self.set_renderer, placeholder)
        try:
            plan = await run_in_thread(lambda: self._build_plan(experiment))
            self.set_renderer(partial(render, plan, Text()))
        except USER_FACING_ERRORS as error:
            self.set_renderer(partial(render, None, render_multiline(f"✗ {error}", "red")))
        finally:
            timer.cancel()
