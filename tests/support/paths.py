"""Locations in the checkout that tests read."""

from pathlib import Path

PROJECT_DIRECTORY = Path(__file__).parents[2]
FORMATS_DIRECTORY = PROJECT_DIRECTORY / "tests" / "formats"
