// The latest committed records of the topics that an application writes.

import { getRecords } from "../api.js";
import { watch } from "../live.js";
import { recordColumns } from "../records.js";
import { address, currentRoute, linkHere } from "../route.js";
import { h } from "../view.js";
import { card, choices, empty, loaded, table } from "../widgets.js";

/** @import { Live } from "../live.js" */
/** @import { AppStatus, Latest } from "../types.js" */
/** @import { Application } from "./application.js" */

const RECORDS = 20;
/** Each request opens a consumer. */
const EVERY_MS = 2500;

/**
 * @param {Application} app
 * @param {AppStatus} status
 */
export function outputView({ route, live }, { layout }) {
  const named = ["output", "through", "dead_letter"].flatMap((role) =>
    layout.topics.filter((topic) => topic.role === role),
  );
  const computed = live.computed_topics.filter((name) => !named.some((topic) => topic.name === name));
  const topics = [...named, ...computed.map((name) => ({ name, role: "output" }))];
  const asked = route.query.get("topic");
  // A linked topic is shown even if this version is not known to write it.
  if (asked && !topics.some(({ name }) => name === asked)) topics.push({ name: asked, role: "other" });
  const topic = topics.find(({ name }) => name === asked) ?? topics[0];
  if (!topic) {
    const none = live.nodes.some((node) => node.role === "output")
      ? empty("No topic yet", "Its topics are computed. Each shows here once a running task has written to it.")
      : empty("No output topic", "This application writes to no topic.");
    return card("Latest output", null, none);
  }

  const isHeld = route.query.has("hold");
  /** @type {Live<Latest>} */
  const latest = watch(address(["topics", topic.name, "latest"], { limit: RECORDS }), {
    every: EVERY_MS,
    load: async (address, last) => (last && currentRoute().query.has("hold") ? last : getRecords(address)),
  });
  const options = topics.map(({ name, role }) => ({
    title: [
      name,
      role === "dead_letter" && h("span.faint", null, " dead letters"),
      role === "other" && h("span.faint", null, " not known to be written now"),
    ],
    href: linkHere({ topic: name }),
    isCurrent: name === topic.name,
  }));
  return card(
    "Latest output",
    h("a.button", { href: linkHere({ hold: isHeld ? null : 1 }) }, isHeld ? "Follow" : "Hold"),
    choices("Topic", options),
    loaded(latest, ({ records }) => {
      if (records.length === 0) return empty("Nothing yet", "Records show here once they are committed.");
      return table(records.toReversed(), (row) => `${row.partition} ${row.offset}`, [
        ...recordColumns(records),
        ["Partition", (row) => row.partition, "number"],
        ["Offset", (row) => row.offset, "number"],
      ]);
    }),
  );
}
