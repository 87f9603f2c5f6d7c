// The parts that several views are made of.

import { addressOf, go } from "./address.js";
import { poll } from "./api.js";
import { fill, h, patch } from "./dom.js";
import { age, messageOf, moment, visible } from "./format.js";

/** @import { Attributes, Child } from "./dom.js" */
/**
 * What a view is given. `signal` is aborted when the view is left.
 * @typedef {{query: Record<string, string | undefined>, signal: AbortSignal,
 *   monitor: import("./monitor.js").Monitor}} Context
 */
/**
 * @template Row
 * @typedef {[heading: string, cell: (row: Row) => Child, kind?: "number"]} Column
 */

/** Someone else's text: a topic, an id or a filter. @param {string} text */
export const name = (text) => h("span", { class: "name" }, visible(text));

/** A sentence in a table. @param {Child[]} parts */
export const words = (...parts) => h("span", { class: "words" }, ...parts);

/** @param {string} view @param {Query} query @param {Child} label */
export const link = (view, query, label) => h("a", { href: addressOf(view, query) }, label);

/** As a parameter: the default realm is left out. @param {string | null | undefined} realm */
export const ownRealm = (realm) => (realm && realm !== "default" ? realm : undefined);

/** @param {string} id @param {string | null | undefined} realm */
export const clientLink = (id, realm) =>
  id === "$http" ? "the HTTP API" : link("client", { id, realm: ownRealm(realm) }, name(id));

/** @param {string} topic @param {string | null | undefined} realm */
export const topicLink = (topic, realm) => link("topics", { topic, realm: ownRealm(realm) }, name(topic));

/** @param {number} time */
export const when = (time) => `${moment(time)} (${age(time)} ago)`;

/** @param {"kept" | "doubt" | "broken"} kind @param {Child[]} children */
export const note = (kind, ...children) => h("p", { class: `note ${kind}` }, ...children);

/** @param {Child[]} children */
export const quiet = (...children) => h("p", { class: "quiet" }, ...children);

/** A sentence about the nodes of a cluster that are not in a reply, or nothing. @param {string[]} [nodes] */
export function missing(nodes = []) {
  const names = nodes.map(visible).join(", ");
  if (nodes.length > 1) return `The nodes ${names} do not answer, so their parts are missing.`;
  return nodes.length === 0 ? "" : `The node ${names} does not answer, so its part is missing.`;
}

/**
 * A table's column for the node, if any row has one.
 * @template {{node?: string | null}} Row
 * @param {Row[]} rows @returns {Column<Row>[]}
 */
export const nodeColumn = (rows) => (rows.some((it) => it.node) ? [["Node", (it) => name(it.node ?? "")]] : []);

/** @param {unknown} error */
export const failure = (error) => note("broken", messageOf(error).replace(/^[a-z]+ /, capitalised));

/** @param {string} text */
const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {string} label @param {() => void} action @param {Attributes} attributes */
export function button(label, action, attributes = {}) {
  const element = h("button", { type: "button", ...attributes }, label);
  element.addEventListener("click", action);
  return element;
}

/** @param {string} label @param {HTMLElement} control @param {string} [kind] */
export const labelled = (label, control, kind) => h("label", { class: kind }, label, control);

/** @param {string} field @param {string | undefined} value @param {Attributes} attributes */
export const input = (field, value, attributes = {}) =>
  h("input", { name: field, value, autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });

/** @param {string} label @param {string} field @param {boolean} checked */
export const checkbox = (label, field, checked) =>
  h("label", { class: "check" }, h("input", { type: "checkbox", name: field, value: "true", checked }), label);

/** @param {string} field @param {string | undefined} chosen @param {[value: string, label: string][]} options */
export function select(field, chosen, options) {
  const all = options.map(([value, label]) => h("option", { value, selected: value === chosen }, label));
  return h("select", { name: field }, ...all);
}

