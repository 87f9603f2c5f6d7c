// What is wrong, the last five minutes in charts, and the broker's parts.

import { get, poll } from "../api.js";
import { Chart } from "../chart.js";
import { h, patch } from "../dom.js";
import { count, duration, plural, short, size, total, visible } from "../format.js";
import { problems } from "../problems.js";
import { facts, link, name, nodeColumn, note, ownRealm, quiet, table, tiles, when, words } from "../widgets.js";

/** @import { Series } from "../chart.js" */
/** @import { Monitor } from "../monitor.js" */

/** With more shards than the chart has colours, it shows the slowest and the mean. */
const MOST_SHARDS = 6;

/** @param {Monitor} monitor @returns {Series[]} */
function delays(monitor) {
  const all = (/** @type {Status} */ status) => status.shards.map((it) => it.scheduling_delay_ms);
  const { length } = monitor.status.shards;
  if (length <= MOST_SHARDS) {
    return Array.from({ length }, (_, n) => ({ name: `shard ${n}`, points: monitor.levels((it) => all(it)[n]) }));
  }
  return [
    { name: "slowest", points: monitor.levels((it) => Math.max(...all(it))) },
    { name: "mean", points: monitor.levels((it) => all(it).reduce((a, b) => a + b) / length) },
  ];
}

/** @param {Monitor} monitor @returns {Series[]} */
function drops(monitor) {
  const seen = Object.keys(monitor.status.dropped).filter((reason) => monitor.status.dropped[reason] > 0);
  const series = seen.map((reason) => ({ name: reason, points: monitor.rates((it) => it.dropped[reason]) }));
  return series.length > 0 ? series : [{ name: "for any reason", points: monitor.rates(() => 0) }];
}

