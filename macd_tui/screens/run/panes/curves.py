"""The Curves tab: all training curves, and each model's latest translations of a few sentences."""

from collections import defaultdict
from functools import partial

from rich.text import Text
from textual.app import ComposeResult

from engine.api import TaskLabel
from engine.api.results.curves import TranslationSample, load_translation_samples
from engine.api.runs.status import RunStatus
from macd_tui.model_styles import format_direction, format_model_name, get_model_color
from macd_tui.screens.run.panes.base import RunContext
from macd_tui.screens.run.panes.chart_pane import ChartPane
from macd_tui.screens.run.word_diff import render_sentence
from macd_tui.text import render_literal
from macd_tui.text_layout import join_side_by_side, wrap_with_label
from macd_tui.theme import MUTED
from macd_tui.threads import run_in_thread
from macd_tui.widgets.text_view import TextView

type _SamplesByTask = dict[TaskLabel, dict[str, list[TranslationSample]]]
type _Hypotheses = dict[tuple[str, str | None], dict[TaskLabel, str]]
"""For each source and reference, the hypothesis of each task."""

_LABEL_WIDTH = 11
_MIN_TWO_COLUMN_WIDTH = 140


def _group_by_direction(samples_by_task: _SamplesByTask) -> dict[str, _Hypotheses]:
    groups: dict[str, _Hypotheses] = defaultdict(lambda: defaultdict(dict))
    for task_id, samples_by_direction in samples_by_task.items():
        for direction, samples in samples_by_direction.items():
            for sample in samples:
                groups[direction][sample["source"], sample["reference"]][task_id] = sample["output"]
    return groups


def _render_direction(direction: str, hypotheses: _Hypotheses, width: int) -> list[Text]:
    lines: list[Text] = []
    for (source, reference), hypothesis_by_task in hypotheses.items():
        rows = [(Text(format_direction(direction), "bold"), render_literal(source, "bold"))]
        if reference is not None:
            rows.append((Text("reference", MUTED), render_literal(reference)))
        for task_id, hypothesis in hypothesis_by_task.items():
            rows.append(
                (Text(format_model_name(task_id), get_model_color(task_id)), render_sentence(hypothesis, reference))
            )
        for label, sentence in rows:
            lines += wrap_with_label(label, _LABEL_WIDTH, sentence, width)
        lines.append(Text())
    return lines


def _render_samples(samples_by_task: _SamplesByTask, width: int) -> list[Text]:
    if not samples_by_task:
        return [Text("They appear once a model that is training has been validated.", MUTED)]
    has_two_columns = width >= _MIN_TWO_COLUMN_WIDTH
    block_width = width // 2 - 2 if has_two_columns else width
    blocks = [
        _render_direction(direction, hypotheses, block_width)
        for direction, hypotheses in _group_by_direction(samples_by_task).items()
    ]
    if has_two_columns:
        return join_side_by_side(blocks, width // 2)
    return [line for block in blocks for line in block]


class CurvesPane(ChartPane):
    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        self._samples_view = TextView("Latest translations · underlined words are not the reference's", "samples")
        self._samples: _SamplesByTask | None = None

    def compose(self) -> ComposeResult:
        yield from (self.charts, self._samples_view)

    async def apply_status(self, run: RunStatus) -> None:
        if self.reload_curves_if_stale(run):
            samples = await run_in_thread(lambda: load_translation_samples(self.workspace, self.run_name))
            if samples != self._samples:
                self._samples = samples
                self._samples_view.set_renderer(partial(_render_samples, samples))
