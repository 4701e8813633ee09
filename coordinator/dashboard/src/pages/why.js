// What `rillway why` says.

import { capitalized } from "../format.js";
import { nodeQuery } from "../graph/links.js";
import { link } from "../route.js";
import { h } from "../view.js";
import { prose, sign, verdict } from "../widgets.js";

/** @import { AppLive, Diagnosis, Finding } from "../types.js" */

/** Further findings are folded, so that they do not push the page away. */
const SHOWN = 3;

/**
 * @param {AppLive} live
 * @param {Diagnosis} diagnosis
 */
export function whyPanel(live, { health, headline, findings }) {
  const items = findings.map((finding) => item(live, finding, findings.length > 1));
  const more = items.slice(SHOWN);
  return verdict(
    health,
    capitalized(health),
    !findings.some((finding) => finding.message === headline) && h("p", null, prose(headline)),
    items.length > 0 && h("ul", null, items.slice(0, SHOWN)),
    more.length > 0 && h("details", null, h("summary", null, `${more.length} more`), h("ul", null, more)),
  );
}

/**
 * @param {AppLive} live
 * @param {Finding} finding
 * @param {boolean} isOneOfMany
 */
function item({ summary: { name }, nodes }, { cause, health, message, advice, node, task }, isOneOfMany) {
  const links = [
    node !== null &&
      nodes[node] &&
      h("a.where", { href: link(["applications", name], nodeQuery(nodes[node])) }, "Show the node"),
    task !== null && h("a.where", { href: link(["applications", name, "tasks"], { task }) }, "Show the task"),
  ];
  const text = [h("p", null, prose(message), " ", links), advice && h("p.advice", null, prose(advice))];
  return h("li", { key: `${cause} ${node} ${task}` }, isOneOfMany && sign(health), h("div", null, text));
}
