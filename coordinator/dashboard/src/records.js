// Records as a table's columns.

import { instant } from "./format.js";
import { h } from "./view.js";

/** @import { RecordLine } from "./types.js" */
/** @import { Column } from "./widgets.js" */

/** A longer value is folded. */
const SHORT = 160;
/** What is beyond this is left to the command line. */
const LONGEST = 100_000;

/** @param {unknown} value */
function json(value) {
  const line = JSON.stringify(value ?? null);
  if (line.length <= SHORT) return h("span.data", { class: line === "null" && "faint" }, line);
  const whole = JSON.stringify(value, null, 2);
  const shown = whole.length > LONGEST ? `${whole.slice(0, LONGEST)}… (cut short)` : whole;
  return h("details.data", null, h("summary", null, `${line.slice(0, SHORT)}…`), h("pre", null, shown));
}

/** @param {unknown} key */
function keyText(key) {
  return typeof key === "string" && key !== "" && key.length <= SHORT ? h("span.data", null, key) : json(key);
}

/**
 * Windows and headers get a column only if some record has them.
 * @template {{record: RecordLine}} T
 * @param {T[]} rows
 * @returns {(Column<T> | false)[]}
 */
export function recordColumns(rows) {
  /** @type {(row: T) => string | undefined} */
  const span = ({ record: { window } }) => window && `${instant(window.start)}\n${instant(window.end)}`;
  return [
    ["Key", (row) => keyText(row.record.key), "name key"],
    rows.some((row) => row.record.window) && ["Window", span, "time"],
    ["Value", (row) => json(row.record.value), "wide"],
    rows.some((row) => row.record.headers) && ["Headers", (row) => json(row.record.headers), "wide"],
    ["Timestamp", (row) => instant(row.record.timestamp), "time"],
  ];
}
