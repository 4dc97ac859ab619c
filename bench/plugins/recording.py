"""Recording the files, directories and environment variables that a user's model accesses during a fit.

Each process of the fit appends to one journal, so the record covers worker processes and survives a crash.
"""

import json
import os
import sys
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from bench.core.files import get_cache_directory
from bench.models.loading import is_library
from bench.plugins.dependencies import JOURNAL_FILE, UNKNOWN, compute_state, read_journal

DIRECTORY_VARIABLE = "BENCH_RECORDING_DIRECTORY"
SYSTEM_DIRECTORIES = ("/proc", "/sys", "/dev", "/etc", "/usr/share", "/usr/lib", "/System")
STDLIB_ARCHIVE = f"{sys.base_prefix}/lib/python{sys.version_info.major}{sys.version_info.minor}.zip"
MONITORING_TOOL_ID = 4  # one that Python does not assign to debuggers, coverage or profilers
EXISTENCE_CHECKS = (os.path.exists, os.path.isfile, Path.exists, Path.is_file)
MAX_PATH_LENGTH = 4096


class Recorder:
    """Writes the journal in a fit's working directory."""

    def __init__(self, directory: Path):
        self.sources: dict[Path, bytes] = {}  # of the local modules, as they were when this process imported them
        self._directory = directory
        self._ignored = tuple(
            f"{path}/" for path in (directory, get_cache_directory(), STDLIB_ARCHIVE, *SYSTEM_DIRECTORIES)
        )
        self._recorded: set[tuple[str, str]] = set()
        self._thread_state = threading.local()

    def start(self) -> None:
        """Record for the rest of this process, and in the Python processes that it starts."""
        os.environ[DIRECTORY_VARIABLE] = str(self._directory)
        startup_directory = str(Path(__file__).with_name("startup"))
        os.environ["PYTHONPATH"] = os.pathsep.join([startup_directory, os.environ.get("PYTHONPATH", "")])
        sys.addaudithook(self._on_audit_event)
        # Native readers such as Polars raise no audit event, so the first argument of each call is checked too.
        sys.monitoring.use_tool_id(MONITORING_TOOL_ID, "bench")
        sys.monitoring.register_callback(MONITORING_TOOL_ID, sys.monitoring.events.CALL, self._on_call)
        sys.monitoring.set_events(MONITORING_TOOL_ID, sys.monitoring.events.CALL)
        get_variable = type(os.environ).__getitem__

        def get_recorded_variable(environment: Any, name: str) -> Any:
            if environment is os.environ and _is_called_by_user():
                self.record("read", f"environment:{name}")
            return get_variable(environment, name)

        type(os.environ).__getitem__ = get_recorded_variable  # type: ignore[method-assign]

    def record(self, access: str, dependency: str) -> None:
        """Append an event to the journal, once per process.

        Args:
            access: "imported", "read", "written", or "named" for a path that may not have been opened.
            dependency: Such as "file:helper.py". See `compute_state`.
        """
        if (access, dependency) in self._recorded or getattr(self._thread_state, "is_recording", False):
            return
        self._recorded.add((access, dependency))
        self._thread_state.is_recording = True
        try:
            state = "" if access == "written" else compute_state(dependency)
            with (self._directory / JOURNAL_FILE).open("a") as journal:
                journal.write(json.dumps([access, dependency, state]) + "\n")
        finally:
            self._thread_state.is_recording = False

    def record_named_files(self, values: Iterable[object], base_directory: str = ".") -> None:
        """Record each string that names an existing file, relative to the working directory or `base_directory`."""
        for value in values:
            if isinstance(value, str) and len(value) < MAX_PATH_LENGTH:
                for path in filter(os.path.isfile, (os.path.expanduser(value), os.path.join(base_directory, value))):
                    self._record_path("named", "file", path)

    def list_imported_files(self) -> list[Path]:
        """Return the local modules that any process of the fit has imported."""
        events = read_journal(self._directory)
        return [Path(name.removeprefix("file:")).resolve() for access, name, _ in events if access == "imported"]

    def _record_path(self, access: str, dependency_type: str, path: Any) -> None:
        if not isinstance(path, str | bytes | os.PathLike):  # a file descriptor
            return
        path = os.path.abspath(os.fsdecode(path))
        if is_library(path) or f"{path}/".startswith(self._ignored) or "__pycache__" in path or "\0" in path:
            return
        if (
            dependency_type == "file" and os.path.exists(path) and not os.path.isfile(path)
        ):  # reading a pipe would consume it
            return
        # Relative paths stay valid when the project directory moves.
        self.record(
            access, f"{dependency_type}:{os.path.relpath(path) if Path(path).is_relative_to(Path.cwd()) else path}"
        )

    def _on_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        match event:
            case "open" if sys._getframe(1).f_globals.get("__name__") != "tokenize":  # it reads lines for tracebacks
                path, _, flags = arguments
                is_output = flags & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
                self._record_path("written" if is_output else "read", "file", path)
            case "sqlite3.connect" if arguments[0] not in (":memory:", ""):
                self._record_path("read", "file", arguments[0])
            case "exec" if isinstance(arguments[0], CodeType):
                self._on_import(arguments[0])
            case "os.listdir" | "os.scandir" if _is_called_by_user():
                self._record_path("read", "directory", arguments[0] or ".")
            case "subprocess.Popen" | "os.system" | "os.posix_spawn" | "os.exec" if _is_called_by_user():
                self.record("read", f"{UNKNOWN}:it ran another program")
            case "socket.connect" if isinstance(arguments[1], tuple):
                self.record("read", f"{UNKNOWN}:it used the network")

    def _on_import(self, code: CodeType) -> None:
        path = code.co_filename
        if not is_library(path) and not path.startswith(self._ignored) and os.path.isfile(path):
            self._record_path("imported", "file", path)
            self.sources.setdefault(Path(path).resolve(), Path(path).read_bytes())
            self.record_named_files(iterate_constants(code), os.path.dirname(path))

    def _on_call(self, code: CodeType, offset: int, function: Any, argument: Any) -> Any:
        if is_library(code.co_filename) or not isinstance(argument, str | os.PathLike):
            return sys.monitoring.DISABLE
        path = os.fsdecode(argument)
        package = str(getattr(function, "__module__", None) or "builtins").partition(".")[0]
        if os.path.isfile(path) or any(function is check for check in EXISTENCE_CHECKS):
            self._record_path("named", "file", path)
        elif package not in sys.stdlib_module_names and len(path) < MAX_PATH_LENGTH:
            if "*" in path and "**" not in path:
                self._record_path("named", "glob", path)
            elif os.path.isdir(path) and not Path.cwd().is_relative_to(os.path.abspath(path)):
                self._record_path("named", "glob", os.path.join(path, "**"))
        return None


def resume_recording() -> None:
    """Record a worker process in the journal of the fit that started it."""
    if directory := os.environ.get(DIRECTORY_VARIABLE):
        Recorder(Path(directory)).start()


def iterate_constants(code: CodeType) -> Iterator[object]:
    """Yield the literals of a code object and of the functions nested in it."""
    pending = list(code.co_consts)
    while pending:
        constant = pending.pop()
        if isinstance(constant, CodeType):
            pending += constant.co_consts
        elif isinstance(constant, tuple | frozenset):
            pending += constant
        else:
            yield constant


def _is_called_by_user() -> bool:
    """Return True if the nearest caller of a hook outside the standard library is the user's code."""
    frame: FrameType | None = sys._getframe(2)
    while frame:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if not is_library(frame.f_code.co_filename):
            return True
        if package not in ("os", "collections", "pathlib", "glob", "subprocess", "shutil"):
            return False
        frame = frame.f_back
    return False
