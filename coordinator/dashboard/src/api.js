// Reads the admin API. The dashboard changes nothing, so the read-only token is enough.

/** `status` is 0 when no answer came. */
export class Failure extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * The browser adds the token, if it has asked for one.
 * @param {string} address Below `/api/v1`.
 * @param {number} [timeout] Milliseconds.
 * @param {Parameters<typeof JSON.parse>[1]} [reviver]
 */
export async function get(address, timeout = 5000, reviver = undefined) {
  // Not a relative address: `fetch` refuses those on a page whose own address holds a password.
  const url = new URL(`api/v1${address}`, location.origin + location.pathname);
  let response;
  let body;
  try {
    response = await fetch(url, { cache: "no-store", signal: AbortSignal.timeout(timeout) });
    body = await response.text();
  } catch {
    throw new Failure(0, `the coordinator at ${location.host} does not answer`);
  }
  if (!response.ok) throw new Failure(response.status, messageIn(body) || `the answer was ${response.status}`);
  return JSON.parse(body, reviver);
}

/**
 * For answers with records, which may wait for a task to move, and whose numbers must stay as they
 * were written: JavaScript's own would round a 64-bit integer.
 * @param {string} address
 */
export function getRecords(address) {
  const raw = /** @type {{rawJSON?: (text: string) => unknown}} */ (JSON).rawJSON;
  /** @type {(name: string, value: unknown, context?: {source: string}) => unknown} */
  const keepExact = (_, value, context) => {
    if (typeof value !== "number") return value;
    if (raw && context) return String(value) === context.source ? value : raw(context.source);
    return Number.isInteger(value) && !Number.isSafeInteger(value) ? `about ${value}` : value;
  };
  return get(address, 20_000, keepExact);
}

/** @param {string} body */
function messageIn(body) {
  try {
    return String(JSON.parse(body).message ?? "");
  } catch {
    return body.slice(0, 300);
  }
}
