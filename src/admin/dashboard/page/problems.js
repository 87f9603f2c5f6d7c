// What is wrong with the broker, in words, each with its remedy.

import { count, duration, moment, plural, size, total, visible } from "./format.js";

/** @typedef {{grave: boolean, what: string, remedy: string, see?: [label: string, view: string, query: Query]}} Problem */

/** As in the alert rules for Prometheus. */
const SLOW_SHARD_MS = 50;
const RECENT_MS = 60_000;

/** The other reasons are part of normal life. @type {Record<string, string>} */
const DROP_REMEDIES = {
  max_queued_bytes_per_client:
    "A subscriber is too slow or is away. Speed it up, or raise max_queued_bytes_per_client.",
  max_queued_messages: "A subscriber is too slow or is away. Speed it up, or raise limits.max_queued_messages.",
  max_queued_bytes: "All queues together are full. Forget abandoned sessions, or raise limits.max_queued_bytes.",
  store_full: "Free disk space, or raise persistence.max_size.",
  client_maximum_packet_size: "Send smaller messages, or raise the subscriber's Maximum Packet Size.",
  forbidden: "A subscriber lost its permission while they waited. Check the last change to the ACL.",
  group_ended: "A group lost its last member. Give one member a session that outlives its connection.",
  node_lost: "A node of the cluster was silent or went away. Give its subscribers sessions that outlive a connection.",
};

/** @param {Record<string, number>} counts */
const reasons = (counts) =>
  Object.entries(counts)
    .map(([reason, number]) => `${count(number)} ${reason.replaceAll("_", " ")}`)
    .join(", ");

/**
 * What the counters say of the last minute. Until the page has watched that long, of all the time since the start.
 * @param {import("./monitor.js").Reading[]} readings @param {Status} status @returns {Generator<Problem>}
 */
function* fromCounters(readings, status) {
  const before = readings.findLast((it) => it.time <= Date.now() - RECENT_MS)?.status;
  const watched = status.uptime_seconds - (before?.uptime_seconds ?? 0);
  const period = before ? `in the last ${duration(watched)}` : `since the start, ${duration(watched)} ago`;
  /** @param {(status: Status) => Record<string, number>} counters */
  const risen = (counters) => {
    const rises = Object.entries(counters(status)).map(([key, now]) => {
      return /** @type {const} */ ([key, now - ((before && counters(before)[key]) ?? 0)]);
    });
    return Object.fromEntries(rises.filter(([, rise]) => rise > 0));
  };
  for (const [reason, number] of Object.entries(risen((it) => it.dropped))) {
    if (!DROP_REMEDIES[reason]) continue;
    const what = `${plural(number, "message")} dropped ${period}: ${reason}.`;
    yield {
      grave: true,
      what,
      remedy: DROP_REMEDIES[reason],
      see: ["See who lost them", "clients", { dropped: true }],
    };
  }
  /** @type {[noun: string, counts: Record<string, number>, remedy: string][]} */
  const refusals = [
    [
      "connection",
      risen((it) => it.refused_connections),
      "The log says who and why. Check their logins and the limits.",
    ],
    ["message", risen((it) => it.refused_publishes), "Ask Why with the publisher's id, and check its permissions."],
    ["subscription", risen((it) => it.refused_subscriptions), "The log names the filters. Check the permissions."],
  ];
  for (const [noun, counts, remedy] of refusals.filter(([, it]) => total(it) > 0)) {
    yield { grave: false, what: `${plural(total(counts), noun)} refused ${period}: ${reasons(counts)}.`, remedy };
  }
  for (const [key, number] of Object.entries(risen((it) => it.rate_limited))) {
    const what = `The limit ${key} was reached ${plural(number, "time")} ${period}.`;
    yield { grave: false, what, remedy: "Slow the clients down, or raise it under [limits]." };
  }
  const { unheard, received, failures, gaps } = risen((it) => ({
    unheard: it.no_subscriber,
    received: it.received.messages,
    failures: it.store?.failures ?? 0,
    gaps: it.history?.gaps ?? 0,
  }));
  if (unheard >= 100 && unheard > 0.9 * received) {
    const what = `Nearly all messages ${period} had no subscriber.`;
    yield { grave: false, what, remedy: "Check that the backend is subscribed.", see: ["Ask why", "why", {}] };
  }
  if (failures) {
    yield { grave: true, what: `The store failed ${plural(failures, "time")} ${period}.`, remedy: "Check its disk." };
  }
  if (gaps) {
    const remedy = "Check its disk's room and speed, or record fewer history.topics.";
    yield { grave: false, what: `The history was left with ${plural(gaps, "gap")} ${period}.`, remedy };
  }
}

/**
 * @param {import("./monitor.js").Reading[]} readings @param {Status} status @param {Bridge[]} bridges
 * @returns {Generator<Problem>}
 */
function* fromState(readings, status, bridges) {
  for (const node of status.silent_nodes ?? []) {
    const remedy = "Check its process and its network. The cluster evicts it when its lease ends.";
    yield {
      grave: true,
      what: `The node ${visible(node)} does not answer.`,
      remedy,
      see: ["See the nodes", "nodes", {}],
    };
  }
  if (status.store?.full) {
    const what = `The store is full at ${size(status.store.used_bytes)}, and refuses publishers.`;
    yield { grave: true, what, remedy: DROP_REMEDIES.store_full };
  }
  if (status.history?.failure) {
    const what = `The history has stopped: ${status.history.failure}.`;
    yield { grave: true, what, remedy: "Free space on its disk. It goes on by itself." };
  }
  for (const it of bridges.filter(({ up }) => !up)) {
    const cause = it.last_error ? `: ${visible(it.last_error.reason)}` : "";
    const what = `The ${it.kind} ${it.name} has not got through since ${moment(it.since)}${cause}.`;
    const remedy = `Check ${it.url} and the login for it. Its backlog has ${plural(it.queued_messages, "message")}.`;
    yield { grave: true, what, remedy };
  }
  const last = readings.slice(-3);
  for (const [shard, { scheduling_delay_ms: delay }] of status.shards.entries()) {
    if (last.length === 3 && last.every((it) => it.status.shards[shard].scheduling_delay_ms > SLOW_SHARD_MS)) {
      const remedy = "Give the broker more cores, or its clients lower rates.";
      yield { grave: true, what: `Shard ${shard} is ${count(delay)} ms behind.`, remedy };
    }
  }
  if (status.draining) {
    const remedy = "Stop it, or run: rusquitto ctl drain --cancel";
    yield { grave: false, what: "The broker is draining, and refuses new clients.", remedy };
  }
  for (const it of status.listeners.filter((one) => one.connections >= (one.max_connections ?? Infinity))) {
    yield { grave: false, what: `The listener ${it.name} is full.`, remedy: "Raise its max_connections." };
  }
  for (const warning of status.warnings ?? []) {
    yield { grave: false, what: "The settings have a warning.", remedy: warning };
  }
}

/** The grave ones first. @param {import("./monitor.js").Monitor} monitor @param {Bridge[]} bridges */
export function problems({ readings, status }, bridges) {
  const all = [...fromState(readings, status, bridges), ...fromCounters(readings, status)];
  return all.toSorted((a, b) => Number(b.grave) - Number(a.grave));
}
