// Turns layers into coordinates that suit the room. The flow runs from left to right, and wraps
// like text where few edges have to follow. On a narrow screen it runs from top to bottom.

import { arrange } from "./layers.js";

/** @import { Layered, Slot } from "./layers.js" */

/**
 * @typedef {object} Drawing
 * @property {number} width
 * @property {number} height
 * @property {{x: number, y: number}[]} nodes Their top left corners.
 * @property {string[]} edges SVG paths.
 */

export const NODE = { width: 184, height: 74 };

const MARGIN = 24;
const GAP = { along: 36, across: 16, rows: 44, returns: 7 };
const PITCH = NODE.width + GAP.along;
const MOST_WRAPPED_EDGES = 6;
/** Shrinking down to this looks better than wrapping. */
const SLIGHTLY_SMALLER = 0.85;

/**
 * @param {number} count
 * @param {{from: number, to: number}[]} edges
 * @param {number} room The width that is to be had.
 * @returns {Drawing}
 */
export function draw(count, edges, room) {
  if (room < 3 * PITCH) return downwards(arrange(count, edges, NODE.width, GAP.across));
  const layered = arrange(count, edges, NODE.height, GAP.across);
  return inRows(layered, rowStarts(layered.layers, Math.floor((room / SLIGHTLY_SMALLER - MARGIN) / PITCH)));
}

/** @param {Slot[]} layer */
function leaving(layer) {
  return layer.flatMap((slot) => slot.after).length;
}

/**
 * The first layer of each row.
 * @param {Slot[][]} layers
 * @param {number} fitting
 */
function rowStarts(layers, fitting) {
  const starts = [0];
  for (let start = 0; layers.length - start > fitting; starts.push(start)) {
    const left = layers.length - start;
    const even = start + Math.ceil(left / Math.ceil(left / fitting));
    const cuts = Array.from({ length: start + fitting - even + 1 }, (_, index) => even + index);
    start = cuts.reduce((best, cut) => (leaving(layers[cut - 1]) < leaving(layers[best - 1]) ? cut : best));
    if (leaving(layers[start - 1]) > MOST_WRAPPED_EDGES) return [0];
  }
  return starts;
}

/** @param {Slot[]} slots */
function extent(slots) {
  const low = slots.reduce((low, slot) => Math.min(low, slot.centre - slot.size / 2), Infinity);
  return { low, size: slots.reduce((high, slot) => Math.max(high, slot.centre + slot.size / 2), low) - low };
}

/**
 * @param {Layered} layered
 * @param {number[]} starts
 * @returns {Drawing}
 */
function inRows({ layers, nodes, edges }, starts) {
  const returning = starts.map((start) => (start > 0 ? leaving(layers[start - 1]) : 0));
  const side = MARGIN + Math.max(...returning) * GAP.returns;
  let bottom = MARGIN - GAP.rows;
  const rows = starts.map((start, index) => {
    const own = layers.slice(start, starts[index + 1]);
    const { low, size } = extent(own.flat());
    const top = bottom + GAP.rows + returning[index] * GAP.returns;
    bottom = top + size;
    return { start, top, shift: top - low, right: side + own.length * PITCH - GAP.along };
  });
  const rowOf = (/** @type {Slot} */ slot) => rows.findLast((row) => row.start <= slot.layer) ?? rows[0];
  const x = (/** @type {Slot} */ slot) => side + (slot.layer - rowOf(slot).start) * PITCH;
  const y = (/** @type {Slot} */ slot) => Math.round(slot.centre + rowOf(slot).shift);

  /** @type {(from: Slot, to: Slot) => string} */
  const hop = (from, to) => {
    const [start, row] = [x(from) + NODE.width, rowOf(to)];
    if (rowOf(from) === row) return `C${start + GAP.along / 2},${y(from)} ${start + 8},${y(to)} ${x(to) - 6},${y(to)}`;
    // The lowest edge turns first on the right, and last on the left, so that none crosses another.
    const hops = layers[from.layer].flatMap((slot) => slot.after.map((next) => [slot, next]));
    const turn = hops.findIndex((pair) => pair[0] === from && pair[1] === to);
    const right = start + 14 + (hops.length - 1 - turn) * GAP.returns;
    const left = x(to) - 20 - (hops.length - 1 - turn) * GAP.returns;
    const between = row.top - GAP.rows / 2 - (turn + 0.5) * GAP.returns;
    return [
      `H${right - 8}q8,0 8,8V${between - 8}q0,8 -8,8`,
      `H${left + 8}q-8,0 -8,8V${y(to) - 8}q0,8 8,8H${x(to) - 6}`,
    ].join("");
  };
  const path = (/** @type {Slot[]} */ chain) =>
    chain.map((slot, index) => {
      if (index === 0) return `M${x(slot) + NODE.width},${y(slot)}`;
      return hop(chain[index - 1], slot) + (slot.node === null ? `H${x(slot) + NODE.width}` : "");
    });
  return {
    width: Math.max(...rows.map((row) => row.right)) + side,
    height: bottom + MARGIN,
    nodes: nodes.map((slot) => ({ x: x(slot), y: y(slot) - NODE.height / 2 })),
    edges: edges.map((chain) => path(chain).join("")),
  };
}

/**
 * @param {Layered} layered
 * @returns {Drawing}
 */
function downwards({ layers, nodes, edges }) {
  const { low, size } = extent(layers.flat());
  const x = (/** @type {Slot} */ slot) => Math.round(MARGIN + slot.centre - low);
  const y = (/** @type {Slot} */ slot) => MARGIN + slot.layer * (NODE.height + GAP.along);
  const path = (/** @type {Slot[]} */ chain) =>
    chain.map((slot, index) => {
      if (index === 0) return `M${x(slot)},${y(slot) + NODE.height}`;
      const top = y(slot);
      const curve = `C${x(chain[index - 1])},${top - GAP.along / 2} ${x(slot)},${top - GAP.along + 8} ${x(slot)},${top - 6}`;
      return curve + (slot.node === null ? `V${top + NODE.height}` : "");
    });
  return {
    width: size + 2 * MARGIN,
    height: layers.length * (NODE.height + GAP.along) - GAP.along + 2 * MARGIN,
    nodes: nodes.map((slot) => ({ x: x(slot) - NODE.width / 2, y: y(slot) })),
    edges: edges.map((chain) => path(chain).join("")),
  };
}
