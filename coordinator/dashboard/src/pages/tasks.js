// An application's tasks, those that need attention first.

import { exact, instant, percent, rate, UNKNOWN } from "../format.js";
import { linkHere } from "../route.js";
import { h } from "../view.js";
import { badge, card, empty, paged, prose, restoreProgress, TONES, table, toneOf } from "../widgets.js";

/** @import { TaskLive } from "../types.js" */
/** @import { Application } from "./application.js" */

/** @param {TaskLive} task */
function stateOf({ state, trouble }) {
  return trouble && state === "running" ? "troubled" : state;
}

/** @param {Application} app */
export function tasksView({ live, route }) {
  const only = route.query.get("task");
  const urgency = (/** @type {TaskLive} */ task) => TONES.indexOf(toneOf(stateOf(task)));
  const tasks = live.tasks.filter((task) => !only || task.name === only).sort((a, b) => urgency(a) - urgency(b));
  const list = paged(tasks, (rows) =>
    table(rows, (task) => task.name, [
      ["Task", (task) => task.name, "name"],
      ["State", (task) => badge(stateOf(task))],
      ["Owner", (task) => [task.owner ?? UNKNOWN, task.moving_to && ` → ${task.moving_to}`], "owner"],
      ["Rate", (task) => rate(task.rate), "number"],
      ["Busy", (task) => percent(task.busy), "number"],
      ["Lag", (task) => exact(task.figures.lag), "number"],
      ["Event time", (task) => instant(task.figures.event_time), "time"],
      ["Standbys", (task) => (task.standbys.length > 0 ? task.standbys.map(standby) : UNKNOWN)],
      rows.some((task) => task.figures.restore_lag > 0) && ["Restored", (task) => restoreProgress(task.figures)],
      rows.some((task) => task.trouble) && ["Trouble", (task) => task.trouble && prose(task.trouble), "wide"],
    ]),
  );
  const all = only && h("a", { href: linkHere({ task: null }) }, "All tasks");
  return card("Tasks", all, tasks.length > 0 ? list : empty("No such task", "An upgrade may have replaced it."));
}

/** @param {TaskLive["standbys"][number]} standby */
function standby({ worker, warm, lag }) {
  const behind = lag === null ? "starting" : `${exact(lag)} behind${warm ? "" : ", warming up"}`;
  return h("div", null, `${worker} `, h("span.faint.whole", null, `(${behind})`));
}
