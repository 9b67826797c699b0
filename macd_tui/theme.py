"""Themes, and the symbols of states. Text is styled with ANSI color names, which each theme maps to its palette."""

from rich.terminal_theme import TerminalTheme
from rich.text import Text
from textual.color import Color
from textual.theme import Theme

DARK_THEME = Theme(
    "macd-dark",
    primary="#6cb2ff",
    secondary="#566178",
    accent="#f2c066",
    foreground="#d8dee9",
    background="#12151c",
    surface="#1a1f2a",
    panel="#252c3b",
    success="#7fd68a",
    warning="#f2c066",
    error="#ff7b82",
)
LIGHT_THEME = Theme(
    "macd-light",
    primary="#0b62c9",
    secondary="#98a2b3",
    accent="#955f00",
    foreground="#1f2530",
    background="#fbfbfc",
    surface="#eff1f5",
    panel="#dfe4ec",
    success="#1a7f37",
    warning="#955f00",
    error="#c8202f",
    dark=False,
)


def _build_palette(theme: Theme, normal_colors: str, bright_colors: str) -> TerminalTheme:
    def parse_colors(hex_codes: str) -> list[tuple[int, int, int]]:
        return [Color.parse(f"#{hex_code}").rgb for hex_code in hex_codes.split()]

    background = Color.parse(theme.background or "").rgb
    foreground = Color.parse(theme.foreground or "").rgb
    return TerminalTheme(background, foreground, parse_colors(normal_colors), parse_colors(bright_colors))


# The order is black, red, green, yellow, blue, magenta, cyan, white. Black has the lowest contrast in both palettes.
DARK_PALETTE = _build_palette(
    DARK_THEME,
    "394256 ff7b82 7fd68a f2c066 6cb2ff d49bff 5fd7d7 d8dee9",
    "8b95a9 ff9d5c c3d94f c9a98b 9d9bff ff8fc7 4fb39a ffffff",
)
LIGHT_PALETTE = _build_palette(
    LIGHT_THEME,
    "c5ccd8 c8202f 1a7f37 955f00 0b62c9 8a3fd1 007a85 1f2530",
    "616b7d c2500a 667a00 7d5a3c 4b47c9 c22d80 1c6b5a 000000",
)

MUTED = "bright_black"
FAINT = "black"

AGENT_COLORS = ("blue", "bright_red", "magenta", "cyan", "yellow", "bright_magenta", "bright_blue", "bright_yellow")
RUN_COLORS = (*AGENT_COLORS[:2], "green", *AGENT_COLORS[2:])

_STATE_SYMBOLS_AND_COLORS = {
    "queued": ("○", MUTED),
    "running": ("▶", "blue"),
    "stopping": ("◪", "yellow"),
    "stopped": ("■", "yellow"),
    "interrupted": ("!", "bright_red"),
    "failed": ("✗", "red"),
    "done": ("✓", "green"),
}
_UNKNOWN_STATE = ("?", MUTED)


def get_state_color(state: str) -> str:
    _, color = _STATE_SYMBOLS_AND_COLORS.get(state, _UNKNOWN_STATE)
    return color


def render_state(state: str, with_name: bool = False) -> Text:
    symbol, color = _STATE_SYMBOLS_AND_COLORS.get(state, _UNKNOWN_STATE)
    return Text(f"{symbol} {state}" if with_name else symbol, color)


def render_bar(fraction: float, width: int, color: str) -> Text:
    filled_width = int(width * min(1.0, fraction) + 1e-9)
    return Text.assemble(("━" * filled_width, color), ("─" * (width - filled_width), FAINT))