/** The fields that are not empty. @param {HTMLFormElement} form @returns {Record<string, string | undefined>} */
export function fieldsOf(form) {
  return Object.fromEntries([...new FormData(form)].flatMap(([field, value]) => (value ? [[field, `${value}`]] : [])));
}

/** A form whose fields become the view's address. @param {string} view @param {string} verb @param {Child[]} fields */
export function searchForm(view, verb, ...fields) {
  const form = h("form", { class: "bar" }, ...fields, h("button", { class: "main", name: "go" }, verb));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    go(view, fieldsOf(form));
  });
  return form;
}

/**
 * @template Row
 * @param {string} label @param {Row[]} rows @param {Column<Row>[]} columns
 */
export function table(label, rows, columns) {
  const headings = columns.map(([heading, , kind]) => h("th", { scope: "col", class: kind }, heading));
  const body = rows.map((row) =>
    h(
      "tr",
      {},
      ...columns.map(([heading, cell, kind]) => h("td", { class: kind, "data-heading": heading }, cell(row))),
    ),
  );
  const whole = h("table", {}, h("thead", {}, h("tr", {}, ...headings)), h("tbody", {}, ...body));
  return h("div", { class: "scroll", role: "group", tabindex: 0, "aria-label": label }, whole);
}

/** Those without a value are left out. @param {[label: string, value: Child][]} pairs */
export function facts(pairs) {
  return h("dl", {}, ...pairs.flatMap(([label, value]) => (value ? [h("dt", {}, label), h("dd", {}, value)] : [])));
}

/** @param {[figure: string, label: string][]} pairs */
export function tiles(pairs) {
  const all = pairs.map(([figure, label]) => h("div", {}, h("b", {}, figure), h("span", {}, label)));
  return h("div", { class: "tiles" }, ...all);
}

/** @param {string} view @param {Context["query"]} query @param {string | null} next */
export function pager(view, query, next) {
  const first = query.after !== undefined && link(view, { ...query, after: null }, "First page");
  return h("p", { class: "bar" }, first, next !== null && link(view, { ...query, after: next }, "Next page"));
}

/**
 * An element that shows what `load` gives, afresh every `interval` ms. An error stands above the last good content.
 * @param {AbortSignal} signal @param {number} interval @param {() => Promise<Child[]>} load
 */
export function refreshing(signal, interval, load) {
  const [trouble, content] = [h("div", { role: "alert" }), h("div", {}, quiet("Loading…"))];
  let hasLoaded = false;
  const show = async () => {
    patch(content, ...(await load()));
    fill(trouble);
    hasLoaded = true;
  };
  void poll(signal, interval, show, (error) => {
    patch(trouble, failure(error));
    if (!hasLoaded) fill(content);
  });
  return h("div", {}, trouble, content);
}

/**
 * Opens a dialog whose form runs `action`. It stays open if that fails, or if it gives something to show.
 * @param {AbortSignal} signal @param {string} title @param {string} verb @param {Child[]} content
 * @param {(fields: Record<string, string | undefined>) => Promise<Child | void>} action
 */
export function ask(signal, title, verb, content, action) {
  const [outcome, submit] = [h("div", { role: "status" }), h("button", { class: "main" }, verb)];
  // With no field to fill in, a stray Enter must not do the deed.
  const cancel = button("Close", () => dialog.close());
  const form = h("form", {}, ...content, outcome, h("div", { class: "bar" }, cancel, submit));
  const dialog = h("dialog", { "aria-label": title }, h("h2", {}, title), form);
  let isBusy = false;
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    fill(outcome, quiet("Working…"));
    const shown = await action(fieldsOf(form)).catch(failure);
    isBusy = false;
    if (shown) fill(outcome, shown);
    else dialog.close();
  });
  dialog.addEventListener("close", () => dialog.remove());
  signal.addEventListener("abort", () => dialog.close());
  document.body.append(dialog);
  dialog.showModal();
  return { form, submit };
}
