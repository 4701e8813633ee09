// The records that failed lately.

import { clock, exact, sum } from "../format.js";
import { h } from "../view.js";
import { badge, card, empty, prose, table } from "../widgets.js";

/** @import { AppLive, RecentError } from "../types.js" */
/** @import { Application } from "./application.js" */

/**
 * All records that have failed, of which only the latest are listed. Nodes count those that they went on after.
 * @param {AppLive} live
 */
export function errorCount({ nodes, errors }) {
  const uncounted = errors.filter(({ node, fate }) => fate === "stopped" || !nodes.some(({ name }) => name === node));
  return Math.max(errors.length, sum(nodes.map((node) => node.total.dropped.failed ?? 0)) + uncounted.length);
}

/** @param {Application} app */
export function errorsView({ live }) {
  const list = table(live.errors, (error) => JSON.stringify([error.at, error.task, error.place]), [
    ["Time", (error) => clock(error.at), "time"],
    ["Outcome", (error) => badge(error.fate)],
    ["Cause", (error) => prose(error.cause), "wide"],
    ["Node", (error) => [error.node, h("small", null, `task ${error.task}`)], "place"],
    ["Record", place, "place"],
  ]);
  const none = empty("No errors", `No record has failed since ${clock(live.watched_since)}.`);
  return card(
    "Recent errors",
    live.errors.length > 0 && `The latest ${exact(live.errors.length)} of ${exact(errorCount(live))}`,
    live.errors.length > 0 ? list : none,
  );
}

/** @param {RecentError} error */
function place({ place }) {
  return place && [place.topic, h("small", null, `partition ${place.partition}, offset ${place.offset}`)];
}
