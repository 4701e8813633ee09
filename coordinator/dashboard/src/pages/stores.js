// Looks into an application's stores.

import { getRecords } from "../api.js";
import { clock, counted, exact, words } from "../format.js";
import { forget, watch } from "../live.js";
import { recordColumns } from "../records.js";
import { address, link, linkHere } from "../route.js";
import { h } from "../view.js";
import { card, choices, empty, loaded, table } from "../widgets.js";

/** @import { Live } from "../live.js" */
/** @import { AppStatus, Rows } from "../types.js" */
/** @import { Application } from "./application.js" */

const PAGE_ROWS = 50;
const TIME = "2026-01-31T12:00:00Z";

/** The API's parameters, which are also the page's. Some suit only certain kinds of store. */
const FIELDS = [
  { name: "key", label: "Key" },
  { name: "prefix", label: "Or a prefix" },
  { name: "from", label: "Or from key" },
  { name: "to", label: "To key" },
  { name: "since", label: "Since", kinds: ["window", "session", "records"] },
  { name: "until", label: "Until", kinds: ["window", "session", "records"] },
  { name: "as_of", label: "As of", kinds: ["versioned"] },
];

/**
 * @param {Application} app
 * @param {AppStatus} status
 */
export function storesView({ name, route: { path, query } }, { layout }) {
  const stores = layout.stores.filter((store) => store.kind !== "buffer");
  if (stores.length === 0)
    return card("Stores", null, empty("No stores", "This application keeps no rows to look up."));
  const store = stores.find((store) => store.name === (query.get("store") ?? stores[0].name));
  const options = stores.map((each) => ({
    title: each.name,
    href: link(path, { store: each.name }),
    isCurrent: each === store,
  }));
  if (!store)
    return card("Stores", null, choices("Store", options), empty("That store has no rows to look up", "Pick another."));

  const fields = FIELDS.filter(({ kinds }) => kinds?.includes(store.kind) ?? true);
  const asked = Object.fromEntries(
    [...fields.map(({ name }) => name), "standby", "after"].map((name) => [name, query.get(name)]),
  );
  const request = address(["applications", name, "stores", store.name], { ...asked, limit: PAGE_ROWS });
  // One key is cheap enough to follow. A scan is made once.
  /** @type {Live<Rows>} */
  const answer = watch(request, { every: asked.key ? 1000 : Infinity, load: getRecords });
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    const typed = [...new FormData(/** @type {HTMLFormElement} */ (event.target))];
    location.hash = link(path, {
      store: store.name,
      ...Object.fromEntries(typed.map(([name, text]) => [name, String(text)])),
    });
    forget(request);
  };
  const inputs = fields.map(({ name, label, kinds }) =>
    h(
      "label",
      { key: name },
      label,
      h("input", {
        name,
        value: asked[name] ?? "",
        placeholder: kinds && TIME,
        autocomplete: "off",
        spellcheck: "false",
      }),
    ),
  );
  const standby = h("input", { type: "checkbox", name: "standby", value: "true", checked: asked.standby === "true" });
  return card(
    "Stores",
    store.sub_topology === null ? "Global table" : `${words(store.kind).replace("key value", "key-value")} store`,
    choices("Store", options),
    h(
      "form.lookup",
      { key: store.name, onsubmit },
      inputs,
      h("label.check", null, standby, "From a standby"),
      h("button.primary", { type: "submit" }, "Look up"),
    ),
    loaded(answer, (rows) =>
      results(rows, asked, () => whyEmpty(["applications", name, "stores", store.name], asked), answer.at),
    ),
  );
}

/**
 * A query with times cannot tell a missing key from an empty range, so it is asked again without them.
 * @param {string[]} path
 * @param {Record<string, string | null>} asked
 */
function whyEmpty(path, { since, until, as_of, ...rest }) {
  const nothing = empty(rest.key ? "No such key" : "No rows", "A query sees only what has been committed.");
  if (!since && !until && !as_of) return nothing;
  /** @type {Live<Rows>} */
  const anyTime = watch(address(path, { ...rest, after: null, limit: 1 }), { every: 5000, load: getRecords });
  return loaded(anyTime, ({ rows, next }) => {
    if (rows.length > 0)
      return empty(as_of ? "Nothing as of that time" : "Nothing in this time range", "There are rows at other times.");
    // A key that is deleted now may have had rows before.
    return as_of || next ? empty("Nothing at that time", "A query sees only what has been committed.") : nothing;
  });
}

/**
 * @param {Rows} answer
 * @param {Record<string, string | null>} asked
 * @param {() => import("../view.js").Content} explain Says why there are no rows.
 * @param {number} [at]
 */
function results({ rows, next, served }, asked, explain, at) {
  const records = rows.map((record) => ({ record }));
  const none = () => (next ? empty("Nothing on this page", "More may follow on the next.") : explain());
  const standbys = served.filter((part) => part.standby).length;
  const summary = `${counted(rows.length, "row")} at ${clock(at)}${standbys > 0 ? `, from ${counted(standbys, "standby")}` : ""}`;
  const positions = served.map(({ partition, worker, position, standby }) => {
    const lag = standby && `, a standby ${exact(standby.lag)} behind`;
    return h("li", null, `Partition ${partition} at offset ${position.join(", ")}, from ${worker}`, lag);
  });
  return [
    rows.length > 0
      ? table(records, ({ record }) => JSON.stringify([record.key, record.window]), recordColumns(records))
      : none(),
    h(
      "footer",
      null,
      h("details", { open: served.length === 1 }, h("summary", null, summary), h("ul", null, positions)),
      asked.after && h("a.button", { key: "first", href: linkHere({ after: null }) }, "First page"),
      next && h("a.button", { key: "next", href: linkHere({ after: next }) }, "Next"),
    ),
  ];
}
