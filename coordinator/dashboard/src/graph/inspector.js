// All that is known of the node that the reader has picked.

import { clock, exact, percent, rate, sum, words } from "../format.js";
import { link, linkHere } from "../route.js";
import { h } from "../view.js";
import { facts } from "../widgets.js";
import { nodeQuery } from "./links.js";

/** @import { Application } from "../pages/application.js" */
/** @import { NodeLive } from "../types.js" */

/** @param {NodeLive} node */
export function droppedBy(node) {
  return sum(Object.values(node.total.dropped));
}

/**
 * @param {Application} app
 * @param {NodeLive} node
 */
export function inspector({ name, live }, node) {
  /** @type {(perSecond: number, total: number, at: number | null) => import("../view.js").Content} */
  const flow = (perSecond, total, at) => [
    rate(perSecond),
    h("small", null, `${exact(total)} in all`, at !== null && perSecond === 0 && `, the last at ${clock(at)}`),
  ];
  const reasons = Object.entries(node.total.dropped).map(([why, count]) =>
    h("small", null, `${exact(count)} ${words(why)}`),
  );
  const stores = node.stores.map((store) => h("a", { href: link(["applications", name, "stores"], { store }) }, store));
  return h(
    "aside.inspector",
    { "aria-label": "The chosen node" },
    h("header", null, h("h3", null, node.name), h("a.button", { href: linkHere(nodeQuery(null)) }, "Close")),
    node.detail && h("p.data", null, node.detail),
    facts([
      ["In", flow(node.rate_in, node.total.received, node.last_input_at)],
      ["Out", flow(node.rate_out, node.total.emitted, node.last_output_at)],
      ["Dropped", [rate(node.rate_dropped), reasons]],
      ["Busy", [percent(node.busy), h("small", null, "of one thread")]],
      node.reads.length > 0 && ["Reads", node.reads.join(", ")],
      node.writes !== null && ["Writes", node.writes],
      stores.length > 0 && ["Stores", stores],
      ["Watched since", clock(live.watched_since)],
    ]),
  );
}
