"""The error for an invalid configuration."""

from engine.errors import UserError


class ConfigError(UserError):
    def __init__(self, problems: dict[str, str]) -> None:
        """`problems` maps each dotted key to its error message. The empty key stands for the whole configuration."""
        super().__init__("\n".join(f"{key}: {problem}" if key else problem for key, problem in problems.items()))
        self.problems = problems
