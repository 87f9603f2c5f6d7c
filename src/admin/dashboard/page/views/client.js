// One client: its connection, queue, subscriptions, past and present.

import { ApiError, get, send } from "../api.js";
import { fill, h } from "../dom.js";
import { count, duration, moment, size, visible } from "../format.js";
import {
  ask,
  button,
  facts,
  link,
  missing,
  name,
  note,
  ownRealm,
  quiet,
  refreshing,
  table,
  tiles,
  topicLink,
  when,
} from "../widgets.js";
import { noHistory, timeline } from "./timeline.js";
import { trace } from "./trace.js";

const FOR_EVER = 4_294_967_295;

/** @param {Disconnect | null | undefined} it */
const ending = (it) => it && `${when(it.at)}, from ${it.address}: ${visible(it.reason)}`;

/** @param {Client} it */
function lifetime({ session_expiry: seconds, expires_at: end, durable }) {
  if (seconds === undefined) return null;
  if (seconds === 0) return "ends with its connection";
  const lasts = seconds === FOR_EVER ? "never expires" : `outlives its connection by ${duration(seconds)}`;
  return `${end ? `expires at ${moment(end)}` : lasts}, ${durable ? "on disk" : "in memory"}`;
}

/** @param {Client} it */
function subscriptions({ subscriptions: all = [], subscription_count: number = 0, realm }) {
  if (all.length === 0) return [quiet("None, so it gets no messages.")];
  const pattern = (/** @type {string} */ filter) => filter.replace(/^\$(share|history)\/[^/]+\//, "");
  return [
    table("Subscriptions", all, [
      ["Filter", (it) => link("topics", { search: pattern(it.filter), realm: ownRealm(realm) }, name(it.filter))],
      ["QoS", (it) => count(it.qos), "number"],
      [
        "Options",
        (it) => {
          const options = [it.no_local && "no local", it.retain_as_published && "retain as published"];
          return [...options, it.id && `id ${it.id}`].filter(Boolean).join(", ");
        },
      ],
    ]),
    number > all.length && quiet(`These are ${count(all.length)} of ${count(number)}.`),
  ];
}

/** @param {Client} it */
function details(it) {
  const connection = facts([
    ["State", it.connected_at ? `connected since ${when(it.connected_at)}` : it.state],
    ["User", it.user && name(it.user)],
    ["Realm", it.realm && name(it.realm)],
    ["Address", it.address],
    ["Node", it.node && name(it.node)],
    ["Session's node", it.session_node && name(it.session_node)],
    ["Protocol", it.protocol && `${it.protocol} over ${it.transport}, keep-alive ${it.keep_alive} s`],
    ["Listener", it.listener],
    ["Policy", it.policy],
    ["Mount point", it.mount_point && name(it.mount_point)],
    ["Session", lifetime(it)],
    ["Will", it.will_topic && topicLink(it.will_topic, it.realm)],
    ["Last publish", it.last_publish_at ? when(it.last_publish_at) : null],
    ["Last disconnect", ending(it.last_disconnect)],
    ["Last refusal", ending(it.last_refusal)],
  ]);
  if (it.state === "gone")
    return [note("doubt", "It has no session now. This is what the broker remembers."), connection];
  const columns = [
    h("section", {}, h("h2", {}, "Connection"), connection),
    h("section", {}, h("h2", {}, "Subscriptions"), ...subscriptions(it)),
  ];
  return [
    tiles([
      [count(it.queued_messages), `queued, ${size(it.queued_bytes)}`],
      [count(it.in_flight), "of those in flight"],
      [count(it.dropped), "dropped"],
      [count(it.published), "published"],
      [count(it.unheard), "of those unheard"],
      [count(it.refused), "refused"],
    ]),
    h("div", { class: "columns" }, ...columns),
  ];
}

/** @param {import("../widgets.js").Context} context */
export function client({ query, signal, monitor }) {
  const { id = "", realm } = query;
  const outcome = h("div", { role: "status" });
  /** @param {string} verb @param {boolean} forget @param {string} effect */
  const action = (verb, forget, effect) => {
    const carryOut = async () => {
      await send("DELETE", "client", { id, realm, forget });
      fill(outcome, note("kept", forget ? "Its session is deleted." : "Its connection is closed."));
    };
    const confirm = () => ask(signal, `${verb} this client?`, verb, [h("p", {}, name(id), effect)], carryOut);
    return !monitor.readOnly && button(verb, confirm, { class: "danger" });
  };
  const bar = h(
    "div",
    { class: "bar" },
    action("Kick", false, " is disconnected, and its will is published. It may connect again."),
    action("Forget", true, " is disconnected, and its session is deleted with its subscriptions and its queue."),
    link("why", { from: id, realm, since: "1h" }, "Why: what it sent"),
    link("why", { to: id, realm, since: "1h" }, "Why: what it was sent"),
    link("why", { to: id, realm }, "Why: would it get a topic?"),
  );
  const present = refreshing(signal, 1000, () =>
    get("client", { id, realm }, signal).then(details, (error) => {
      if (!(error instanceof ApiError && error.status === 404)) throw error;
      return [note("doubt", `${visible(error.message)}. `, link("clients", { search: id }, "Search the clients"))];
    }),
  );
  const past = refreshing(signal, 60_000, async () => {
    if (!monitor.status.history) return [noHistory()];
    const question = { realm: realm ?? "default", since: "1h", limit: 50 };
    const sent = await get("history", { ...question, from: id }, signal);
    const received = await get("history", { ...question, to: id }, signal);
    const once = new Map([...sent.timeline, ...received.timeline].map((it) => [JSON.stringify(it), it]));
    const sentences = [...once.values()].toSorted((a, b) => a.time - b.time);
    const gone = missing(sent.silent_nodes);
    return [
      gone !== "" && quiet(gone),
      sentences.length > 0 ? timeline(sentences, realm) : quiet("Nothing is on record for the last hour."),
    ];
  });
  return [
    h("h1", {}, name(id)),
    bar,
    outcome,
    present,
    h("h2", {}, "Live trace"),
    trace({ client: id, realm: realm ?? "default" }, query.trace === "true", signal),
    h("h2", {}, "Timeline", h("small", {}, "the last hour, newest first, up to 50 messages each way")),
    past,
  ];
}
