// The history of who ran what, and why.

import { get } from "../api.js";
import { clock } from "../format.js";
import { watch } from "../live.js";
import { address, currentRoute, link, linkHere } from "../route.js";
import { h } from "../view.js";
import { card, empty, loaded, paged, prose, table } from "../widgets.js";

/** @import { Live } from "../live.js" */
/** @import { ClusterEvent } from "../types.js" */

/** As many as a cluster keeps. */
const ALL = 5000;

/**
 * The latest events, newest first. Only new ones are fetched.
 * @param {number} limit
 * @param {string} [application]
 * @returns {Live<ClusterEvent[]>}
 */
export function watchEvents(limit, application) {
  return watch(address(["events"], { limit, application }), {
    load: async (address, last = []) => {
      /** @type {ClusterEvent[]} */
      const fresh = await get(`${address}&after=${last[0]?.sequence ?? 0}`);
      return [...fresh.reverse(), ...last].slice(0, limit);
    },
  });
}

/**
 * @param {ClusterEvent[]} events
 * @param {boolean} withApplication
 */
export function eventTable(events, withApplication) {
  const named = (/** @type {ClusterEvent} */ { application }) =>
    application && h("a", { href: link(["applications", application]) }, application);
  return table(events, (event) => event.sequence, [
    ["Time", (event) => clock(event.at), "time"],
    // What befalls a worker or coordinator is the cause of the rest, so it stands out.
    [
      "Event",
      (event) => [
        h(event.application ? "span" : "strong", null, prose(event.message)),
        event.token && h("small", null, `by ${event.token}`),
      ],
      "wide",
    ],
    withApplication && ["Application", named, "name"],
  ]);
}

/** @param {string} [application] */
export function eventsCard(application) {
  const text = currentRoute().query.get("find") ?? "";
  const oninput = (/** @type {InputEvent} */ event) =>
    location.replace(linkHere({ find: /** @type {HTMLInputElement} */ (event.target).value, page: null }));
  const filter = h("input", { type: "search", placeholder: "Filter", "aria-label": "Filter", value: text, oninput });
  const list = loaded(watchEvents(ALL, application), (events) => {
    const found = events.filter((event) =>
      [event.message, event.application, event.token && `by ${event.token}`]
        .join(" ")
        .toLowerCase()
        .includes(text.toLowerCase()),
    );
    if (found.length > 0) return paged(found, (rows) => eventTable(rows, !application));
    return empty(text ? "No event matches" : "Nothing has happened yet", "Each move of a task is recorded here.");
  });
  return card("History", filter, list);
}
