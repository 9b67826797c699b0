"""`python -m macd_tui`."""

from macd_tui.cli import main

main()
