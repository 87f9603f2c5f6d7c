// The sessions, searched and filtered by the broker, a page at a time.

import { get } from "../api.js";
import { h } from "../dom.js";
import { age, count } from "../format.js";
import {
  checkbox,
  clientLink,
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
  select,
  table,
} from "../widgets.js";

/** @param {Client[]} all */
function list(all) {
  return table(
    "Clients",
    all.toSorted((a, b) => a.client_id.localeCompare(b.client_id, "en", { numeric: true })),
    [
      ["Client", (it) => clientLink(it.client_id, it.realm)],
      ["State", (it) => name(it.connected_at ? `connected ${age(it.connected_at)}` : it.state)],
      ["User", (it) => name(it.user ?? "")],
      ["Realm", (it) => name(it.realm ?? "")],
      ["Address", (it) => name(it.address ?? "")],
      ...nodeColumn(all),
      ["Filters", (it) => count(it.subscription_count), "number"],
      ["Published", (it) => count(it.published), "number"],
      ["Queued", (it) => count(it.queued_messages), "number"],
      ["Dropped", (it) => (it.dropped ? h("b", { class: "bad" }, count(it.dropped)) : "0"), "number"],
      ["Why", (it) => link("why", { from: it.client_id, realm: ownRealm(it.realm), since: "1h" }, "what it sent")],
    ],
  );
}

/** @param {import("../widgets.js").Context} context */
export function clients({ query, signal, monitor }) {
  const { search: contains, state, user, realm, listener, dropped, after } = query;
  const listeners = monitor.status.listeners.map((it) => /** @type {[string, string]} */ ([it.name, it.name]));
  const form = searchForm(
    "clients",
    "Search",
    labelled("Client id contains", input("search", contains, { type: "search" }), "wide"),
    labelled("User", input("user", user)),
    labelled("Realm", input("realm", realm)),
    labelled(
      "State",
      select("state", state, [
        ["", "any"],
        ["connected", "connected"],
        ["offline", "offline"],
      ]),
    ),
    labelled("Listener", select("listener", listener, [["", "any"], ...listeners])),
    checkbox("Lost messages", "dropped", dropped === "true"),
  );
  const results = refreshing(signal, 3000, async () => {
    const page = await get("clients", { contains, state, user, realm, listener, dropped, after }, signal);
    const { connected, offline } = monitor.status.clients;
    const totals = `${count(connected)} connected and ${count(offline)} offline in all.`;
    if (page.clients.length > 0) {
      const part = page.next === null ? "" : ` This page has ${page.clients.length} of them; search to find one.`;
      return [quiet(totals + part), list(page.clients), pager("clients", query, page.next)];
    }
    const gone =
      contains !== undefined && link("client", { id: contains, realm }, "Look for one with that id that has left");
    const none = connected + offline === 0 && !gone;
    return [
      none ? quiet("No client is connected. Try: rusquitto sub -t '#'") : quiet(`${totals} None matches. `, gone),
      pager("clients", query, null),
    ];
  });
  return [h("h1", {}, "Clients"), form, results];
}
