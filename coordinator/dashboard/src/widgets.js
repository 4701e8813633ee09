// The parts that pages are made of.

import { capitalized, exact, percent, words } from "./format.js";
import { currentRoute, linkHere } from "./route.js";
import { h } from "./view.js";

/** @import { Live } from "./live.js" */
/** @import { Health } from "./types.js" */
/** @import { Content } from "./view.js" */

/** @typedef {Health | "neutral"} Tone */

/** The worst first. @type {Tone[]} */
export const TONES = ["failing", "degraded", "waiting", "healthy", "neutral"];

/** Each tone has a shape too, for those who cannot tell the colours apart. */
const SIGNS = {
  healthy: "M4.8 8.3 7 10.5l4.2-4.8",
  waiting: "M8 4.5V8l2.4 1.6",
  degraded: "M8 4.6v4M8 11.3v.1",
  failing: "M5.5 5.5l5 5m0-5-5 5",
  neutral: "M5.5 8h5",
};

/** The states of applications, tasks and workers, and the fates of records. @type {Record<string, Tone>} */
const STATES = {
  running: "healthy",
  live: "healthy",
  current: "healthy",
  starting: "waiting",
  upgrading: "waiting",
  preparing: "waiting",
  restoring: "waiting",
  releasing: "waiting",
  draining: "waiting",
  leaving: "waiting",
  fencing: "degraded",
  damped: "degraded",
  troubled: "degraded",
  skipped: "degraded",
  dead_lettered: "degraded",
  unassigned: "failing",
  failed: "failing",
  stopped: "failing",
};

const PAGE_ROWS = 100;

/** @param {Tone} tone */
export function sign(tone) {
  const shape = [h("circle", { cx: 8, cy: 8, r: 8 }), h("path", { d: SIGNS[tone] })];
  return h("svg.sign", { class: tone, viewBox: "0 0 16 16", "aria-hidden": "true" }, shape);
}

/** @param {string} state */
export function toneOf(state) {
  return Object.hasOwn(STATES, state) ? STATES[state] : "neutral";
}

/**
 * @param {string} state
 * @param {Tone} [tone]
 */
export function badge(state, tone = toneOf(state)) {
  return h("span.badge", { class: tone }, sign(tone), words(state));
}

/**
 * A server's message, with its `quoted` names set off.
 * @param {string} text
 * @returns {Content}
 */
export function prose(text) {
  return text.split(/`([^`]+)`/).map((part, index) => (index % 2 === 1 ? h("code", null, part) : part));
}

/**
 * The first thing on a page: whether all is well, and if not, why.
 * @param {Tone} tone
 * @param {Content} headline
 * @param {Content[]} reasons
 */
export function verdict(tone, headline, ...reasons) {
  const title = h("h2", { role: "status" }, headline);
  return h("section.verdict", { key: "verdict", class: tone }, sign(tone), h("div", null, title, reasons));
}

/**
 * @param {string} title
 * @param {Content} aside Shown beside the title.
 * @param {Content[]} content
 */
export function card(title, aside, ...content) {
  const header = h("header", null, h("h2", null, title), h("div.aside", null, aside));
  return h("section.card", { key: title, "aria-label": title }, header, content);
}

/**
 * @param {string} title
 * @param {Content[]} advice
 */
export function empty(title, ...advice) {
  return h("div.empty", null, h("strong", null, title), h("p", null, advice));
}

/**
 * Shows an answer, or else that it is on its way or why it is not.
 * @template T
 * @param {Live<T>} live
 * @param {(data: T) => Content} show
 * @returns {Content}
 */
export function loaded({ data, failure }, show) {
  const text = failure && `${capitalized(failure.message)}${data ? ". This is the last answer that came." : ""}`;
  if (data !== undefined) return [text && h("p.failure.outdated", { key: "failure" }, prose(text)), show(data)];
  if (text) return h("p.failure", { key: "failure", role: "alert" }, prose(text));
  return h("div.loading", { key: "loading", role: "status" }, "Loading…");
}

/**
 * @param {number} share
 * @param {Content} [label]
 * @param {Tone} [tone]
 */
export function meter(share, label = percent(share), tone = "neutral") {
  const bar = h("span", { style: { width: `${Math.min(100, share * 100)}%` } });
  return h("span.meter", { class: tone }, h("span.track", { "aria-hidden": "true" }, bar), h("span", null, label));
}

/** @param {{restored: number, restore_lag: number}} figures */
export function restoreProgress({ restored, restore_lag }) {
  const share = restored / (restored + restore_lag);
  return restore_lag > 0 && meter(share, `${Math.floor(share * 100)}%, ${exact(restore_lag)} to go`);
}

/**
 * A heading, what the cell shows, and the cell's classes.
 * @template T
 * @typedef {[string, (row: T) => Content, string?]} Column
 */

/**
 * On a narrow screen, each row becomes a list of labelled values.
 * @template T
 * @param {T[]} rows
 * @param {(row: T, index: number) => string | number} key
 * @param {(Column<T> | false)[]} wanted
 */
export function table(rows, key, wanted) {
  const columns = wanted.filter((column) => column !== false);
  const headings = columns.map(([title, , kind]) => h("th", { scope: "col", class: kind }, title));
  const cells = (/** @type {T} */ row) =>
    columns.map(([title, cell, kind]) => h("td", { class: kind, "data-label": title }, cell(row)));
  const body = rows.map((row, index) => h("tr", { key: key(row, index) }, cells(row)));
  const parts = [h("thead", null, h("tr", null, headings)), h("tbody", null, body)];
  return h("div.scroller", { key: "table" }, h("table", null, parts));
}

/**
 * Shows the part of a long list that the address's `page` asks for.
 * @template T
 * @param {T[]} all
 * @param {(rows: T[]) => Content} show
 * @returns {Content}
 */
export function paged(all, show) {
  const pages = Math.ceil(all.length / PAGE_ROWS);
  const page = Math.max(1, Math.min(pages, Math.floor(Number(currentRoute().query.get("page"))) || 1));
  const [first, end] = [(page - 1) * PAGE_ROWS, Math.min(all.length, page * PAGE_ROWS)];
  const footer = h(
    "footer",
    null,
    h("span", null, `${exact(first + 1)} to ${exact(end)} of ${exact(all.length)}`),
    page > 1 && h("a.button", { key: "previous", href: linkHere({ page: page - 1 }) }, "Previous"),
    page < pages && h("a.button", { key: "next", href: linkHere({ page: page + 1 }) }, "Next"),
  );
  return [show(all.slice(first, end)), pages > 1 && footer];
}

/**
 * Links of which one is the current choice.
 * @param {string} label
 * @param {{title: Content, href: string, isCurrent: boolean}[]} options
 * @param {string} [kind]
 */
export function choices(label, options, kind = "choices") {
  const links = options.map(({ title, href, isCurrent }) =>
    h("a", { href, "aria-current": isCurrent && "true" }, title),
  );
  return h("nav", { key: label, class: kind, "aria-label": label }, links);
}

/** @param {([string, Content] | false)[]} entries */
export function facts(entries) {
  const given = entries.filter((entry) => entry !== false);
  const items = given.map(([name, value]) => h("div", { key: name }, h("dt", null, name), h("dd", null, value)));
  return h("dl.facts", null, items);
}
