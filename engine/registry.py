"""A table of named implementations that are imported on first use, and that other packages can extend."""

from collections.abc import Callable, Iterator, Mapping
from pkgutil import resolve_name

from engine.errors import UserError


class Registry[T](Mapping[str, T]):
    def __init__(
        self, entry_point_group: str, builtin_paths: Mapping[str, str], check_entry: Callable[[str, object], None]
    ) -> None:
        """`builtin_paths` maps each built-in name to its "module:attribute". An entry point cannot replace one.

        `check_entry` receives an entry point's name and object, and raises `TypeError` if the object is unusable.
        """
        self._check_entry = check_entry
        self._entry_point_group = entry_point_group
        self._builtin_paths = builtin_paths
        self._loaded: dict[str, T] = {}

    def _find_installed_paths(self) -> dict[str, str]:
        # Scanning the installed packages takes tens of milliseconds, so built-in names never trigger it.
        from importlib.metadata import entry_points

        installed = entry_points(group=self._entry_point_group)
        return {point.name: point.value for point in installed if point.name not in self._builtin_paths}

    def list_builtins(self) -> list[tuple[str, T]]:
        return [(name, self[name]) for name in self._builtin_paths]

    def __getitem__(self, name: str) -> T:
        if name not in self._loaded:
            self._loaded[name] = self._load_entry(name)
        return self._loaded[name]

    def _load_entry(self, name: str) -> T:
        implementation: T
        if name in self._builtin_paths:
            implementation = resolve_name(self._builtin_paths[name])
            return implementation
        path = self._find_installed_paths()[name]
        try:
            implementation = resolve_name(path)
            self._check_entry(name, implementation)
        except Exception as error:  # importing another package can raise anything
            raise UserError(
                f"cannot load {name!r} from {path} (entry point group {self._entry_point_group}): "
                f"{type(error).__name__}: {error}"
            ) from error
        return implementation

    def __contains__(self, name: object) -> bool:
        return name in self._builtin_paths or name in self._loaded or name in self._find_installed_paths()

    def __iter__(self) -> Iterator[str]:
        yield from self._builtin_paths
        yield from sorted(self._find_installed_paths())

    def __len__(self) -> int:
        return len(self._builtin_paths) + len(self._find_installed_paths())
