"""The name, color and chart marker of each model, which are the same on every screen."""

from engine.api import TaskKind, TaskLabel
from macd_tui.theme import AGENT_COLORS

STUDENT_COLOR = "green"


def get_agent_color(name: str) -> str:
    if len(name) != 1:
        return "bright_cyan"
    return AGENT_COLORS[(ord(name) - ord("A")) % len(AGENT_COLORS)]


def get_model_color(label: TaskLabel) -> str:
    if label.kind is TaskKind.STUDENT:
        return "bright_green" if label.is_first_round else STUDENT_COLOR
    return get_agent_color(label.subject)


def get_model_marker(label: TaskLabel) -> str:
    if label.kind is TaskKind.AGENT:
        return label.subject
    return "☆" if label.is_first_round else "★"


def format_model_name(label: TaskLabel) -> str:
    """Name the model without its direction, as in "agent A", "student", or "draft" for a first-round student."""
    if label.kind is TaskKind.AGENT:
        return f"agent {label.subject}"
    return label.model_name or label


def format_task_name(label: TaskLabel) -> str:
    """Return `label` as the dashboard shows it, as in "agent A", "student en→fr" or "en/A/B"."""
    if label.kind is TaskKind.STUDENT:
        return f"{format_model_name(label)} {format_direction(label.subject)}"
    if label.kind is TaskKind.TRANSLATE or not label.subject:
        return label
    return f"{label.kind} {label.subject}"


def format_direction(direction: str) -> str:
    return direction.replace("-", "→")
