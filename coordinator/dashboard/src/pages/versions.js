// An application's versions, and the one that is taking over.

import { capitalized, clock, duration, percent } from "../format.js";
import { linkHere } from "../route.js";
import { h } from "../view.js";
import { badge, card, meter, prose, sign, table } from "../widgets.js";

/** @import { AppStatus, Rollout } from "../types.js" */

/** In their order. @type {Record<Rollout["stage"], string>} */
const STAGES = {
  awaiting_workers: "Wait for workers",
  rebuilding: "Rebuild",
  resharding: "Move rows",
  draining: "Drain",
  stopping: "Commit and stop",
  switching: "Switch",
};

/** @param {Rollout} rollout */
export function rolloutCard({ version, stage, waits_for, progress }) {
  // Most rollouts fill no stores, so those two stages show only while they last.
  const shown = Object.entries(STAGES).filter(
    ([name]) => name === stage || !["rebuilding", "resharding"].includes(name),
  );
  const reached = shown.findIndex(([name]) => name === stage);
  const steps = shown.map(([, title], index) => {
    const tone = index < reached ? "healthy" : index === reached ? "waiting" : "neutral";
    return h("li", { "aria-current": index === reached && "step" }, sign(tone), title);
  });
  return card(
    "Upgrade",
    `To version ${version}`,
    h("ol.stages", null, steps),
    progress && h("footer", null, filled(progress)),
    waits_for && h("footer", null, h("span", null, prose(`${capitalized(waits_for)}.`))),
  );
}

/** @param {NonNullable<Rollout["progress"]>} progress */
function filled({ done, total, seconds_left }) {
  const share = total > 0 ? done / total : 1;
  const left = seconds_left === null ? "" : `, about ${duration(1000 * Math.max(1, seconds_left))} left`;
  return meter(share, `${percent(share)} done${left}`);
}

/**
 * @param {AppStatus} status
 * @param {number} shown The version whose text is shown.
 */
export function versionsCard({ versions, abandoned }, shown) {
  const chooser = (/** @type {number} */ version) =>
    version === shown ? h("strong", null, version) : h("a", { href: linkHere({ version }) }, version);
  const list = table(versions.toReversed(), ({ version }) => version, [
    [
      "Version",
      ({ version }) => [chooser(version), version === versions.at(-1)?.version && [" ", badge("current")]],
      "name",
    ],
    ["Took over", ({ at }) => clock(at), "time"],
    ["Origin", ({ origin }) => prose(capitalized(origin))],
    versions.some((it) => it.declared_version) && ["Declared as", (it) => it.declared_version],
  ]);
  const note = abandoned && h("p.failure", null, "The last upgrade was given up: ", prose(abandoned));
  return card("Versions", null, note, list);
}
