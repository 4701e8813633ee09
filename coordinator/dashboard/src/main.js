// The frame around every page.

import { capitalized, clock } from "./format.js";
import { forgetAllBut, redraw, start, watch } from "./live.js";
import { applicationPage } from "./pages/application.js";
import { clusterPage } from "./pages/cluster.js";
import { eventsCard } from "./pages/events.js";
import { currentRoute, link } from "./route.js";
import { restoreTheme, themeButton } from "./theme.js";
import { h, patch } from "./view.js";
import { choices, empty, loaded, prose, sign } from "./widgets.js";

/** @import { Live } from "./live.js" */
/** @import { Route } from "./route.js" */
/** @import { ClusterStatus } from "./types.js" */
/** @import { Content } from "./view.js" */

const root = /** @type {HTMLElement} */ (document.getElementById("root"));

/** The id of the cluster that the page shows. @type {string | undefined} */
let shownCluster;

function draw() {
  const route = currentRoute();
  /** @type {Live<ClusterStatus>} */
  const status = watch("/status");
  if (status.data && status.data.cluster !== shownCluster) {
    // Events and charts are added to, and another cluster's would never replace them.
    if (shownCluster) forgetAllBut("/status");
    shownCluster = status.data.cluster;
  }
  const [title, content] = page(route, status);
  const section = (/** @type {string} */ title, /** @type {string[]} */ path) => ({
    title,
    href: link(path),
    isCurrent: route.path[0] === path[0],
  });
  const connection = status.failure ? ["failing", "Disconnected"] : status.data ? ["healthy", "Live"] : ["neutral", ""];
  document.title = `${status.failure ? "Disconnected · " : ""}${title} · Rillway`;
  patch(root, [
    h("button.skip", { type: "button", onclick: () => root.querySelector("main")?.focus() }, "Skip to the content"),
    h(
      "header.bar",
      null,
      h("a.brand", { href: link([]) }, h("img", { src: "assets/icon.svg", alt: "" }), h("span", null, "Rillway")),
      choices("Sections", [section("Cluster", []), section("Events", ["events"])], "sections"),
      h("span.connection", { class: connection[0] }, connection[1]),
      themeButton(),
    ),
    disconnected(status),
    h("main", { tabindex: -1, class: status.failure && "stale" }, (status.data || !status.failure) && content),
  ]);
}

/**
 * @param {Route} route
 * @param {Live<ClusterStatus>} status
 * @returns {[string, Content]}
 */
function page(route, status) {
  const [section, name] = route.path;
  if (!section) return ["Cluster", loaded(status, clusterPage)];
  if (section === "events") return ["Events", [h("div.heading", null, h("h1", null, "Events")), eventsCard()]];
  if (section === "applications" && name) return [name, applicationPage(name, route)];
  return ["Not found", empty("There is no such page", h("a", { href: link([]) }, "Go to the cluster"))];
}

/** @param {Live<ClusterStatus>} status */
function disconnected({ failure, data, at }) {
  if (!failure) return null;
  const others = data?.members.map((member) => member.address).filter((address) => address !== location.host) ?? [];
  const links = others.map((address) => [" ", h("a", { href: `//${address}/${location.hash}` }, address)]);
  const advice = [
    data && `What you see is from ${clock(at)}. `,
    "Workers go on without a coordinator. This page keeps trying.",
    links.length > 0 && [" Other coordinators:", links],
  ];
  return h(
    "div.disconnected",
    { role: "alert" },
    sign("failing"),
    h("strong", null, prose(capitalized(failure.message))),
    h("span", null, failure.status === 401 || failure.status === 403 ? "Reload the page to sign in." : advice),
  );
}

restoreTheme();
addEventListener("resize", redraw);
addEventListener("hashchange", ({ oldURL, newURL }) => {
  if (oldURL.split("?")[0] !== newURL.split("?")[0]) scrollTo(0, 0);
  redraw();
});
start(draw);
