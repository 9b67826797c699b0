"""Formatting of text and durations for a terminal."""

_CONTROL_PICTURES = {code: 0x2400 + code for code in range(0x20)} | {0x7F: 0x2421, ord("\t"): ord(" ")}
# C1 controls, line and paragraph separators, and bidirectional overrides and isolates.
_OTHER_CONTROLS = (*range(0x80, 0xA0), 0x2028, 0x2029, *range(0x202A, 0x202F), *range(0x2066, 0x206A))
_REPLACEMENTS = _CONTROL_PICTURES | dict.fromkeys(_OTHER_CONTROLS, ord("␣"))


def escape_control_characters(text: str) -> str:
    """Replace the characters of `text` that a terminal would interpret with visible symbols, giving one line."""
    return text.translate(_REPLACEMENTS)


def format_duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h {minutes:02d}m"
    if minutes:
        return f"{minutes}m {seconds:02d}s"
    return f"{seconds}s"
