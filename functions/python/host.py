"""Runs one of a topology's functions for a Rillway worker.

Standard input is a socket that carries a line of JSON at a time. The first line has the
function's source, and is answered by null or by why that cannot be loaded. Each later line
is a list of calls, and is answered by a list of their results.
"""

import sys

# Python looks in its working folder first, where a file such as `socket.py` would be run in place
# of the module of that name. Only the interpreter's own packages may be imported, also below.
if "" in sys.path:
    sys.path.remove("")

import base64
import contextlib
import json
import linecache
import math
import os
import pickle
import resource
import socket
import traceback
import types
from collections.abc import Callable, Iterator
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from typing import Any

EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
MICROSECOND = timedelta(microseconds=1)
OUT_OF_MEMORY = 71
READERS: dict[str, Callable[[str], object]] = {
    "float": float,
    "decimal": Decimal,
    "bytes": base64.b64decode,
    "time": lambda text: EPOCH + int(text) * MICROSECOND,
    "date": lambda text: EPOCH.date() + timedelta(days=int(text)),
}


def describe(error: BaseException, file: str) -> str:
    """Names an exception, and the last line of the user's file that led to it."""
    if isinstance(error, MemoryError):
        # A leak is no fault of the record that happens to meet its end.
        os._exit(OUT_OF_MEMORY)
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == file]
    place = f" ({file}, line {lines[-1]})" if lines else ""
    text = f"{type(error).__name__}: {error}"[:800] + place
    return text.encode(errors="replace").decode()


def load(name: str, file: str, source: str) -> Callable[..., Any]:
    """Runs the file as a module, and gives its function."""
    module = types.ModuleType("topology_function")
    module.__file__ = file
    sys.modules[module.__name__] = module
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    exec(compile(source, file, "exec", dont_inherit=True), vars(module))  # noqa: S102
    # A script's names are in upper case, whatever was written.
    alike = (other for other in vars(module) if other.lower() == name.lower())
    for candidate in (name, name.lower(), *alike):
        function: object = getattr(module, candidate, None)
        if callable(function):
            return function
    message = f"{file} does not define the function {name.lower()}"
    raise NameError(message)


class Host:
    """Answers lines of calls."""

    def __init__(self, setup: dict[str, Any]) -> None:
        self.tag: str = setup["tag"]
        self.file: str = setup["file"]
        self.takes_lists: bool = setup["batch"]
        self.function = load(setup["name"], self.file, setup["source"])
        self.encoder = json.JSONEncoder(
            default=self.write_other, allow_nan=False, separators=(",", ":")
        )

    def answer(self, line: str) -> str:
        try:
            calls = self.read(line)
        except (ArithmeticError, RecursionError, ValueError):
            # Python cannot hold some argument, such as a time before the year 1.
            return "null"
        results = self.call_together(calls) if self.takes_lists else self.call_each(calls)
        return "[" + ",".join(results) + "]"

    def read(self, line: str) -> list[list[Any]]:
        hook = self.read_object if self.tag in line else None
        calls: list[list[Any]] = json.loads(line, parse_float=read_fraction, object_hook=hook)
        return calls

    def read_object(self, fields: dict[str, Any]) -> object:
        tagged = fields.get(self.tag)
        return fields if tagged is None else READERS[tagged[0]](tagged[1])

    def failure(self, error: Exception) -> str:
        return self.encoder.encode({self.tag: ["error", describe(error, self.file)]})

    def call_each(self, calls: list[list[Any]]) -> list[str]:
        """Writes each result at once, since the next call may change what it returned."""
        function, write, results = self.function, self.write, []
        for arguments in calls:
            try:
                results.append(write(function(*arguments)))
            except Exception as error:  # noqa: BLE001
                results.append(self.failure(error))
        return results

    def call_together(self, calls: list[list[Any]]) -> list[str]:
        """After an exception, it halves the calls until it has those at fault."""
        try:
            # It gets copies, so that a second try does not see what the first has changed.
            columns = pickle.loads(pickle.dumps(list(zip(*calls, strict=True))))
            returned = without_numpy(self.function(*map(list, columns)))
            if not isinstance(returned, (list, tuple, Iterator)):
                message = f"it returned a {type(returned).__name__}, and must return a list"
                raise TypeError(message)
            results = [self.write(result) for result in returned]
            if len(results) != len(calls):
                message = f"it returned {len(results)} results for {len(calls)} calls"
                raise ValueError(message)
        except Exception as error:  # noqa: BLE001
            failure = self.failure(error)
        else:
            return results
        if len(calls) == 1:
            return [failure]
        half = len(calls) // 2
        return self.call_together(calls[:half]) + self.call_together(calls[half:])

    def write(self, result: object) -> str:
        if type(result) is int or (type(result) is float and math.isfinite(result)):
            return repr(result)
        try:
            return self.encoder.encode(result)
        except ValueError:
            return self.encoder.encode(self.with_special_floats(result))

    def with_special_floats(self, value: object) -> object:
        """Tags NaN and the infinities, which JSON lacks."""
        value = without_numpy(value)
        if isinstance(value, float) and not math.isfinite(value):
            return {self.tag: ["float", repr(value)]}
        if isinstance(value, dict):
            return {name: self.with_special_floats(item) for name, item in value.items()}
        if isinstance(value, (list, tuple)):
            return [self.with_special_floats(item) for item in value]
        return value

    def write_other(self, value: object) -> object:
        if isinstance(value, Decimal):
            kind, text = "decimal", format(value, "f" if abs(value.adjusted()) < 100 else "e")
        elif isinstance(value, datetime):
            aware = value if value.utcoffset() is not None else value.replace(tzinfo=timezone.utc)
            kind, text = "time", str((aware - EPOCH) // MICROSECOND)
        elif isinstance(value, date):
            kind, text = "date", str((value - EPOCH.date()).days)
        elif isinstance(value, (bytes, bytearray)):
            kind, text = "bytes", base64.b64encode(value).decode()
        elif hasattr(value, "tolist"):
            return without_numpy(value)
        else:
            message = f"a record cannot hold the {type(value).__name__} that it returned"
            raise TypeError(message)
        return {self.tag: [kind, text]}


def without_numpy(value: Any) -> object:
    """Turns NumPy's arrays and numbers into Python's."""
    unit = str(getattr(value, "dtype", ""))
    if unit.endswith("64[ns]"):
        # Python's times are coarser, and NumPy would give a bare count in their place.
        value = value.astype(unit.replace("[ns]", "[us]"))
    return value.tolist() if hasattr(value, "tolist") else value


def read_fraction(text: str) -> object:
    return float(text) if "e" in text or "E" in text else Decimal(text)


def main() -> None:
    os.closerange(3, min(os.sysconf("SC_OPEN_MAX"), 1 << 16))
    worker = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    lines = worker.makefile(encoding="utf-8", newline="\n")
    setup = json.loads(lines.readline())
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # It fails where a lower limit holds already.
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_DATA, (setup["memory"], setup["memory"]))
    try:
        host = Host(setup)
    except Exception as error:  # noqa: BLE001
        worker.sendall(json.dumps(describe(error, setup["file"])).encode() + b"\n")
        return
    worker.sendall(b"null\n")
    for line in lines:
        worker.sendall(host.answer(line).encode() + b"\n")


if __name__ == "__main__":
    try:
        main()
    except MemoryError:
        os._exit(OUT_OF_MEMORY)
    except SystemExit as request:
        # Ending at once keeps the status from being lost to the worker's kill.
        os._exit(request.code if isinstance(request.code, int) else 1)
