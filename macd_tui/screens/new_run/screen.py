"""The screen that edits a configuration and starts a run from it."""

import copy
from functools import partial
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container

from engine.api import Workspace
from engine.api.form.config_editor import ConfigEditor
from engine.api.form.fields import FormField, format_toml_value
from engine.api.form.previews import FileInfo, resolve_path, scan_files
from engine.api.runs import launch
from macd_tui.screens.base import WorkspaceScreen
from macd_tui.screens.new_run.form import INVALID_FILE_NOTE, FieldId, SettingsForm, get_field_id
from macd_tui.screens.new_run.path_dialog import PathDialog, render_file_preview
from macd_tui.screens.new_run.plan_preview import PlanPreview
from macd_tui.text import render_literal
from macd_tui.text_layout import wrap_text
from macd_tui.theme import MUTED
from macd_tui.threads import USER_FACING_ERRORS, run_in_thread
from macd_tui.widgets.bars import KeyBar, StatusLine
from macd_tui.widgets.dialogs import ChoiceDialog, ConfirmDialog, InputDialog
from macd_tui.widgets.text_view import TextView

_SECTION_HELP = "Enter opens or folds a section. • marks what you set."


def _format_help(field: FormField) -> str:
    return " ".join(field.help.split())


def _names_corpus_files(field: FormField) -> bool:
    return field.is_path and bool(field.value) and field.key_path[0] == "data"


