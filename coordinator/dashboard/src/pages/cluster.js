// The whole cluster at a glance, with what is worst on top.

import { counted, exact, rate, sum } from "../format.js";
import { watch } from "../live.js";
import { link } from "../route.js";
import { h } from "../view.js";
import { badge, card, empty, loaded, prose, restoreProgress, sign, TONES, table, verdict } from "../widgets.js";
import { eventTable, watchEvents } from "./events.js";
import { coordinatorsCard, workersCard } from "./servers.js";

/** @import { Live } from "../live.js" */
/** @import { ClusterLive, ClusterStatus, TaskMove } from "../types.js" */
/** @import { Content } from "../view.js" */
/** @import { Tone } from "../widgets.js" */

const SHOWN = { concerns: 5, moves: 20, events: 8 };
/** Enough to find a worker that has gone behind the moves of its tasks. */
const SEARCHED_EVENTS = 1000;

/** @type {(a: {health: Tone}, b: {health: Tone}) => number} */
const worstFirst = (a, b) => TONES.indexOf(a.health) - TONES.indexOf(b.health);

/** @param {string} name */
function application(name) {
  return h("a", { href: link(["applications", name]) }, name);
}

/** @param {ClusterStatus} status */
export function clusterPage(status) {
  /** @type {Live<ClusterLive>} */
  const figures = watch("/live");
  const events = watchEvents(SEARCHED_EVENTS);
  const log = status.brokers ? ["Kafka at ", h("code", null, status.brokers)] : "Embedded log";
  return [
    h("div.heading", { key: "heading" }, h("h1", null, "Cluster"), h("p", null, log)),
    loaded(figures, (live) => [
      clusterVerdict(status, live),
      applicationsCard(status, live),
      live.moves.length > 0 && movesCard(live.moves),
      h("div.pair", null, workersCard(status, live, events.data ?? []), coordinatorsCard(status.members)),
      card(
        "Latest events",
        h("a", { href: link(["events"]) }, "All events"),
        loaded(events, (all) => eventTable(all.slice(0, SHOWN.events), true)),
      ),
    ]),
  ];
}

/**
 * @param {ClusterStatus} status
 * @param {ClusterLive} live
 */
function clusterVerdict({ members, workers, applications }, live) {
  /** @type {{health: Tone, text: Content}[]} */
  const concerns = live.concerns.map(({ health, message }) => ({ health, text: prose(message) }));
  for (const { name, health, headline } of live.applications) {
    // An outage of Kafka is said once, and not again for each application.
    const isSaid = live.concerns.some(({ message }) => message === headline);
    if (health !== "healthy" && !isSaid) concerns.push({ health, text: [application(name), ": ", prose(headline)] });
  }
  const silent = members.filter((member) => !member.reachable);
  for (const { address } of silent) {
    concerns.push({ health: "degraded", text: ["The coordinator at ", h("code", null, address), " does not answer."] });
  }
  concerns.sort(worstFirst);

  const health = concerns[0]?.health ?? "healthy";
  const alike = live.applications.filter((app) => app.health === health).length;
  let headline = `${counted(alike, "application")} ${alike === 1 ? "is" : "are"} ${health}`;
  if (alike === 0) headline = health === "healthy" ? "The cluster is ready" : "The cluster needs attention";
  const [running, tasks] = [sum(applications.map((app) => app.running)), sum(applications.map((app) => app.tasks))];
  const items = concerns
    .slice(0, SHOWN.concerns)
    .map(({ health, text }) => h("li", null, sign(health), h("p", null, text)));
  const more = concerns.length - items.length;
  return verdict(
    health,
    headline,
    tasks > 0 &&
      h("p", null, `${exact(running)} of ${counted(tasks, "task")} running, on ${counted(workers.length, "worker")}.`),
    items.length > 0 && h("ul", null, items, more > 0 && h("li.faint", null, `And ${more} more, below.`)),
  );
}

/**
 * @param {ClusterStatus} status
 * @param {ClusterLive} live
 */
function applicationsCard(status, live) {
  const rows = status.applications.flatMap((summary) =>
    live.applications.filter(({ name }) => name === summary.name).map((app) => ({ ...summary, ...app })),
  );
  const none = empty("No applications yet", "Start one with ", h("code", null, "rillway submit FILE"), ".");
  const list = table(rows.sort(worstFirst), (app) => app.name, [
    ["Application", (app) => application(app.name), "name"],
    ["Health", (app) => badge(app.health, app.health)],
    ["State", (app) => `${app.state}, version ${app.version}`],
    ["Tasks running", (app) => `${exact(app.running)} of ${exact(app.tasks)}`, "number"],
    ["In", (app) => rate(app.rates.input), "number"],
    ["Out", (app) => rate(app.rates.output), "number"],
    ["Lag", (app) => exact(app.lag), "number"],
  ]);
  return card("Applications", null, rows.length > 0 ? list : none);
}

/** @param {TaskMove[]} moves */
function movesCard(moves) {
  const list = table(moves.slice(0, SHOWN.moves), (move) => `${move.application} ${move.task}`, [
    ["Task", (move) => move.task, "name"],
    ["Application", (move) => application(move.application), "name"],
    ["From", (move) => move.from ?? h("span.faint", null, "no owner")],
    ["To", (move) => move.to],
    ["State", (move) => badge(move.state)],
    ["Restored", restoreProgress],
  ]);
  return card("Moves in progress", moves.length > SHOWN.moves && `${SHOWN.moves} of ${exact(moves.length)}`, list);
}
