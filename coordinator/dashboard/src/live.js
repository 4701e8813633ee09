// Keeps fresh what the page shows. While it is drawn, a page calls `watch` for each answer that it
// needs. Those are polled for as long as the page goes on asking, and the tab is visible.

import { Failure, get } from "./api.js";

/**
 * @template T
 * @typedef {object} Live
 * @property {T} [data] The last good answer. It outlasts a failure that may pass.
 * @property {Failure} [failure] Why the last request failed.
 * @property {number} [at] When `data` came.
 */

/**
 * @template T
 * @typedef {object} Polling
 * @property {number} [every] Milliseconds between an answer and the next request.
 * @property {(address: string, last?: T) => Promise<T>} [load]
 */

/** @typedef {Live<unknown> & Required<Polling<unknown>> & {due: number}} Watched */

const RETRY_MS = 2000;
const TICK_MS = 250;

/** @type {Map<string, Watched>} */
const watched = new Map();
/** @type {Set<string>} */
const wanted = new Set();
let drawPage = () => {};
let isScheduled = false;

/**
 * @template T
 * @param {string} address
 * @param {Polling<T>} [polling]
 * @returns {Live<T>}
 */
export function watch(address, { every = 1000, load = (address) => get(address) } = {}) {
  wanted.add(address);
  const entry = watched.get(address) ?? /** @type {Watched} */ ({ every, load, due: 0 });
  // A shorter pause applies at once, unless a request is under way.
  if (every < entry.every && entry.due !== Infinity) entry.due = 0;
  entry.every = every;
  watched.set(address, entry);
  return /** @type {Live<T>} */ (entry);
}

/** @param {() => void} draw */
export function start(draw) {
  drawPage = draw;
  setInterval(poll, TICK_MS);
  redraw();
}

export function redraw() {
  if (isScheduled) return;
  isScheduled = true;
  requestAnimationFrame(() => {
    isScheduled = false;
    wanted.clear();
    drawPage();
    for (const address of watched.keys()) if (!wanted.has(address)) watched.delete(address);
    poll();
  });
}

/** @param {string} address Its answer is dropped, and asked for anew. */
export function forget(address) {
  watched.delete(address);
  redraw();
}

/** @param {string} kept The one address whose answer stays. */
export function forgetAllBut(kept) {
  for (const address of watched.keys()) if (address !== kept) watched.delete(address);
}

function poll() {
  if (document.hidden) return;
  for (const [address, entry] of watched) if (entry.due <= performance.now()) refresh(address, entry);
}

/**
 * @param {string} address
 * @param {Watched} entry
 */
async function refresh(address, entry) {
  entry.due = Infinity;
  let pause = entry.every;
  try {
    entry.data = await entry.load(address, entry.data);
    entry.at = Date.now();
    entry.failure = undefined;
  } catch (error) {
    entry.failure = error instanceof Failure ? error : new Failure(0, "the answer is not a coordinator's");
    if (entry.failure.status >= 400 && entry.failure.status < 500) entry.data = undefined;
    else pause = RETRY_MS;
  }
  entry.due = performance.now() + pause;
  redraw();
}
