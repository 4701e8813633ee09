// One application: its diagnosis, and below that one of several views.

import { capitalized, counted, exact, words } from "../format.js";
import { watch } from "../live.js";
import { address, link } from "../route.js";
import { h } from "../view.js";
import { choices, empty, loaded, prose } from "../widgets.js";
import { definitionView } from "./definition.js";
import { errorCount, errorsView } from "./errors.js";
import { eventsCard } from "./events.js";
import { outputView } from "./output.js";
import { overview } from "./overview.js";
import { storesView } from "./stores.js";
import { tasksView } from "./tasks.js";
import { rolloutCard } from "./versions.js";
import { whyPanel } from "./why.js";

/** @import { Live } from "../live.js" */
/** @import { Route } from "../route.js" */
/** @import { AppLive, AppStatus, Diagnosis, Finding } from "../types.js" */
/** @import { Content } from "../view.js" */

/**
 * What each view is given.
 * @typedef {object} Application
 * @property {string} name
 * @property {AppLive} live
 * @property {Finding[]} findings
 * @property {Route} route
 */

/** @type {{title: string, path?: string, show: (app: Application) => Content, count?: (live: AppLive) => number}[]} */
const VIEWS = [
  { title: "Overview", show: overview },
  { title: "Tasks", path: "tasks", show: tasksView, count: (live) => live.tasks.length },
  { title: "Errors", path: "errors", show: errorsView, count: errorCount },
  { title: "Output", path: "output", show: (app) => defined(app, outputView) },
  { title: "Stores", path: "stores", show: (app) => defined(app, storesView) },
  { title: "Events", path: "events", show: (app) => eventsCard(app.name) },
  { title: "Definition", path: "definition", show: (app) => defined(app, definitionView) },
];

/**
 * What changes only with an upgrade, and is large.
 * @param {string} name
 * @param {AppLive} live
 * @returns {Live<AppStatus>}
 */
function watchStatus(name, { summary }) {
  return watch(address(["applications", name]), { every: summary.state === "upgrading" ? 1000 : 5000 });
}

/**
 * @param {Application} app
 * @param {(app: Application, status: AppStatus) => Content} show
 */
function defined(app, show) {
  return loaded(watchStatus(app.name, app.live), (status) => show(app, status));
}

/**
 * @param {string} name
 * @param {Route} route
 */
export function applicationPage(name, route) {
  /** @type {Live<AppLive>} */
  const figures = watch(address(["applications", name, "live"]));
  /** @type {Live<Diagnosis>} */
  const why = watch(address(["applications", name, "why"]));
  if (figures.failure?.status === 404) {
    const reason = prose(`${capitalized(figures.failure.message)}.`);
    const back = h("a", { href: link([]) }, "See all applications");
    return h("section.card", null, empty("No such application", reason, h("br"), back));
  }
  const view = VIEWS.find(({ path }) => path === route.path[2]) ?? VIEWS[0];
  return loaded(figures, (live) => {
    const { state, version, guarantee, running, tasks } = live.summary;
    const about = [state, `version ${version}`, words(guarantee), `${exact(running)} of ${counted(tasks, "task")}`];
    const tabs = VIEWS.map(({ title, path, count }) => ({
      title: [title, Boolean(count?.(live)) && h("span.count", { class: path }, exact(count?.(live)))],
      href: link(path ? ["applications", name, path] : ["applications", name]),
      isCurrent: path === view.path,
    }));
    // While it waits for workers, a rollout does not show in the state.
    const rollout = watchStatus(name, live).data?.rollout;
    return [
      h("div.heading", { key: "heading" }, h("h1", null, name), h("p", null, about.join(" · "))),
      loaded(why, (diagnosis) => whyPanel(live, diagnosis)),
      rollout && rolloutCard(rollout),
      choices("Views", tabs, "tabs"),
      h(
        "div.view",
        { key: `${name} ${view.title}` },
        view.show({ name, live, findings: why.data?.findings ?? [], route }),
      ),
    ];
  });
}
