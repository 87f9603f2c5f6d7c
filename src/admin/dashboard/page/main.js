// Signs in, shows the view that the address names, and says when the broker is away.

import { addressOf, current } from "./address.js";
import { ApiError, get } from "./api.js";
import { fill, find, h, patch } from "./dom.js";
import { clock, messageOf } from "./format.js";
import { Monitor } from "./monitor.js";
import { setToken, shareBetweenTabs, takeTokenFromAddress, token } from "./token.js";
import { client } from "./views/client.js";
import { clients } from "./views/clients.js";
import { groups } from "./views/groups.js";
import { nodes } from "./views/nodes.js";
import { overview } from "./views/overview.js";
import { realms } from "./views/realms.js";
import { topics } from "./views/topics.js";
import { why } from "./views/why.js";
import { button, failure, fieldsOf, input, labelled, link, missing, note, quiet } from "./widgets.js";

/** @typedef {(context: import("./widgets.js").Context) => import("./dom.js").Child[]} View */

/** @type {Map<string, View>} */
const VIEWS = new Map(Object.entries({ "": overview, topics, clients, client, groups, realms, nodes, why }));
const TABS = { "": "Overview", topics: "Topics", clients: "Clients", groups: "Groups", realms: "Realms", why: "Why" };

const [main, banner, silence] = [find("main"), find("#connection"), find("#silence")];
let [session, visit] = [new AbortController(), new AbortController()];
/** @type {Monitor | null} */
let monitor = null;
/** @type {string | null} */
let shownView = null;

/** @type {View} */
const unknown = () => [h("h1", {}, "No such view"), quiet(link("", {}, "Go to the overview"))];

function show() {
  if (!monitor) return;
  visit.abort();
  visit = new AbortController();
  const { view, query } = current();
  const focused = view === shownView ? document.activeElement?.getAttribute("name") : null;
  const tabs = Object.entries(monitor.status.node ? { ...TABS, nodes: "Nodes" } : TABS).map(([tab, label]) => {
    const isCurrent = tab === (view === "client" ? "clients" : view);
    return h("a", { href: addressOf(tab), "aria-current": isCurrent && "page" }, label);
  });
  patch(find("nav"), ...tabs);
  fill(main, ...(VIEWS.get(view) ?? unknown)({ query, signal: visit.signal, monitor }));
  const heading = find("h1");
  document.title = `${heading.firstChild?.textContent} · rusquitto`;
  heading.tabIndex = -1;
  ((focused && find(`main [name="${CSS.escape(focused)}"]`)) || heading).focus();
  shownView = view;
}

function end() {
  session.abort();
  visit.abort();
  [monitor, shownView] = [null, null];
  for (const part of [find("nav"), find("#session"), banner, silence]) fill(part);
}

/** @param {unknown} [refusal] */
function signIn(refusal) {
  end();
  setToken(null);
  const field = input("token", "", { type: "password", required: true, autocomplete: "current-password" });
  const form = h("form", { class: "bar" }, labelled("Token", field), h("button", { class: "main" }, "Sign in"));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    setToken(fieldsOf(form).token?.trim() ?? null);
    void start();
  });
  const help = quiet(
    "Enter the broker's http.admin_token, or its http.read_token to look without changing anything. ",
    "With rusquitto dashboard, open the whole address that it printed.",
  );
  const problem = refusal !== undefined && h("div", { role: "alert" }, failure(refusal));
  fill(main, h("div", { class: "login" }, h("h1", {}, "Sign in"), help, form, problem));
  document.title = "Sign in · rusquitto";
  field.focus();
}

/** @param {unknown} error */
const isTokenRefused = (error) => error instanceof ApiError && [401, 403].includes(error.status);

/** @param {unknown} error */
function showAbsence(error) {
  const cause = error instanceof ApiError && error.status === 503 ? ` It says: ${messageOf(error)}.` : "";
  const remedy =
    error instanceof ApiError && error.status === 502
      ? "Start it again with rusquitto serve."
      : "Check that it runs, and rusquitto dashboard too if that gave you this address.";
  const text = `${remedy}${cause} This page keeps trying, and what it shows meanwhile is old.`;
  patch(banner, note("broken", h("b", {}, "The broker does not answer."), text));
}

/** @param {Monitor} watched @param {AbortSignal} signal */
function watch(watched, signal) {
  /** @param {string} event @param {() => void} listener */
  const on = (event, listener) => watched.addEventListener(event, listener, { signal });
  on("trouble", () => (isTokenRefused(watched.failure) ? signIn(watched.failure) : showAbsence(watched.failure)));
  on("reading", () => banner.querySelector(".broken")?.remove());
  on("reading", () => {
    const text = missing(watched.status.silent_nodes);
    patch(silence, text !== "" && note("doubt", `${text} `, link("nodes", {}, "See the nodes")));
  });
  on("restart", () => {
    const text = `The broker restarted at ${clock(Date.now() - watched.status.uptime_seconds * 1000)}.`;
    const dismiss = button("Dismiss", () => fill(banner));
    fill(banner, note("doubt", `${text} Its counts begin again.`, dismiss));
  });
}

async function start() {
  if (!token()) return signIn();
  end();
  session = new AbortController();
  const { signal } = session;
  try {
    const { read_only: readOnly } = await get("access", {}, signal);
    monitor = new Monitor(await get("status", {}, signal), readOnly, signal);
  } catch (error) {
    if (signal.aborted) return;
    if (isTokenRefused(error)) return signIn(error);
    showAbsence(error);
    fill(main, h("h1", {}, "Waiting for the broker"));
    setTimeout(() => signal.aborted || start(), 1000);
    return;
  }
  watch(monitor, signal);
  const signOut = button("Sign out", () => signIn());
  fill(find("#session"), monitor.readOnly && h("span", {}, "Read-only"), signOut);
  show();
}

addEventListener("hashchange", () => {
  const before = token();
  takeTokenFromAddress();
  if (token() === before) show();
  else void start();
});
takeTokenFromAddress();
shareBetweenTabs(start);
void start();
