// Shared groups, with their backlogs.

import { get } from "../api.js";
import { h } from "../dom.js";
import { count, size } from "../format.js";
import {
  input,
  labelled,
  link,
  name,
  nodeColumn,
  ownRealm,
  pager,
  quiet,
  refreshing,
  searchForm,
  table,
} from "../widgets.js";

/** @param {Group[]} all */
export function groupTable(all) {
  const past = (/** @type {Group} */ it) => ({ to: it.filter, realm: ownRealm(it.realm), since: "1h" });
  return table(
    "Groups",
    all.toSorted((a, b) => a.filter.localeCompare(b.filter)),
    [
      ["Group", (it) => name(it.filter)],
      ["Realm", (it) => name(it.realm)],
      [
        "Connected",
        (it) => h("span", { class: it.connected === 0 && "bad" }, `${it.connected} of ${it.members}`),
        "number",
      ],
      ["Backlog", (it) => count(it.queued_messages), "number"],
      ["Size", (it) => size(it.queued_bytes), "number"],
      ["In flight", (it) => count(it.in_flight), "number"],
      ["Dropped", (it) => count(it.dropped), "number"],
      ["Kept", (it) => name(it.durable ? "on disk" : "in memory")],
      ...nodeColumn(all),
      ["Why", (it) => link("why", past(it), "what it got")],
    ],
  );
}

/** @param {import("../widgets.js").Context} context */
export function groups({ query, signal }) {
  const { realm, after } = query;
  const results = refreshing(signal, 2000, async () => {
    const page = await get("groups", { realm, after }, signal);
    const none = "No group is in use. To share the work on a filter, try: rusquitto sub -t '$share/workers/jobs/#'";
    return [page.groups.length > 0 ? groupTable(page.groups) : quiet(none), pager("groups", query, page.next)];
  });
  return [h("h1", {}, "Groups"), searchForm("groups", "Filter", labelled("Realm", input("realm", realm))), results];
}
