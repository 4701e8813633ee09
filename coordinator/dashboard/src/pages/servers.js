// The cluster's workers and coordinators.

import { bytes, counted, duration, exact, percent } from "../format.js";
import { link } from "../route.js";
import { h } from "../view.js";
import { badge, card, empty, meter, prose, table } from "../widgets.js";

/** @import { ClusterEvent, ClusterLive, ClusterStatus, Member, WorkerStatus } from "../types.js" */

/** For so long, a worker that has gone is still listed. */
const MISSED_MS = 15 * 60_000;
const MOST_MISSED = 5;
const SILENT_MS = 2000;
const NEARLY_FULL = 0.9;

/**
 * @param {ClusterStatus} status
 * @param {ClusterLive} live
 * @param {ClusterEvent[]} events Newest first.
 */
export function workersCard({ workers }, live, events) {
  const rows = workers.map((worker) => ({ ...live.workers.find(({ id }) => id === worker.id), ...worker }));
  /** @type {(share: number, label: string) => ReturnType<typeof meter>} */
  const gauge = (share, label) => meter(share, label, share > NEARLY_FULL ? "degraded" : "neutral");
  /** @type {(row: (typeof rows)[number]) => import("../view.js").Content} */
  const memory = ({ memory_bytes: resident, memory_used_bytes: used, memory_budget_bytes: budget }) => [
    typeof used === "number" && budget ? gauge(used / budget, `${bytes(used)} of ${bytes(budget)}`) : bytes(null),
    typeof resident === "number" && h("small", null, `${bytes(resident)} in its process`),
  ];
  const list = table(rows, (worker) => worker.id, [
    ["Worker", (worker) => [worker.id, h("small", null, whereabouts(worker))], "name"],
    ["State", workerState],
    ["Tasks", (worker) => exact(worker.tasks), "number"],
    ["Standbys", (worker) => exact(worker.standbys), "number"],
    ["Load", (worker) => gauge(worker.load ?? 0, percent(worker.load)), "load"],
    ["Memory", memory, "memory"],
  ]);
  const command = h("code", null, `rillway worker --coordinator ${location.host} --data-dir DIR`);
  const none = empty("No workers", "Start one with ", command, ".");
  return card("Workers", null, rows.length > 0 ? list : none, missed(workers, events, live.at));
}

/** @param {WorkerStatus} worker */
function whereabouts({ address, rack, threads }) {
  return [address, rack, counted(threads, "thread")].filter(Boolean).join(" · ");
}

/** @param {WorkerStatus} worker */
function workerState({ state, last_heard_ms }) {
  return last_heard_ms > SILENT_MS ? badge(`silent for ${duration(last_heard_ms)}`, "degraded") : badge(state);
}

/**
 * The cluster forgets a worker that has gone. Its last event tells what became of it.
 * @param {WorkerStatus[]} workers
 * @param {ClusterEvent[]} events
 * @param {number} now
 */
function missed(workers, events, now) {
  const seen = new Set(workers.map((worker) => worker.id));
  const last = events.filter(({ worker, task, at }) => {
    return worker && !task && now - at < MISSED_MS && !seen.has(worker) && seen.add(worker);
  });
  const items = last.slice(0, MOST_MISSED).map(({ worker, message, at }) => {
    const when = h(
      "a",
      { href: link(["events"], { find: `worker ${worker}` }) },
      `${duration(Math.max(1000, now - at))} ago`,
    );
    return h("li", { key: worker }, badge("gone"), h("span", null, prose(message)), when);
  });
  return items.length > 0 && h("ul.missed", null, items);
}

/** @param {Member[]} members */
export function coordinatorsCard(members) {
  const voters = members.filter((member) => member.voter);
  const spare = voters.filter((member) => member.reachable).length - Math.floor(voters.length / 2) - 1;
  const list = table(members, (member) => member.id, [
    ["Address", (member) => member.address, "name"],
    ["Role", role],
    ["Behind", (member) => exact(member.behind), "number"],
  ]);
  return card("Coordinators", spare > 0 ? `Can lose ${spare}` : "None to spare", list);
}

/** @param {Member} member */
function role({ leader, voter, reachable }) {
  if (!reachable) return badge("unreachable", "failing");
  if (!voter) return badge("joining", "waiting");
  return leader ? badge("leader", "healthy") : badge("follower");
}
