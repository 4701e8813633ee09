// What was submitted, and what the planner made of it.

import { exact, words } from "../format.js";
import { watch } from "../live.js";
import { address } from "../route.js";
import { h } from "../view.js";
import { card, empty, loaded, prose, table } from "../widgets.js";
import { versionsCard } from "./versions.js";

/** @import { AppStatus, VersionDefinition } from "../types.js" */
/** @import { Application } from "./application.js" */

/** @type {Record<string, string>} */
const CHANGES = { "+": "added", "-": "removed", "@": "faint" };

/** @param {VersionDefinition} version */
function sourceCards({ version, definition: { yaml, rust }, previous, difference }) {
  const source = rust
    ? empty("Written in Rust", "It runs on the workers that hold version ", h("code", null, rust.version), ".")
    : h("pre.source", null, yaml?.text);
  const all = difference?.trimEnd().split("\n") ?? [];
  // A file's name stands in the two lines before its first range.
  const isName = (/** @type {number} */ index) =>
    all[index]?.startsWith("+++ ") && all[index - 1]?.startsWith("--- ") && all[index + 1]?.startsWith("@@");
  const lines = all.map((line, index) => {
    if (isName(index + 1)) return null;
    return isName(index)
      ? h("strong", null, `${line.slice(4)}\n`)
      : h("span", { class: CHANGES[line[0]] }, `${line}\n`);
  });
  const changes = difference
    ? h("pre.difference", null, lines)
    : empty("The same text", "Only its plan or its state changed.");
  return [
    previous !== null && card("Changes", `From version ${previous} to ${version}`, changes),
    card("Source", `Version ${version}`, source),
  ];
}

/**
 * @param {Application} app
 * @param {AppStatus} status
 */
export function definitionView({ name, route, live }, status) {
  const { layout, versions } = status;
  const shown = Number(route.query.get("version") ?? live.summary.version);
  /** @type {import("../live.js").Live<VersionDefinition>} */
  const version = watch(address(["applications", name, "versions", String(shown)]), { every: 30_000 });
  const given = Object.entries(versions.find(({ version }) => version === shown)?.parameters ?? {});
  const parameters = table(given, ([name]) => name, [
    ["Parameter", ([name]) => name, "name"],
    ["Value", ([, value]) => h("span.data", null, value), "wide"],
  ]);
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
  return h(
    "div.pair.even",
    null,
    h("div.view", null, loaded(version, sourceCards)),
    h(
      "div.view",
      null,
      versionsCard(status, shown),
      given.length > 0 && card("Parameters", `Version ${shown}`, parameters),
      plan,
    ),
  );
}
