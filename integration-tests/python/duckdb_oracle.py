"""Evaluates one `RECORD<tab>EXPRESSION` a line in DuckDB, and prints each result as JSON or as `error: MESSAGE`.

Only a DOUBLE is printed with an exponent, so that Rillway reads each number as the type that it has here.
"""

import json
import math
import sys
from decimal import Decimal

import duckdb


def shown(value: object) -> str:
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, float):
        if not math.isfinite(value):
            raise OverflowError("not a finite number")
        return f"{value:.17e}"
    if isinstance(value, list):
        return f"[{','.join(map(shown, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(name)}:{shown(field)}" for name, field in value.items()) + "}"
    return json.dumps(value)


database = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
database.execute("SET TimeZone = 'UTC'")
for line in sys.stdin.read().splitlines():
    record, expression = line.split("\t")
    try:
        print(shown(database.execute(f"SELECT {expression} FROM (SELECT {record} AS value)").fetchone()[0]))
    except (duckdb.Error, OverflowError) as error:
        print("error:", str(error).splitlines()[0])
