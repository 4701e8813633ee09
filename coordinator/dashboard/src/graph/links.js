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
 * A pipeline's like steps are numbered, as `late/filter-2`, so one that is added before may take a node's name. So
 * the one is meant whose detail is most like the link's, and only between equals does the name decide.
 * @param {NodeLive[]} nodes
 * @param {URLSearchParams} query
 */
export function linkedNode(nodes, query) {
  const name = query.get("node") ?? "";
  const unnumbered = (/** @type {string} */ name) => name.replace(/-\d+$/, "");
  const linked = query.get("is");
  const likeness = (/** @type {NodeLive} */ node) =>
    (linked === null ? 0 : 2 * shared(node.detail.slice(0, DETAIL), linked)) + Number(node.name === name);
  const alike = nodes.filter((node) => unnumbered(node.name) === unnumbered(name));
  return alike.sort((a, b) => likeness(b) - likeness(a)).at(0);
}

/**
 * How many characters two texts have in common, at their starts and at their ends. Equal texts count both.
 * @param {string} a
 * @param {string} b
 */
function shared(a, b) {
  const most = Math.min(a.length, b.length);
  let [start, end] = [0, 0];
  while (start < most && a[start] === b[start]) start++;
  while (end < most && a.at(-1 - end) === b.at(-1 - end)) end++;
  return start + end;
}
