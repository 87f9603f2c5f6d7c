// Asks for the status every second, whichever view is open, and keeps the last five minutes of it.

import { get, poll } from "./api.js";

export const SPAN_MS = 300_000;
const PATIENCE_MS = 8000;

/** @typedef {{time: number, status: Status}} Reading */

/** It sends `reading`, `restart` and `trouble`. */
export class Monitor extends EventTarget {
  /** Oldest first, and all from the same run of the broker. @type {Reading[]} */
  readings = [];
  /** Why the last request failed, if it did. @type {unknown} */
  failure = null;

  /** @param {Status} status @param {boolean} readOnly @param {AbortSignal} signal */
  constructor(status, readOnly, signal) {
    super();
    this.status = status;
    this.readOnly = readOnly;
    const read = async () => this.#note(await get("status", {}, AbortSignal.timeout(PATIENCE_MS)));
    void poll(signal, 1000, read, (error) => {
      this.failure = error;
      this.dispatchEvent(new Event("trouble"));
    });
  }

  /** @param {Status} status */
  #note(status) {
    // In a container every run has the same process id.
    const hasRestarted = status.pid !== this.status.pid || status.uptime_seconds < this.status.uptime_seconds;
    const time = Date.now();
    // A cluster's totals jump when a node comes, goes or begins its counts again, and that is no traffic.
    const hasJumped =
      String(status.counted_nodes) !== String(this.status.counted_nodes) ||
      status.received.messages < this.status.received.messages;
    this.readings = hasRestarted || hasJumped ? [] : this.readings.filter((it) => it.time > time - SPAN_MS);
    this.readings.push({ time, status });
    this.status = status;
    this.failure = null;
    if (hasRestarted) this.dispatchEvent(new Event("restart"));
    this.dispatchEvent(new Event("reading"));
  }

  /** @param {(status: Status) => number} gauge @returns {import("./chart.js").Point[]} */
  levels(gauge) {
    return this.readings.map(({ time, status }) => [time, gauge(status)]);
  }

  /** A counter's rise for each second. @param {(status: Status) => number} counter */
  rates(counter) {
    const levels = this.levels(counter);
    return levels.slice(1).map(([time, level], index) => {
      const [before, was] = levels[index];
      return /** @type {import("./chart.js").Point} */ ([time, ((level - was) * 1000) / Math.max(1, time - before)]);
    });
  }
}