/** In powers of ten, so that the lines of a chart have round names. @param {number} bytes */
function decimalSize(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  return `${short(bytes / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/** @type {[title: string, format: (value: number) => string, least: number, (monitor: Monitor) => Series[]][]} */
const CHARTS = [
  [
    "Messages a second",
    short,
    3,
    (monitor) => [
      { name: "received", points: monitor.rates((it) => it.received.messages) },
      { name: "sent", points: monitor.rates((it) => it.sent.messages) },
      { name: "with no subscriber", points: monitor.rates((it) => it.no_subscriber) },
    ],
  ],
  [
    "Clients",
    short,
    3,
    (monitor) => [
      { name: "connected", points: monitor.levels((it) => it.clients.connected) },
      { name: "offline", points: monitor.levels((it) => it.clients.offline) },
    ],
  ],
  [
    "Queues",
    decimalSize,
    900,
    (monitor) => [
      { name: "in memory", points: monitor.levels((it) => it.queued_bytes) },
      ...(monitor.status.store
        ? [{ name: "on disk", points: monitor.levels((it) => it.store?.queued.bytes ?? 0) }]
        : []),
    ],
  ],
  ["Drops a second", short, 3, drops],
  [
    "Refusals a second",
    short,
    3,
    (monitor) => [
      { name: "connections", points: monitor.rates((it) => total(it.refused_connections)) },
      { name: "messages", points: monitor.rates((it) => total(it.refused_publishes)) },
      { name: "subscriptions", points: monitor.rates((it) => total(it.refused_subscriptions)) },
    ],
  ],
  ["Delay of the shards", (delay) => `${short(delay)} ms`, 3, delays],
];

/** @param {Monitor} monitor @param {Bridge[]} bridges */
function summary(monitor, bridges) {
  const { status } = monitor;
  const notes = problems(monitor, bridges).map(({ grave, what, remedy, see }) =>
    note(grave ? "broken" : "doubt", h("b", {}, what), `${remedy} `, see && link(see[1], see[2], see[0])),
  );
  const isUnused = status.clients.connected + status.received.messages === 0;
  const well = !monitor.failure && note("kept", "Nothing is wrong.");
  const totals = `The totals are of ${plural(status.counted_nodes?.length ?? 0, "node")}`;
  const whose = status.node
    ? `, as the node ${visible(status.node)}. ${totals}; shards and listeners are its own.`
    : "";
  const rate = monitor.rates((it) => it.received.messages).at(-1);
  return [
    quiet(`rusquitto ${status.version}, up ${duration(status.uptime_seconds)}, on ${status.io}${whose}`),
    h("div", {}, ...(notes.length > 0 ? notes : [well])),
    h("div", {}, isUnused && h("p", {}, "No client has published yet. Try: rusquitto pub -t hello -m world")),
    tiles([
      [count(status.clients.connected), "clients connected"],
      [rate ? count(rate[1]) : "…", "messages a second"],
      [count(status.subscriptions), "subscriptions"],
      [count(status.retained.messages), `retained, ${size(status.retained.bytes)}`],
      [size(status.queued_bytes + (status.store?.queued.bytes ?? 0)), "queued"],
      [count(total(status.dropped)), "dropped since the start"],
    ]),
  ];
}

/** @param {Bridge[]} bridges */
function bridgeTable(bridges) {
  if (bridges.length === 0) return quiet("None. Add a [[bridge]] or a [[webhook]] to the settings.");
  return table("Bridges and webhooks", bridges, [
    ["Name", (it) => link("client", { id: it.client_id, realm: ownRealm(it.realm) }, name(it.name))],
    ["Kind", (it) => it.kind],
    ...nodeColumn(bridges),
    ["State", (it) => (it.up ? "up" : h("b", { class: "bad" }, "down"))],
    ["URL", (it) => name(it.url)],
    ["Backlog", (it) => count(it.queued_messages), "number"],
    ["Sent", (it) => count(it.sent), "number"],
    ["Received", (it) => count(it.received), "number"],
    ["Lost", (it) => count(it.dropped + it.refused), "number"],
    ["Last error", ({ last_error: it }) => it && words(`${when(it.at)}: ${visible(it.reason)}`)],
  ]);
}

/** @param {Status} status @param {Bridge[]} bridges */
function parts({ store, history, shards, listeners }, bridges) {
  /** @param {string} title @param {Node} content */
  const section = (title, content) => h("section", {}, h("h2", {}, title), content);
  const storeFacts =
    store &&
    facts([
      ["On disk", `${size(store.file_bytes)}, of which ${size(store.used_bytes)} in use`],
      ["Queued", `${plural(store.queued.messages, "message")}, ${size(store.queued.bytes)}`],
      ["Commits", `${count(store.commits)}, and ${plural(store.failures, "failure")}`],
    ]);
  const historyFacts =
    history &&
    facts([
      ["On disk", size(history.bytes)],
      ["Recorded", plural(history.messages, "message")],
      ["Missed", `${plural(history.missed, "message")}, in ${plural(history.gaps, "gap")}`],
    ]);
  const shardTable = table("Shards", shards, [
    ["Shard", (it) => `shard ${shards.indexOf(it)}`],
    ["Connections", (it) => count(it.connections), "number"],
    ["Sessions", (it) => count(it.sessions), "number"],
    ["Delay", (it) => `${it.scheduling_delay_ms.toFixed(1)} ms`, "number"],
  ]);
  const listenerTable = table("Listeners", listeners, [
    ["Name", (it) => link("clients", { listener: it.name }, name(it.name))],
    ["Addresses", (it) => name(it.addresses?.join(", ") ?? it.url)],
    ["Connections", (it) => count(it.connections), "number"],
  ]);
  const columns = [
    section("Store", storeFacts ?? quiet("Off. To keep sessions over a restart, set persistence.enabled = true.")),
    section("History", historyFacts ?? quiet("Off. To ask later what did happen, set history.enabled = true.")),
    section("Shards", shardTable),
    section("Listeners", listenerTable),
  ];
  return [section("Bridges and webhooks", bridgeTable(bridges)), h("div", { class: "columns" }, ...columns)];
}

/** @param {import("../widgets.js").Context} context */
export function overview({ monitor, signal }) {
  const [top, bottom] = [h("div"), h("div")];
  const charts = CHARTS.map(([title, format, least]) => new Chart(title, format, least));
  /** @type {Bridge[]} */
  let bridges = [];
  const draw = () => {
    patch(top, ...summary(monitor, bridges));
    charts.forEach((chart, index) => chart.draw(CHARTS[index][3](monitor)));
    patch(bottom, ...parts(monitor.status, bridges));
  };
  const loadBridges = async () => {
    ({ bridges } = await get("bridges", {}, signal));
    draw();
  };
  void poll(signal, 2000, loadBridges, draw);
  monitor.addEventListener("reading", draw, { signal });
  const sections = charts.map((chart) => h("section", {}, h("h2", {}, chart.label), chart.element));
  return [h("h1", {}, "Overview"), top, h("div", { class: "columns" }, ...sections), bottom];
}
