// An application's versions, and the one that is taking over.

import { capitalized, clock } from "../format.js";
import { h } from "../view.js";
import { badge, card, prose, sign, table } from "../widgets.js";

/** @import { AppStatus, Rollout } from "../types.js" */

/** In their order. @type {Record<Rollout["stage"], string>} */
const STAGES = {
  awaiting_workers: "Wait for workers",
  draining: "Drain",
  stopping: "Commit and stop",
  switching: "Switch",
};

/** @param {Rollout} rollout */
export function rolloutCard({ version, stage, waits_for }) {
  const reached = Object.keys(STAGES).indexOf(stage);
  const steps = Object.values(STAGES).map((title, index) => {
    const tone = index < reached ? "healthy" : index === reached ? "waiting" : "neutral";
    return h("li", { "aria-current": index === reached && "step" }, sign(tone), title);
  });
  return card(
    "Upgrade",
    `To version ${version}`,
    h("ol.stages", null, steps),
    waits_for && h("footer", null, h("span", null, prose(`${capitalized(waits_for)}.`))),
  );
}

/** @param {AppStatus} status */
export function versionsCard({ versions, abandoned }) {
  const list = table(versions.toReversed(), ({ version }) => version, [
    ["Version", ({ version }) => [version, version === versions.at(-1)?.version && [" ", badge("current")]], "name"],
    ["Took over", ({ at }) => clock(at), "time"],
    ["Origin", ({ origin }) => prose(capitalized(origin))],
    versions.some((it) => it.declared_version) && ["Declared as", (it) => it.declared_version],
  ]);
  const note = abandoned && h("p.failure", null, "The last upgrade was given up: ", prose(abandoned));
  return card("Versions", null, note, list);
}
