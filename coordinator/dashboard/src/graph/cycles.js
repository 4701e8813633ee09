/** @import { Edge } from "../types.js" */

/**
 * A topology may read a topic that it writes further down. Layers cannot hold such a loop, so the
 * edge that closes it is left out; the nodes at both its ends still name the topic.
 * @param {number} count
 * @param {Edge[]} edges
 */
export function drawnEdges(count, edges) {
  const children = Array.from({ length: count }, () => /** @type {number[]} */ ([]));
  const closesLoop = (/** @type {Edge} */ { from, to }) => {
    const reached = new Set([to]);
    for (const node of reached) for (const child of children[node]) reached.add(child);
    return reached.has(from);
  };
  const drawn = [];
  for (const edge of edges.toSorted((a, b) => Number(a.topic !== null) - Number(b.topic !== null))) {
    if (children[edge.from].includes(edge.to) || (edge.topic !== null && closesLoop(edge))) continue;
    children[edge.from].push(edge.to);
    drawn.push(edge);
  }
  return drawn;
}
