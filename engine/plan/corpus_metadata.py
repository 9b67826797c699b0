"""The metadata of a preprocessed text. Its fields are stored with the run and shown in reports."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TextMetadata:
    key: str
    lines: int
    size: int
    """In bytes."""
    blank_lines: int = 0
    held_out_lines: int = 0
    """Lines left out because they occur in a valid or test set."""
    capped_lines: int = 0
    """Lines left out by data.max_lines."""
