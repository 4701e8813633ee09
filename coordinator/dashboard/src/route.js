// A page's whole state is in the address's fragment, so every view can be linked to.

/**
 * @typedef {object} Route
 * @property {string[]} path
 * @property {URLSearchParams} query
 */

/** @typedef {Record<string, string | number | null | undefined>} Query */

/** @returns {Route} */
export function currentRoute() {
  const [path, ...query] = location.hash.slice(1).split("?");
  return { path: path.split("/").filter(Boolean).map(decode), query: new URLSearchParams(query.join("?")) };
}

/** @param {string} segment */
function decode(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

/**
 * Parameters without a value are left out.
 * @param {string[]} path
 * @param {Query} [query]
 */
export function address(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== undefined && value !== "");
  const search = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return `/${path.map(encodeURIComponent).join("/")}${search && `?${search}`}`;
}

/**
 * @param {string[]} path
 * @param {Query} [query]
 */
export function link(path, query) {
  return `#${address(path, query)}`;
}

/**
 * This page with some parameters changed.
 * @param {Query} changes
 */
export function linkHere(changes) {
  const { path, query } = currentRoute();
  return link(path, { ...Object.fromEntries(query), ...changes });
}