class NewRunScreen(WorkspaceScreen):
    AUTO_FOCUS = "SettingsForm"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("s", "start_run", "Start", tooltip="Start the run"),
        Binding("enter", "edit_field", "Edit", priority=True, tooltip="Edit the setting, or open the section"),
        Binding("left", "step_value(-1)", "Previous value", show=False, tooltip="Take the previous choice or number"),
        Binding("right", "step_value(1)", "Change", key_display="←→", tooltip="Take the next choice or number"),
        Binding("backspace,delete", "reset_field", "Default", key_display="del", tooltip="Return to the default"),
        Binding("l", "load_config", "Load", tooltip="Load a TOML file, as `engine run` takes"),
        Binding("w", "save_config", "Save", tooltip="Save a TOML file, as `engine run` takes"),
        Binding("q", "close_form", show=False),
        Binding("escape", "close_form", "Back", tooltip="Leave without starting"),
    ]

    def __init__(self, workspace: Workspace, editor: ConfigEditor | None = None) -> None:
        super().__init__(workspace)
        self.form = SettingsForm()
        self._title_line = StatusLine(classes="title")
        self._help_view = TextView("", "field-help")
        self._plan_preview = PlanPreview(workspace)
        self._editor = editor or ConfigEditor()
        self._scan_results: dict[str, FileInfo | str] = {}
        """For each key from `_get_scan_key`, a description of the files or an error message."""
        self._has_unsaved_changes = False
        self._is_starting = False

    def compose(self) -> ComposeResult:
        self._help_view.can_focus = False
        yield self._title_line
        yield Container(Container(self.form, self._help_view, id="form-column"), self._plan_preview, id="setup")
        yield KeyBar()

    def on_mount(self) -> None:
        self._update_widgets()
        self.form.set_cursor(1)

    def _update_widgets(self) -> None:
        subtitle = render_literal(f"paths start from {self._editor.config_directory}", MUTED)
        self._title_line.set_text(Text.assemble(("New run  ", "bold"), subtitle))
        self._update_form()
        self._plan_preview.update_plan(self._editor)

    def _update_form(self) -> None:
        sections = self._editor.build_sections()
        errors = self._editor.collect_errors()
        notes: dict[FieldId, str] = {}
        corpus_fields = [field for section in sections for field in section.fields if _names_corpus_files(field)]
        for field in corpus_fields:
            scan_key = self._get_scan_key(field)
            if scan_key not in self._scan_results:
                self._scan_results[scan_key] = FileInfo(first_lines=[], line_count=0, is_complete=False)
                self._scan_files(field, scan_key)  # Workers start eagerly, so this may already store its result.
            result = self._scan_results[scan_key]
            if isinstance(result, FileInfo):
                notes[get_field_id(field)] = f"{result.line_count:,} lines" if result.is_complete else "counting…"
            else:
                errors[field.key] = result
                notes[get_field_id(field)] = INVALID_FILE_NOTE
        self.form.set_sections(sections, errors, notes)
        self._update_help()

    def _get_scan_key(self, field: FormField) -> str:
        return repr((self._editor.config_directory, field.value, self._editor.encoding, field.language_index))

    @work
    async def _scan_files(self, field: FormField, scan_key: str) -> None:
        language = None if field.language_index is None else self._editor.languages[field.language_index]
        scan = scan_files(self._editor.config_directory, field.value, self._editor.encoding, language)
        try:
            while file_info := await run_in_thread(lambda: next(scan, None)):
                self._scan_results[scan_key] = file_info
        except USER_FACING_ERRORS as error:
            self._scan_results[scan_key] = str(error)
        self._update_form()

    def _update_help(self) -> None:
        field = self.form.current_field
        help_text = render_literal(_format_help(field) if field else _SECTION_HELP, MUTED)
        scan_result = self._scan_results.get(self._get_scan_key(field)) if field else None
        first_lines = scan_result.first_lines if isinstance(scan_result, FileInfo) else []
        self._help_view.border_title = render_literal(field.key.removeprefix("launch.") if field else "Help")
        self._help_view.set_renderer(
            lambda width: wrap_text(help_text, width) + render_file_preview(first_lines, width), reset_scroll=True
        )

    def _set_value(self, field: FormField, value: object) -> None:
        self._editor.set_value(field, value)
        # Discard the errors, so that files which the user may have corrected are scanned again.
        self._scan_results = {key: result for key, result in self._scan_results.items() if isinstance(result, FileInfo)}
        self._has_unsaved_changes = True
        self._update_widgets()

    def _validate_input(self, field: FormField, text: str) -> str:
        trial_editor = copy.deepcopy(self._editor)
        trial_editor.set_value(field, field.parse_value(text))
        return trial_editor.collect_errors().get(field.key, "")

    def on_virtual_list_highlighted(self) -> None:
        self._update_help()

    def on_virtual_list_selected(self) -> None:
        self.action_edit_field()

    def action_edit_field(self) -> None:
        field = self.form.current_field
        if field is None:
            self.form.toggle_section()
        elif field.choices:
            self._prompt_for_choice(field)
        else:
            self._prompt_for_text(field)

    def _prompt_for_choice(self, field: FormField) -> None:
        choices = field.choices

        def apply_choice(index: int | None) -> None:
            if index is not None:
                self._set_value(field, choices[index])

        labels = [
            render_literal(choice if isinstance(choice, str) else format_toml_value(choice)) for choice in choices
        ]
        current_index = choices.index(field.value) if field.value in choices else 0
        self.app.push_screen(ChoiceDialog(field.label, labels, current_index, _format_help(field)), apply_choice)

    def _prompt_for_text(self, field: FormField) -> None:
        def apply_text(text: str | None) -> None:
            if text is not None and text != field.text:
                self._set_value(field, field.parse_value(text))

        editor = self._editor
        dialog: PathDialog | InputDialog
        if field.is_path:
            dialog = PathDialog(field.label, editor.config_directory, field.text, editor.encoding, field.parse_value)
        else:
            dialog = InputDialog(field.label, field.text, _format_help(field), partial(self._validate_input, field))
        self.app.push_screen(dialog, apply_text)

    def action_step_value(self, offset: int) -> None:
        field = self.form.current_field
        if field is None:
            self.form.toggle_section()
        elif choices := field.choices:
            index = choices.index(field.value) + offset if field.value in choices else 0
            self._set_value(field, choices[index % len(choices)])
        elif field.type is int and isinstance(field.value, int | None):
            self._set_value(field, max(0, (field.value or 0) + offset))

    def action_reset_field(self) -> None:
        if self.form.current_field:
            self._set_value(self.form.current_field, None)

    def action_load_config(self) -> None:
        def load_config(path_text: str | None) -> None:
            if not path_text:
                return
            try:
                self._editor = ConfigEditor.from_file(resolve_path(Path.cwd(), Path(path_text)))
                self._has_unsaved_changes = False
                self._update_widgets()
            except USER_FACING_ERRORS as error:
                self.notify_error(error)

        self.app.push_screen(PathDialog("Load a TOML file", Path.cwd(), ""), load_config)

    @work
    async def action_save_config(self) -> None:
        run_name = self._editor.launch_options.get("name", self._editor.default_name)
        default_filename = f"{run_name}.toml".replace("/", "-")
        path_text = await self.app.push_screen_wait(PathDialog("Save as", Path.cwd(), default_filename))
        if not path_text:
            return
        path = resolve_path(Path.cwd(), Path(path_text))
        try:
            is_new = not path.exists(follow_symlinks=False)
            if is_new or await self.app.push_screen_wait(ConfirmDialog(f"{path} exists. Replace it?", "Replace")):
                warning = self._editor.save_config(path)
                self._has_unsaved_changes = False
                self.notify_info(f"Saved {path}. {warning}")
        except USER_FACING_ERRORS as error:
            self.notify_error(error)

    def action_start_run(self) -> None:
        if errors := self._editor.collect_errors():
            self.notify_error("\n".join(f"{key} {error}".strip() for key, error in errors.items()))
            self.form.move_to_first_error()
        elif not self._is_starting:
            self._is_starting = True
            self._title_line.set_text(Text("Checking the text and copying it into the workspace…", "bold yellow"))
            self.app.run_worker(self._start_run())

    async def _start_run(self) -> None:
        options = self._editor.launch_options
        experiment = self._editor.build_experiment()
        start_run = partial(launch.start_run, self.workspace, experiment, options.get("name"), options.get("until"))
        try:
            run_name = await run_in_thread(start_run, outlives_app=True)
        except USER_FACING_ERRORS as error:
            self.notify_error(error)
            self._is_starting = False
            if self.is_attached:
                self._update_widgets()
        else:
            if self.is_attached:
                self.navigator.open_run(run_name)

    def action_close_form(self) -> None:
        def handle_answer(is_confirmed: bool | None) -> None:
            if is_confirmed:
                self.app.pop_screen()

        if self._has_unsaved_changes and not self._is_starting:
            dialog = ConfirmDialog("Leave, and lose these settings? Pressing w saves them.", "Leave")
            self.app.push_screen(dialog, handle_answer)
        else:
            self.app.pop_screen()
