// A client's packets and the fates of its messages, as they happen.

import { remember } from "../address.js";
import { follow } from "../api.js";
import { fill, h, patch } from "../dom.js";
import { clock, plural, size, visible } from "../format.js";
import { oneLine } from "../topics/payload.js";
import { button, failure, quiet } from "../widgets.js";

const MOST_LINES = 200;
/** A trace slows a busy client's shard, so one that has to skip lines ends by itself. */
const FLOODED = "Stopped, because this client is too busy to follow. Its last lines are below.";

/** @param {TraceLine} it */
function sentence(it) {
  const reason = it.reason ? `: ${it.reason}` : "";
  if (it.event === "packet") return `${it.direction === "in" ? "→" : "←"} ${it.packet} ${it.details ?? ""}`;
  if (it.event === "node_silent") return `the node ${it.node} does not answer, so its lines are missing`;
  if (it.event === "node_answers") return `the node ${it.node} answers again`;
  if (it.event === "skipped") return `${plural(it.count ?? 0, "line")} skipped`;
  const payload = it.bytes === undefined ? "" : ` = ${oneLine({ ...it, bytes: it.bytes })}`;
  if (it.event === "received") {
    return `${it.topic}: received (QoS ${it.qos}, ${size(it.bytes)}), ${it.fate?.replace("_", " ")}${reason}${payload}`;
  }
  const subject = it.topic ?? it.filter ?? (it.count ? plural(it.count, "message") : it.address);
  return `${subject ? `${subject}: ` : ""}${it.event.replace("_", " ")} (${it.client_id})${reason}${payload}`;
}

/** @param {TraceLine} it */
function item(it) {
  const time = h("time", {}, `${clock(it.time)}.${String(it.time % 1000).padStart(3, "0")}`);
  return h("li", {}, time, h("code", {}, visible(sentence(it))));
}

/** @param {Query} query @param {boolean} startsAtOnce @param {AbortSignal} signal */
export function trace(query, startsAtOnce, signal) {
  const list = h("ol", { class: "events scroll", tabindex: 0, "aria-label": "Trace", hidden: true });
  const state = h("div", { role: "status" }, quiet("Shows its packets, and what becomes of each message."));
  /** @type {AbortController | null} */
  let running = null;
  /** @param {string} why */
  const stop = (why) => {
    running?.abort();
    running = null;
    toggle.textContent = "Start trace";
    remember({ trace: null });
    patch(state, quiet(why));
  };
  /** @param {TraceLine[]} lines */
  const add = (lines) => {
    if (lines.some((it) => it.event === "tracing")) patch(state, quiet("Tracing. The newest line is first."));
    list.prepend(
      ...lines
        .filter((it) => it.event !== "tracing")
        .slice(-MOST_LINES)
        .map(item)
        .toReversed(),
    );
    while (list.children.length > MOST_LINES) list.lastChild?.remove();
    list.hidden = list.children.length === 0;
    if (lines.some((it) => it.event === "skipped")) stop(FLOODED);
  };
  const start = () => {
    running = new AbortController();
    toggle.textContent = "Stop trace";
    remember({ trace: true });
    fill(list);
    const until = AbortSignal.any([signal, running.signal]);
    follow("trace", { ...query, payloads: true }, until, add, (error) => patch(state, failure(error)));
  };
  const toggle = button("Start trace", () => (running ? stop("Stopped.") : start()));
  if (startsAtOnce) start();
  return h("div", {}, toggle, state, list);
}
