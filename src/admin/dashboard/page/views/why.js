// What would happen to a message now, and what did happen.

import { get } from "../api.js";
import { h } from "../dom.js";
import { count, moment, size, visible } from "../format.js";
import {
  clientLink,
  input,
  labelled,
  missing,
  name,
  note,
  quiet,
  refreshing,
  searchForm,
  select,
  table,
  topicLink,
  when,
  words,
} from "../widgets.js";
import { groupTable } from "./groups.js";
import { noHistory, timeline } from "./timeline.js";

/** @import { Context } from "../widgets.js" */

const TROUBLE = new Set(["denied", "no_local", "offline", "full", "other_realm"]);

/** @param {number} listed @param {number} all */
const part = (listed, all) => all > listed && h("small", {}, `${count(listed)} of ${count(all)}`);

/** @param {Why} it */
function explanation(it) {
  const { retained, realm } = it;
  const isWell = it.subscriber_count > 0 && !it.subscribers.some(({ outcome }) => TROUBLE.has(outcome));
  const origin = retained?.publisher
    ? `, from ${visible(retained.publisher.client_id)} at ${when(retained.publisher.time)}`
    : "";
  const held = retained ? ` has a retained message of ${size(retained.bytes)}${origin}.` : " has no retained message.";
  const subscribers = [
    h("h3", {}, "Subscribers", part(it.subscribers.length, it.subscriber_count)),
    table("Subscribers", it.subscribers, [
      ["Client", (one) => clientLink(one.client_id, one.realm)],
      ["Outcome", (one) => words(h("span", { class: TROUBLE.has(one.outcome) && "bad" }, visible(one.explanation)))],
      ["Filters", (one) => name(one.filters.join(", "))],
      ["QoS", (one) => count(one.qos), "number"],
    ]),
  ];
  const misses = [
    h("h3", {}, "Near misses", part(it.near_misses.length, it.near_miss_count)),
    table("Near misses", it.near_misses, [
      ["Client", (one) => clientLink(one.client_id, realm)],
      ["Filter", (one) => name(one.filter)],
      ["Difference", (one) => words(one.explanation)],
    ]),
  ];
  return [
    note(it.publisher?.allowed === false ? "broken" : isWell ? "kept" : "doubt", visible(it.summary)),
    it.publisher && h("p", {}, visible(it.publisher.explanation)),
    quiet(topicLink(it.topic, realm), held, retained?.withheld && " It is withheld by check_retain_source."),
    ...(it.subscribers.length > 0 ? subscribers : []),
    ...(it.groups.length > 0 ? [h("h3", {}, "Groups"), groupTable(it.groups)] : []),
    ...(it.near_misses.length > 0 ? misses : []),
  ];
}

/** @param {Context} context */
async function present({ query: { topic, from, to, realm, qos }, signal }) {
  if (topic === undefined || /[+#]/.test(topic)) {
    return [quiet("Enter a topic without wildcards, to see who would get a message on it and who narrowly misses it.")];
  }
  return explanation(await get("why", { topic, from, to, realm, qos }, signal));
}

/** The API takes how long ago, or milliseconds. @param {string | undefined} text */
function timeOf(text) {
  const today = new Date().toLocaleDateString("sv");
  const [, day = today, hour, rest] =
    /^(?:(\d{4}-\d\d-\d\d)[ T])?(\d\d?)(:\d\d(?::\d\d)?)$/.exec(text?.trim() ?? "") ?? [];
  if (!hour) return text;
  const time = new Date(`${day}T${hour.padStart(2, "0")}${rest}`);
  // A time of day alone is the last one that has come.
  if (day === today && time.getTime() > Date.now()) time.setDate(time.getDate() - 1);
  return time.getTime() || text;
}

/** @param {Context} context */
async function past({ query: { topic, from, to, realm, since, until }, signal, monitor }) {
  if (!monitor.status.history) return [noHistory()];
  if ((topic ?? from ?? to ?? since) === undefined) return [quiet("Enter a topic, a filter, a client or a time.")];
  const period = { since: timeOf(since ?? (until ? undefined : "1h")), until: timeOf(until) };
  const it = await get("history", { topic, from, to, realm, ...period, limit: 200 }, signal);
  const isWell =
    it.messages.length > 0 &&
    it.gaps.length === 0 &&
    !it.silent_nodes?.length &&
    it.messages.every(({ fate, recipients = [] }) => {
      return fate === "routed" && recipients.every(({ outcome }) => ["sent", "acknowledged"].includes(outcome));
    });
  const begins =
    it.recorded_since && it.recorded_since > it.since ? ` The record begins at ${moment(it.recorded_since)}.` : "";
  const more = it.more ? " Earlier ones are left out; set Until to see them." : "";
  return [
    note(isWell ? "kept" : "doubt", `${it.summary} ${missing(it.silent_nodes)}`.trim()),
    quiet(`Until ${moment(it.until)}, newest first.${begins}${more}`),
    it.timeline.length > 0 && timeline(it.timeline, realm ?? it.messages[0]?.realm),
  ];
}

/** @param {Context} context */
export function why(context) {
  const { query, signal } = context;
  const form = searchForm(
    "why",
    "Explain",
    labelled("Topic", input("topic", query.topic, { placeholder: "home/door" }), "wide"),
    labelled("From client", input("from", query.from)),
    labelled("To client", input("to", query.to)),
    labelled("Realm", input("realm", query.realm)),
    labelled("Since", input("since", query.since, { placeholder: "1h, or 14:02" })),
    labelled("Until", input("until", query.until, { placeholder: "now" })),
    labelled(
      "QoS",
      select("qos", query.qos, [
        ["", "any"],
        ["0", "0"],
        ["1", "1"],
        ["2", "2"],
      ]),
    ),
  );
  return [
    h("h1", {}, "Why"),
    form,
    h("h2", {}, "What would happen now"),
    refreshing(signal, Infinity, () => present(context)),
    h("h2", {}, "What did happen"),
    refreshing(signal, Infinity, () => past(context)),
  ];
}
