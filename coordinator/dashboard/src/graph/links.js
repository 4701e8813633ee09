// Links to a node that hold through an edit of the topology, which its index does not.

/** @import { NodeLive } from "../types.js" */

/** As much of a node's detail as a link carries. */
const DETAIL = 120;

/**
 * The parameters of a link to a node, or of one to none.
 * @param {NodeLive | null} node
 */
export function nodeQuery(node) {
  return { node: node?.name, is: node?.detail.slice(0, DETAIL) };
}

/**
 * A pipeline's like steps are numbered, as `late/filter-2`, so one that is added before may take a node's name. What
 * the node does tells them apart. If that has changed too, the name must do.
 * @param {NodeLive[]} nodes
 * @param {URLSearchParams} query
 */
export function linkedNode(nodes, query) {
  const name = query.get("node") ?? "";
  const unnumbered = (/** @type {string} */ name) => name.replace(/-\d+$/, "");
  const alike = nodes.filter(
    (node) => unnumbered(node.name) === unnumbered(name) && nodeQuery(node).is === (query.get("is") ?? ""),
  );
  const isNamed = (/** @type {NodeLive} */ node) => node.name === name;
  return alike.find(isNamed) ?? alike[0] ?? nodes.find(isNamed);
}
