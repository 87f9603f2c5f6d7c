// The nodes of a cluster, and those that have gone.

import { get } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { name, quiet, refreshing, table, when, words } from "../widgets.js";

/** @param {ClusterNode} it @param {string[]} silent */
function state(it, silent) {
  const faults = [
    silent.includes(it.name) && "does not answer",
    it.differs_in.length > 0 && `has other ${it.differs_in.join(" and ")}`,
  ].filter(Boolean);
  const others = [it.is_self && "serves this page", it.draining && "draining"].filter(Boolean);
  const all = [...faults, ...others].join(", ");
  return words(faults.length > 0 ? h("b", { class: "bad" }, all) : all);
}

/** @param {import("../widgets.js").Context} context */
export function nodes({ signal, monitor }) {
  const results = refreshing(signal, 2000, async () => {
    const reply = await get("nodes", {}, signal);
    if (reply.node === null) return [quiet("This broker is not in a cluster. To join one, set cluster.nats.")];
    const list = table("Nodes", reply.nodes, [
      ["Node", (it) => name(it.name)],
      ["Role", (it) => it.role],
      ["Partitions", (it) => it.role === "member" && count(it.partitions.length), "number"],
      ["Standby for", (it) => it.role === "member" && count(it.standby_for.length), "number"],
      ["Connections", (it) => it.connections !== null && count(it.connections), "number"],
      ["Heard", (it) => it.silent_ms !== null && `${(it.silent_ms / 1000).toFixed(1)} s ago`, "number"],
      ["Release", (it) => name(it.release ?? "")],
      ["Since", (it) => it.since !== null && words(when(it.since))],
      ["Notes", (it) => state(it, monitor.status.silent_nodes ?? [])],
    ]);
    return [quiet("The other views are of the whole cluster, whichever node serves this page."), list];
  });
  return [h("h1", {}, "Nodes"), results];
}
