"""The settings form: one row for each field, in collapsible sections, with validation errors below their fields."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

from rich.text import Text

from engine.api.form.config_editor import FormSection
from engine.api.form.fields import FormField, KeyPath
from macd_tui.model_styles import STUDENT_COLOR, get_agent_color
from macd_tui.text import render_literal
from macd_tui.text_layout import fit_to_width, wrap_text
from macd_tui.theme import MUTED
from macd_tui.widgets.virtual_list import VirtualList

INVALID_FILE_NOTE = "✗"
_REQUIRED_ERROR = "is required"
"""This error gets no row, because the field already shows "required" as its value."""

type FieldId = tuple[KeyPath, int | None]
"""A key path and a language index: a setting with one value per language has two fields."""


@dataclass(frozen=True)
class SectionRow:
    key_path: KeyPath
    title: str
    summary: str
    is_expanded: bool


@dataclass(frozen=True)
class FieldRow:
    field: FormField
    note: str


@dataclass(frozen=True)
class ErrorRow:
    line: Text


type FormRow = SectionRow | FieldRow | ErrorRow


def get_field_id(field: FormField) -> FieldId:
    return field.key_path, field.language_index


def _get_row_key(row: FormRow) -> object:
    if isinstance(row, FieldRow):
        return get_field_id(row.field)
    return row.key_path if isinstance(row, SectionRow) else row


def _summarize_section(section: FormSection) -> str:
    kinds = [field.text for field in section.fields if field.label == "kind"]
    overrides = [f"{field.label}={field.text}" for field in section.fields if field.is_set and field.label != "kind"]
    return ", ".join(kinds + overrides)


def _get_section_color(key_path: KeyPath) -> str:
    match key_path:
        case ("agents", agent_name):
            return get_agent_color(agent_name)
        case ("student",):
            return STUDENT_COLOR
    return ""


def _render_field(row: FieldRow, label_width: int, width: int) -> Text:
    field = row.field
    value = render_literal(field.text, "bold" if field.is_set else MUTED)
    if field.value is None:
        value = Text("required", "italic yellow") if field.is_required else Text("–", MUTED)
    elif field.choices or field.type is int:
        value = Text.assemble(("‹ ", MUTED), value, (" ›", MUTED))
    available_width = width - label_width - len(row.note) - 2
    if field.is_path and field.value and value.cell_len > available_width > 1:
        value = Text.assemble("…", value[1 - available_width :])
    label = fit_to_width(f" {'•' if field.is_set else ' '}{field.label}", label_width - 1)
    return Text.assemble(label, " ", value, (f"  {row.note}", "red" if row.note == INVALID_FILE_NOTE else "green"))


class SettingsForm(VirtualList[FormRow]):
    def __init__(self) -> None:
        super().__init__(classes="box")
        self.border_title = "Settings"
        self._expanded_paths: set[KeyPath] = {(), ("data",)}
        self._sections: Sequence[FormSection] = ()
        self._errors: Mapping[str, str] = {}
        self._notes: Mapping[FieldId, str] = {}

    @property
    def current_field(self) -> FormField | None:
        return self.current_item.field if isinstance(self.current_item, FieldRow) else None

    def set_sections(
        self, sections: Sequence[FormSection], errors: Mapping[str, str], notes: Mapping[FieldId, str]
    ) -> None:
        """Show `sections`, with `errors` (by dotted key) below their fields and `notes` after their values."""
        self._sections = sections
        self._errors = errors
        self._notes = notes
        self._rebuild_rows()

    def on_resize(self) -> None:
        self._rebuild_rows()

    def _rebuild_rows(self) -> None:
        self.set_items(list(self._generate_rows()), key=_get_row_key)
        error_rows = list(takewhile(lambda row: isinstance(row, ErrorRow), self.items[self.cursor_index + 1 :]))
        if error_rows:
            # The scroll range includes the new rows only after the next layout pass.
            self.call_after_refresh(self.scroll_to_cursor, rows_below=len(error_rows))

    def _generate_rows(self) -> Iterator[FormRow]:
        pending_errors = {key: error for key, error in self._errors.items() if error != _REQUIRED_ERROR}

        def pop_error_rows(key: str) -> list[ErrorRow]:
            if key not in pending_errors:
                return []
            message = render_literal(f"✗ {pending_errors.pop(key)}", "red")
            return [ErrorRow(line) for line in wrap_text(message, max(30, self.size.width - 6))]

        for section in self._sections:
            is_expanded = section.key_path in self._expanded_paths
            summary = "" if is_expanded else _summarize_section(section)
            yield SectionRow(section.key_path, section.title, summary, is_expanded)
            yield from pop_error_rows(".".join(section.key_path))
            for field in section.fields:
                # A collapsed section still shows its invalid fields.
                if is_expanded or field.key in self._errors:
                    yield FieldRow(field, self._notes.get(get_field_id(field), ""))
                    # The error of a per-language setting follows its second field.
                    if field.language_index != 0:
                        yield from pop_error_rows(field.key)

    def toggle_section(self) -> None:
        if isinstance(self.current_item, SectionRow):
            self._expanded_paths ^= {self.current_item.key_path}
            self._rebuild_rows()

    def move_to_first_error(self) -> None:
        invalid_indices = (
            index for index, row in enumerate(self.items) if isinstance(row, FieldRow) and row.field.key in self._errors
        )
        self.set_cursor(next(invalid_indices, self.cursor_index), center=True)

    def action_move_cursor(self, offset: int) -> None:
        """Move the cursor by `offset` rows, and then past any error rows."""
        index = self.clamp_index(self.cursor_index + offset)
        while 0 < index < len(self.items) - 1 and isinstance(self.items[index], ErrorRow):
            index += 1 if offset > 0 else -1
        self.set_cursor(index)

    def render_item(self, item: FormRow, width: int) -> Text:
        label_width = 21 if width < 70 else 28
        if isinstance(item, ErrorRow):
            return Text.assemble("    ", item.line)
        if isinstance(item, FieldRow):
            return _render_field(item, label_width, width)
        title = Text(f"{'▾' if item.is_expanded else '▸'} {item.title}", f"bold {_get_section_color(item.key_path)}")
        return fit_to_width(title, label_width) + render_literal(item.summary, MUTED)
