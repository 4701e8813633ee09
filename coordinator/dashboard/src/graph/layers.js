// Arranges a directed acyclic graph in layers: each edge runs forward, few edges cross, and chains
// are straight. It knows one axis only, the one across the flow.

/**
 * A place in a layer: a node's, or that of an edge which passes through.
 * @typedef {object} Slot
 * @property {number} layer
 * @property {number | null} node
 * @property {number} size
 * @property {number} centre
 * @property {Slot[]} before
 * @property {Slot[]} after
 */

/**
 * @typedef {object} Layered
 * @property {Slot[][]} layers
 * @property {Slot[]} nodes
 * @property {Slot[][]} edges For each edge, the slots from its start to its end.
 */

const SWEEPS = 4;

/**
 * @param {number} count Nodes are numbered from 0.
 * @param {{from: number, to: number}[]} edges
 * @param {number} size A node's extent across the flow.
 * @param {number} gap
 * @returns {Layered}
 */
export function arrange(count, edges, size, gap) {
  /** @type {(layer: number, node: number | null) => Slot} */
  const slot = (layer, node) => ({ layer, node, size: node === null ? 0 : size, centre: 0, before: [], after: [] });
  const nodes = depths(count, edges).map(slot);
  const chains = edges.map(({ from, to }) => {
    const chain = [nodes[from]];
    for (let layer = nodes[from].layer + 1; layer <= nodes[to].layer; layer++) {
      const [last, next] = [chain[chain.length - 1], layer === nodes[to].layer ? nodes[to] : slot(layer, null)];
      last.after.push(next);
      next.before.push(last);
      chain.push(next);
    }
    return chain;
  });
  const layers = inDepthFirstOrder(nodes);
  for (const layer of layers) settle(layer, new Map(layer.map((slot) => [slot, 0])), gap);
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    for (const layer of layers.toReversed()) follow(layer, "after", gap);
    for (const layer of layers) follow(layer, "before", gap);
  }
  return { layers, nodes, edges: chains };
}

/**
 * @param {number} count
 * @param {{from: number, to: number}[]} edges
 */
function depths(count, edges) {
  const depth = Array.from({ length: count }, () => 0);
  for (let isChanged = true; isChanged; ) {
    isChanged = false;
    for (const { from, to } of edges) {
      if (depth[to] > depth[from]) continue;
      depth[to] = depth[from] + 1;
      isChanged = true;
    }
  }
  // A source stands right before the first node that needs it.
  return depth.map((own, node) => {
    const needs = own === 0 ? edges.filter((edge) => edge.from === node).map((edge) => depth[edge.to]) : [];
    return needs.length > 0 ? Math.min(...needs) - 1 : own;
  });
}

/**
 * This order keeps what is connected together.
 * @param {Slot[]} nodes
 */
function inDepthFirstOrder(nodes) {
  /** @type {Slot[][]} */
  const layers = [];
  const seen = new Set();
  const open = nodes.toReversed();
  for (let slot = open.pop(); slot; slot = open.pop()) {
    if (seen.has(slot)) continue;
    seen.add(slot);
    layers[slot.layer] ??= [];
    layers[slot.layer].push(slot);
    open.push(...slot.before, ...slot.after.toReversed());
  }
  return layers;
}

/**
 * Moves a layer's slots towards their neighbours on one side.
 * @param {Slot[]} layer
 * @param {"before" | "after"} side
 * @param {number} gap
 */
function follow(layer, side, gap) {
  const middle = (/** @type {Slot} */ slot) => {
    const centres = slot[side].map((other) => other.centre).sort((a, b) => a - b);
    const half = (centres.length - 1) / 2;
    return centres.length > 0 ? (centres[Math.floor(half)] + centres[Math.ceil(half)]) / 2 : slot.centre;
  };
  const wishes = new Map(layer.map((slot) => [slot, middle(slot)]));
  layer.sort((a, b) => (wishes.get(a) ?? 0) - (wishes.get(b) ?? 0));
  settle(layer, wishes, gap);
}

/**
 * Puts each slot as near to its wish as the order allows. Slots that would overlap move as one
 * block, to the mean of their wishes. A slot that is connected on one side only gives way.
 * @param {Slot[]} layer
 * @param {Map<Slot, number>} wishes
 * @param {number} gap
 */
function settle(layer, wishes, gap) {
  /** @type {{shift: number, weight: number, slots: Slot[]}[]} */
  const blocks = [];
  let packed = 0;
  for (const slot of layer) {
    slot.centre = packed + slot.size / 2;
    packed += slot.size + gap;
    const weight = slot.before.length > 0 && slot.after.length > 0 ? 1 : 0.001;
    const block = { shift: (wishes.get(slot) ?? 0) - slot.centre, weight, slots: [slot] };
    for (let last = blocks.at(-1); last && last.shift > block.shift; last = blocks.at(-1)) {
      block.shift = (last.shift * last.weight + block.shift * block.weight) / (last.weight + block.weight);
      block.weight += last.weight;
      block.slots.push(...last.slots);
      blocks.pop();
    }
    blocks.push(block);
  }
  for (const { shift, slots } of blocks) for (const slot of slots) slot.centre += shift;
}
