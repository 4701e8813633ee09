// What was submitted, and what the planner made of it.

import { exact, words } from "../format.js";
import { h } from "../view.js";
import { card, empty, prose, table } from "../widgets.js";
import { versionsCard } from "./versions.js";

/** @import { AppStatus } from "../types.js" */
/** @import { Application } from "./application.js" */

/**
 * @param {Application} _app
 * @param {AppStatus} status
 */
export function definitionView(_app, status) {
  const { definition, layout } = status;
  const source = definition.rust
    ? empty(
        "Written in Rust",
        "It runs on the workers that hold version ",
        h("code", null, definition.rust.version),
        ".",
      )
    : h("pre.source", null, definition.yaml?.text);
  const topics = table(layout.topics, (topic) => topic.name, [
    ["Topic", (topic) => topic.name, "name"],
    ["Role", ({ role }) => words(typeof role === "string" ? role : Object.keys(role)[0])],
    ["Partitions", (topic) => exact(topic.partitions), "number"],
  ]);
  const rewrites = table(layout.rewrites, (_, index) => index, [
    ["Rule", (rewrite) => rewrite.rule],
    ["Effect", (rewrite) => prose(rewrite.effect), "wide"],
  ]);
  const plan = [card("Topics", null, topics), layout.rewrites.length > 0 && card("Optimizations", null, rewrites)];
  return h("div.pair.even", null, card("Source", null, source), h("div.view", null, versionsCard(status), plan));
}
