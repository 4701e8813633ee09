// The topology as a graph, with live figures on its nodes.

import { count, counted, percent, rate } from "../format.js";
import { redraw } from "../live.js";
import { linkHere } from "../route.js";
import { h } from "../view.js";
import { card, sign } from "../widgets.js";
import { drawnEdges } from "./cycles.js";
import { draw, NODE } from "./drawing.js";
import { droppedBy, inspector } from "./inspector.js";
import { linkedNode, nodeQuery } from "./links.js";

/** @import { Application } from "../pages/application.js" */
/** @import { Edge, Finding, NodeLive } from "../types.js" */
/** @import { Drawing } from "./drawing.js" */

/** A graph that would have to shrink further than this scrolls instead. */
const LEGIBLE = 0.7;
const ZOOM = { step: 1.25, least: 0.1, most: 2 };

/** The layout is worked out again only when the graph's shape or its room changes. */
let last = { shape: "", drawing: /** @type {Drawing | null} */ (null), zoom: /** @type {number | null} */ (null) };
/** The node that was last scrolled to. @type {NodeLive["id"] | undefined} */
let revealed;
/** Graphs that the reader may have scrolled. */
const shown = new WeakSet();

function room() {
  const main = document.querySelector("main");
  if (!main) return innerWidth;
  return main.clientWidth - 2 * Number.parseFloat(getComputedStyle(main).paddingLeft) - 2;
}

/** @param {Application} app */
export function topologyCard(app) {
  const { nodes } = app.live;
  const [edges, width] = [drawnEdges(nodes.length, app.live.edges), room()];
  const shape = JSON.stringify([nodes.length, edges, width]);
  const drawing = (shape === last.shape && last.drawing) || draw(nodes.length, edges, width);
  last = { shape, drawing, zoom: shape === last.shape ? last.zoom : null };
  const fitting = Math.min(1, width / drawing.width);
  const scale = last.zoom ?? Math.max(LEGIBLE, fitting);

  const chosen = linkedNode(nodes, app.route.query);
  queueMicrotask(startAtSource);
  if (chosen?.id !== revealed) queueMicrotask(reveal);
  revealed = chosen?.id;
  const size = (/** @type {number} */ scale) => ({
    width: `${Math.floor(drawing.width * scale)}px`,
    height: `${Math.floor(drawing.height * scale)}px`,
  });
  const sheet = h(
    "div.sheet",
    { style: { ...size(1), scale, "--node-width": `${NODE.width}px`, "--node-height": `${NODE.height}px` } },
    h(
      "svg.edges",
      { "aria-hidden": "true" },
      h(
        "marker",
        {
          id: "arrow",
          viewBox: "0 0 8 8",
          refX: 1,
          refY: 4,
          orient: "auto",
          markerUnits: "userSpaceOnUse",
          markerWidth: 7,
          markerHeight: 7,
        },
        h("path", { d: "M0,0L8,4L0,8Z" }),
      ),
      edges.map((edge, index) => line(edge, drawing.edges[index], nodes, chosen)),
    ),
    nodes.map((node) => {
      const finding = app.findings.find((finding) => finding.node === node.id);
      return box(app.name, node, drawing.nodes[node.id], finding, node === chosen);
    }),
  );
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    if (event.key === "Escape") location.replace(linkHere(nodeQuery(null)));
  };
  return card(
    "Topology",
    [
      h(
        "span.key",
        null,
        counted(nodes.length, "node"),
        edges.some((edge) => edge.topic) && " · dashed lines go through a topic",
        Math.floor(drawing.width * scale) > width && " · scroll sideways for more",
      ),
      zoomButtons(scale, fitting),
    ],
    !chosen &&
      app.route.query.has("node") &&
      h("p.failure", { key: "gone" }, "The linked node is not in this version."),
    h("div.graph", { onkeydown }, h("div.extent", { style: size(scale) }, sheet)),
    chosen && inspector(app, chosen),
  );
}

/** A graph that fans out downwards has its source in the middle, and so perhaps out of sight. */
function startAtSource() {
  const graph = document.querySelector(".graph");
  if (!graph || shown.has(graph)) return;
  shown.add(graph);
  const source = graph.querySelector(".node")?.getBoundingClientRect();
  if (source) graph.scrollLeft = source.x + source.width / 2 - graph.getBoundingClientRect().x - graph.clientWidth / 2;
}

function reveal() {
  document.querySelector(".node[aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

/**
 * @param {number} scale
 * @param {number} fitting
 */
function zoomButtons(scale, fitting) {
  /** @type {(text: string, label: string, zoom: number) => ReturnType<typeof h>} */
  const button = (text, label, zoom) => {
    const onclick = () => {
      last.zoom = Math.max(ZOOM.least, Math.min(ZOOM.most, zoom));
      redraw();
    };
    return h("button", { type: "button", "aria-label": label, onclick }, text);
  };
  return h(
    "div.zoom",
    null,
    button("−", "Zoom out", scale / ZOOM.step),
    button("Fit", "Fit the width", fitting),
    button("+", "Zoom in", scale * ZOOM.step),
  );
}

/**
 * @param {Edge} edge
 * @param {string} d
 * @param {NodeLive[]} nodes
 * @param {NodeLive} [chosen]
 */
function line({ from, to, topic }, d, nodes, chosen) {
  const isFlowing = nodes[to].rate_in > 0 && (topic !== null || nodes[from].rate_out > 0);
  const kinds = [topic && "through", isFlowing && "flowing", (from === chosen?.id || to === chosen?.id) && "chosen"];
  return h("path.edge", { d, class: kinds.filter(Boolean).join(" "), "marker-end": "url(#arrow)" });
}

/**
 * @param {string} application
 * @param {NodeLive} node
 * @param {{x: number, y: number}} place
 * @param {Finding | undefined} finding The worst that names it.
 * @param {boolean} isChosen
 */
function box(application, node, { x, y }, finding, isChosen) {
  const dropped = droppedBy(node);
  const drops = node.rate_dropped > 0 ? rate(node.rate_dropped) : dropped > 0 && count(dropped);
  const isTopic = node.reads.length > 0 || node.writes !== null;
  // Internal topics all start alike, and would be cut before they differ.
  const brief = (/** @type {string} */ topic) =>
    topic.startsWith(`${application}.`) ? `…${topic.slice(application.length + 1)}` : topic;
  const topics = node.writes === null ? node.reads : [node.writes];
  const subject = topics.map(brief).join(", ") || node.stores.join(", ") || node.detail || node.name;
  return h(
    "a.node",
    {
      href: linkHere(nodeQuery(isChosen ? null : node)),
      class: [isTopic ? node.role : node.stores.length > 0 && "stateful", finding?.health].filter(Boolean).join(" "),
      style: { left: `${x}px`, top: `${y}px`, "--busy": Math.min(1, node.busy) },
      title: `${node.name}\n${node.detail}`,
      "aria-current": isChosen && "true",
    },
    h(
      "span.operator",
      null,
      h("b", null, node.operator),
      finding && sign(finding.health),
      h("span.rate", null, rate(node.rate_in)),
    ),
    h("span.subject", null, subject),
    h(
      "span.costs",
      null,
      h("span", null, `${percent(node.busy)} busy`),
      drops && h("span.drops", null, `${drops} dropped`),
    ),
  );
}
