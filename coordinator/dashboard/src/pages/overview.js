// An application's charts and graph.

import { get } from "../api.js";
import { chart } from "../chart.js";
import { count, duration, rate } from "../format.js";
import { topologyCard } from "../graph/topology.js";
import { watch } from "../live.js";
import { address } from "../route.js";
import { h } from "../view.js";

/** @import { Live } from "../live.js" */
/** @import { HistoryPoint } from "../types.js" */
/** @import { Application } from "./application.js" */

const KEPT_MS = 15 * 60_000;

/**
 * Adding to what the page has also keeps the charts through a change of leader.
 * @param {string} address
 * @param {HistoryPoint[]} last
 */
async function extend(address, last = []) {
  /** @type {HistoryPoint[]} */
  const points = [...last, ...(await get(`${address}?after=${last.at(-1)?.at ?? 0}`))];
  return points.filter((point) => points[points.length - 1].at - point.at <= KEPT_MS);
}

/** @param {Application} app */
export function overview(app) {
  /** @type {Live<HistoryPoint[]>} */
  const history = watch(address(["applications", app.name, "history"]), { load: extend });
  const points = history.data ?? [];
  const growth = app.live.lag_growth;
  return [
    h(
      "div.charts",
      null,
      chart(
        "Throughput",
        points,
        [
          { name: "in", value: (point) => point.input },
          { name: "out", value: (point) => point.output },
        ],
        rate,
      ),
      chart(
        "Lag",
        points,
        [{ name: growth ? `growing by ${rate(growth)}` : "behind", value: (point) => point.lag }],
        count,
      ),
      chart("Commit latency", points, [{ name: "mean", value: (point) => point.commit_ms }], duration),
    ),
    topologyCard(app),
  ];
}
