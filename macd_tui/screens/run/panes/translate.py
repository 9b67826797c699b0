"""The Translate tab: every finished model's translation of a sentence that the user enters."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input

from engine.api import STUDENT, TaskKind, TaskLabel
from engine.api.results.translation_subprocess import TranslationSubprocess
from engine.api.runs.status import RunStatus
from macd_tui.model_styles import STUDENT_COLOR, get_agent_color
from macd_tui.screens.run.panes.base import Pane, RunContext
from macd_tui.screens.run.word_diff import render_sentence
from macd_tui.text import render_literal, render_multiline
from macd_tui.text_layout import wrap_text, wrap_with_label
from macd_tui.theme import MUTED
from macd_tui.threads import USER_FACING_ERRORS, run_in_thread
from macd_tui.widgets.text_view import TextView

_MAX_HISTORY_LENGTH = 20
_LABEL_WIDTH = 11


@dataclass(frozen=True)
class _TranslationRequest:
    source_language: str
    target_language: str
    sentence: str
    output_by_model: dict[str, Text]
    """A placeholder at first, and later the translation or an error message."""


def _render_model_label(model_name: str) -> Text:
    if model_name == STUDENT:
        return Text(model_name, STUDENT_COLOR)
    return Text(f"agent {model_name}" if len(model_name) == 1 else model_name, get_agent_color(model_name))


class TranslatePane(Pane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter,i", "focus_input", "Type", tooltip="Type a sentence"),
        Binding("ctrl+s", "swap_languages", "Swap languages", tooltip="Translate the other way"),
        Binding("escape", "focus_history", "Leave the box", tooltip="Leave the box, so that the other keys work"),
    ]

    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        self._input = Input(id="sentence", classes="box")
        self._history_view = TextView("Translations")
        self._translator = TranslationSubprocess(self.workspace, self.run_name)
        self._run: RunStatus | None = None
        self._languages: list[str] = []
        """The source and target languages. The list is empty until the first status arrives."""
        self._history: list[_TranslationRequest] = []

    def compose(self) -> ComposeResult:
        yield from (self._input, self._history_view)

    def on_unmount(self) -> None:
        self._translator.close()

    async def apply_status(self, run: RunStatus) -> None:
        self._run = run
        if not self._languages:
            self._set_languages(*run.languages)
        self._history_view.set_renderer(self._render_history)

    def _set_languages(self, source: str, target: str) -> None:
        self._languages = [source, target]
        self._input.border_title = f"{source} → {target}"
        self._input.placeholder = f"Type a sentence in {source}"

    def _list_finished_models(self) -> list[str]:
        """Return the names of the finished models for the selected direction, with the student first."""
        if self._run is None:
            return []
        finished_labels = [task.id for task in self._run.tasks if task.state == "done"]
        model_names = [
            label.model_name for label in finished_labels if label.model_name and label.kind is not TaskKind.STUDENT
        ]
        student_label = TaskLabel.create(TaskKind.STUDENT, "-".join(self._languages))
        return [STUDENT, *model_names] if student_label in finished_labels else model_names

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "focus_history":
            return self._input.has_focus
        if action == "focus_input":
            return not self._input.has_focus
        return True

    def action_focus_input(self) -> None:
        self._input.focus()

    def action_focus_history(self) -> None:
        self._history_view.focus()

    def action_swap_languages(self) -> None:
        if self._languages:
            self._set_languages(*reversed(self._languages))

    def _render_history(self, width: int) -> list[Text]:
        if not self._history:
            hint = "No model has finished yet."
            if model_names := ", ".join(self._list_finished_models()):
                hint = f"Finished models: {model_names}. Words that differ from the first one's are underlined."
            return wrap_text(Text(hint, MUTED), width)
        lines: list[Text] = []
        for request in self._history:
            direction = Text(f"{request.source_language}→{request.target_language}", "bold")
            lines += wrap_with_label(direction, _LABEL_WIDTH, render_literal(request.sentence, "bold"), width)
            for model_name, output in request.output_by_model.items():
                lines += wrap_with_label(_render_model_label(model_name), _LABEL_WIDTH, output, width)
            lines.append(Text())
        return lines

    def on_input_submitted(self, event: Input.Submitted) -> None:
        model_names = self._list_finished_models()
        if not event.value.strip() or not model_names:
            return
        source, target = self._languages
        placeholders = dict.fromkeys(model_names, Text("translating…", MUTED))
        request = _TranslationRequest(source, target, event.value, placeholders)
        self._history = [request, *self._history][:_MAX_HISTORY_LENGTH]
        self._input.select_all()
        self._history_view.set_renderer(self._render_history, reset_scroll=True)
        self._translate_request(request)

    @work
    async def _translate_request(self, request: _TranslationRequest) -> None:
        first_translation = None
        for model_name in request.output_by_model:
            translate = partial(
                self._translator.translate, model_name, request.source_language, request.target_language
            )
            try:
                translation = await run_in_thread(partial(translate, request.sentence))
            except USER_FACING_ERRORS as error:
                request.output_by_model[model_name] = render_multiline(f"✗ {error}", "red")
            else:
                request.output_by_model[model_name] = render_sentence(translation, first_translation)
                first_translation = first_translation or translation
            self._history_view.set_renderer(self._render_history)
