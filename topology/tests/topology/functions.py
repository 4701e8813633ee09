"""The functions that the tests' topologies declare."""

import datetime as dt
import decimal
import itertools
import os
import time

numbers = itertools.count(1)
shared = []


def same(x):
    return x


def kind(x):
    return f"{type(x).__name__} {x!s}"


def made(name):
    return {
        "decimal": decimal.Decimal("1.50"),
        "float": 0.1,
        "nan": float("nan"),
        "time": dt.datetime(2024, 3, 9, 1, 2, 3, 4, dt.timezone(dt.timedelta(hours=1))),
        "date": dt.date(2024, 3, 9),
        "big": 2**70,
        "nested": {"a": (1, None, b"x")},
        "set": {1},
    }[name]


def serial(*_):
    return next(numbers)


def grown(x):
    shared.append(x)
    return shared


def inverse(x):
    return 12 // x


def inverses(xs):
    return [f"{12 // x} among {len(xs)}" for x in xs]


def fatal(x):
    if x == "exit":
        os._exit(3)
    if x == "memory":
        return len(bytearray(1 << 40))
    if x == "loop":
        time.sleep(60)
    return x


def secret(name):
    return os.environ.get(name)
