// A line chart of the last minutes. Its legend gives the latest values, or those being pointed at.

import { clock, duration } from "./format.js";
import { redraw } from "./live.js";
import { h } from "./view.js";

/** @import { HistoryPoint } from "./types.js" */

/**
 * @typedef {object} Series
 * @property {string} name
 * @property {(point: HistoryPoint) => number | null} value
 */

const SIZE = 1000;
/** The time axis grows in these steps, so that a young application's line is not a sliver. */
const SPANS = [60_000, 300_000, 900_000];
/** A line breaks where nothing was measured for longer than this. */
const GAP_MS = 5000;

/** How far along the time axis, from 0 to 1, all charts are being read. @type {number | null} */
let cursor = null;

/** @param {number | null} share */
function point(share) {
  cursor = share === null ? null : Math.max(0, Math.min(1, share));
  redraw();
}

const READING = {
  onpointermove: (/** @type {PointerEvent} */ event) => {
    const { left, width } = /** @type {Element} */ (event.currentTarget).getBoundingClientRect();
    point((event.clientX - left) / width);
  },
  onkeydown: (/** @type {KeyboardEvent} */ event) => {
    const step = { ArrowLeft: -1 / 60, ArrowRight: 1 / 60 }[event.key];
    if (step) point((cursor ?? 1) + step);
  },
  onpointerleave: () => point(null),
  onblur: () => point(null),
};

/**
 * @param {string} title
 * @param {HistoryPoint[]} points Oldest first.
 * @param {Series[]} series
 * @param {(value: number | null | undefined) => string} format
 */
export function chart(title, points, series, format) {
  const end = points.at(-1)?.at ?? 0;
  const span = SPANS.find((span) => end - (points[0]?.at ?? end) <= span) ?? SPANS[SPANS.length - 1];
  const top = roundUp(Math.max(0, ...points.flatMap((point) => series.map(({ value }) => value(point) ?? 0))));
  const x = (/** @type {HistoryPoint} */ point) => Math.round((1 - (end - point.at) / span) * SIZE);
  const y = (/** @type {number} */ value) => Math.round((1 - value / top) * SIZE);
  const readAt = end - (1 - (cursor ?? 1)) * span;
  const read = points.findLast((point) => point.at <= readAt) ?? points[0];

  const lines = series.map(({ value }, index) => {
    const runs = unbroken(points.filter((point) => value(point) !== null));
    const corners = runs.map((run) => `M${run.map((point) => `${x(point)},${y(value(point) ?? 0)}`).join("L")}h0`);
    const areas = runs.map((run, at) => `${corners[at]}V${SIZE}H${x(run[0])}Z`);
    const paths = [h("path.area", { d: areas.join("") }), h("path.line", { d: corners.join("") })];
    return h("g", { class: `series-${index}` }, paths);
  });
  const legend = series.map(({ name, value }, index) =>
    h("span", { class: `series-${index}` }, h("b", null, format(read && value(read))), name),
  );
  const isRead = cursor !== null && read;
  return h(
    "section.card.chart",
    { key: title, "aria-label": title },
    h("header", null, h("h2", null, title), isRead && h("div.aside", null, clock(read.at))),
    h("div.legend", null, legend),
    h(
      "div.plot",
      { tabindex: 0, role: "img", "aria-label": `${title} over time; the arrow keys read it`, ...READING },
      h(
        "svg",
        { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none" },
        h("path.grid", { d: `M0,0H${SIZE}M0,${SIZE / 2}H${SIZE}M0,${SIZE}H${SIZE}` }),
        lines.toReversed(),
        isRead && h("path.cursor", { key: "cursor", d: `M${x(read)},0V${SIZE}` }),
      ),
      h("span.top", null, points.length > 0 ? format(top) : "No figures yet"),
    ),
    h("div.axis", null, h("span", null, `${duration(span)} ago`), h("span", null, "now")),
  );
}

/** @param {HistoryPoint[]} points */
function unbroken(points) {
  /** @type {HistoryPoint[][]} */
  const runs = [];
  points.forEach((point, index) => {
    if (index === 0 || point.at - points[index - 1].at > GAP_MS) runs.push([]);
    runs[runs.length - 1].push(point);
  });
  return runs;
}

/** @param {number} value */
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return unit * ([1, 2, 3, 4, 6, 8].find((multiple) => unit * multiple >= value * 1.05) ?? 12);
}
