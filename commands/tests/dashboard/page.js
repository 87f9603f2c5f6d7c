// Uses the dashboard in Chromium. browser.rs starts it, as `node page.js STORY JSON`.
// With RUSQUITTO_SCREENSHOTS set to a folder, it saves a picture of each view, wide in light and narrow in dark.

const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const axe = require("axe-core");
const mqtt = require("mqtt");
const { chromium } = require("playwright-core");
const description = require("../../../src/admin/routes/openapi.json");

/** @typedef {import("playwright-core").Page} Page */
/** @type {{url: string, port: number, admin: string, reader: string, markup: string}} */
const given = JSON.parse(process.argv[3]);
const { origin } = new URL(given.url);
const [WIDE, NARROW] = [
  { width: 1280, height: 800 },
  { width: 360, height: 740 },
];

/** @param {string} clientId @param {import("mqtt").IClientOptions} options */
const connect = (clientId, options = {}) =>
  mqtt.connectAsync(`mqtt://127.0.0.1:${given.port}`, { clientId, protocolVersion: 5, reconnectPeriod: 0, ...options });

/** @param {Page} page @param {string | RegExp} text @param {string} within */
const see = (page, text, within = "body") => page.locator(within).getByText(text).first().waitFor();

/** @param {Page} page @param {string} name @param {string} within */
const press = (page, name, within = "body") => page.locator(within).getByRole("button", { name, exact: true }).click();

/** @param {Page} page @param {string} text */
const row = (page, text) => page.getByRole("treeitem").filter({ has: page.getByText(text, { exact: true }) });

/** @param {Page} page @param {string} view @param {Record<string, string>} query */
const open = (page, view, query = {}) => page.goto(`${origin}/#/${view}?${new URLSearchParams(query)}`);

/** Nothing that axe-core objects to, nothing wider than the screen, and no markup come alive. @param {Page} page @param {string} name */
async function inspect(page, name) {
  console.log(name);
  await page.getByText("Loading…").first().waitFor({ state: "detached" });
  if (await page.evaluate("typeof axe === 'undefined'")) await page.evaluate(axe.source);
  for (const [colorScheme, size] of /** @type {const} */ ([
    ["dark", NARROW],
    ["light", WIDE],
  ])) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize(size);
    /** @type {import("axe-core").AxeResults} */
    const { violations } = await page.evaluate("axe.run({ preload: false, resultTypes: ['violations'] })");
    assert.deepEqual(
      violations.flatMap((it) => it.nodes.map((node) => `${it.id}: ${node.html}`)),
      [],
      name,
    );
    const folder = process.env.RUSQUITTO_SCREENSHOTS;
    if (folder) await page.screenshot({ path: `${folder}/${name}-${size.width}.png`, fullPage: true });
    assert.equal(await page.evaluate("document.documentElement.scrollWidth"), size.width, `${name} is too wide`);
  }
  assert.equal(await page.locator("img").count(), 0);
}

/** @param {Page} page @param {import("mqtt").MqttClient} plug */
async function browseTopics(page, plug) {
  await page.getByRole("link", { name: "Topics", exact: true }).click();
  await row(page, "home").getByText("3 topics").waitFor();
  await row(page, "home").focus();
  await page.keyboard.press("ArrowRight");
  await row(page, "kitchen").waitFor();
  for (const key of ["ArrowDown", "ArrowDown", "ArrowDown", "Enter"]) await page.keyboard.press(key);
  await see(page, '"serial": 12345678901234567890', "pre");
  await see(page, "From the history");
  await plug.publishAsync("home/kitchen", '{"temp":23.5,"unit":"C","serial":12345678901234567890}', {
    qos: 1,
    retain: true,
  });
  await see(page, '"temp": 23.5', "pre");
  assert.deepEqual(await page.locator("mark").allTextContents(), ['  "temp": 23.5,']);
  await see(page, "23.5", ".legend");
  await row(page, "kitchen").getByText("by plug").waitFor();
  await plug.publishAsync("home/motion", "passing", { qos: 1 });
  await row(page, "motion").getByText("/s").waitFor();
  await inspect(page, "topics");

  await page.reload();
  await see(page, '"temp": 23.5', "pre");
  await row(page, "frame").click();
  await see(page, "0000  00 ff 41", "pre");
  await page.getByRole("searchbox").fill("ONERROR");
  await page.keyboard.press("Enter");
  await row(page, `odd/${given.markup}`).click();
  await see(page, given.markup, "pre");
  await inspect(page, "search");
}

/** @param {Page} page @param {import("mqtt").MqttClient} panel */
async function publishAndClear(page, panel) {
  await press(page, "Publish…");
  await page.getByLabel("Topic", { exact: true }).fill("home/#");
  await press(page, "Publish", "dialog");
  await see(page, "wildcard", "dialog");
  await inspect(page, "publish");
  const arrival = new Promise((resolve) => panel.on("message", (topic, body) => topic === "home/new" && resolve(body)));
  await page.getByLabel("Topic", { exact: true }).fill("home/new");
  await page.locator("textarea").fill("01 ff");
  await page.getByLabel("Written as").selectOption("hex");
  await press(page, "Publish", "dialog");
  assert.deepEqual(await arrival, Buffer.from([1, 255]));
  await page.keyboard.press("Escape");

  await open(page, "topics", { topic: "old" });
  await row(page, "old").click();
  await row(page, "Show more").click();
  await row(page, "149").waitFor();
  await press(page, "Clear retained…");
  await see(page, "150 retained messages will be deleted");
  await inspect(page, "clear");
  // Enter in a field only looks again.
  await page.getByLabel("Older than").press("Enter");
  await see(page, "150 retained messages will be deleted");
  await press(page, "Clear", "dialog");
  await see(page, "Cleared 150 retained messages.");
  await page.keyboard.press("Escape");
  await row(page, "old").waitFor({ state: "detached" });
}

/** @param {Page} page @param {import("mqtt").MqttClient} odd */
async function manageClients(page, odd) {
  await page.getByRole("link", { name: "Clients", exact: true }).click();
  await see(page, given.markup, "table");
  await inspect(page, "clients");
  await page.getByRole("searchbox").fill("IMG");
  await page.keyboard.press("Enter");
  await page.getByRole("link", { name: "plug" }).waitFor({ state: "detached" });
  await page.getByRole("link", { name: given.markup }).click();
  await see(page, "Home/door", "table");
  await press(page, "Start trace");
  await see(page, "Tracing.");
  await odd.publishAsync("odd/traced", given.markup, { qos: 1 });
  await see(page, `no subscriber = ${given.markup}`, "[aria-label=Trace]");
  await see(page, "connected from", "[aria-label=Timeline]");
  await inspect(page, "client");
  await press(page, "Kick");
  await press(page, "Kick", "dialog");
  await see(page, "It has no session now");

  // A browser cannot put this id in a path.
  await open(page, "client", { id: ".." });
  await see(page, "offline", "dl");
  await press(page, "Forget");
  await press(page, "Forget", "dialog");
  await see(page, "Its session is deleted.");
  await page.getByText("offline", { exact: true }).waitFor({ state: "detached" });
}

/** @param {Page} page */
async function work(page) {
  const lasting = { clean: false, properties: { sessionExpiryInterval: 3600 } };
  const [plug, panel, odd] = await Promise.all(["plug", "panel", given.markup].map((id) => connect(id)));
  const [worker, dots] = await Promise.all(["worker", ".."].map((id) => connect(id, lasting)));
  await panel.subscribeAsync("home/#", { qos: 1 });
  await odd.subscribeAsync("Home/door");
  await worker.subscribeAsync("$share/workers/jobs/#", { qos: 1 });
  await Promise.all([worker.endAsync(), dots.endAsync()]);
  const kept = /** @type {const} */ ({ qos: 1, retain: true });
  await plug.publishAsync("jobs/1", "wait", { qos: 1 });
  await plug.publishAsync("home/door", "open", kept);
  await plug.publishAsync("home/frame", Buffer.from([0, 255, 65]), kept);
  await plug.publishAsync("home/kitchen", '{"temp":21.5,"unit":"C","serial":12345678901234567890}', kept);
  await odd.publishAsync(`odd/${given.markup}`, given.markup, kept);
  await Promise.all(Array.from({ length: 150 }, (_, n) => panel.publishAsync(`old/${n}`, "x", kept)));

  await page.goto(given.url);
  await see(page, given.markup, ".note.broken");
  assert.equal(page.url(), `${origin}/#/`);
  await inspect(page, "overview");

  await open(page, "topics", { topic: "home/door" });
  await page.getByRole("link", { name: "Why: who gets it?" }).click();
  await see(page, "1 subscriber: 1 would get it.");
  await see(page, given.markup, "[aria-label='Near misses']");
  await see(page, "received from", "[aria-label=Timeline]");
  await inspect(page, "why");
  await open(page, "groups");
  await see(page, "0 of 1");
  await inspect(page, "groups");
  await open(page, "realms");
  await see(page, "by the settings");
  await inspect(page, "realms");

  await browseTopics(page, plug);
  await publishAndClear(page, panel);
  await manageClients(page, odd);

  const tab = await page.context().newPage();
  await open(tab, "groups");
  await see(tab, "0 of 1");
}

/** @param {Page} page */
async function outage(page) {
  /** @param {string} token */
  const signIn = async (token) => {
    await page.getByLabel("Token").fill(token);
    await page.keyboard.press("Enter");
  };
  await page.goto(given.url);
  await signIn("wröng");
  await see(page, "not one of this broker's");
  await inspect(page, "sign-in");
  await signIn(given.reader);
  for (const [view, hint] of [
    ["", "No client has published yet"],
    ["clients", "No client is connected"],
    ["groups", "No group is in use"],
    ["why", "keeps no history"],
    ["client", "Search the clients"],
    ["topics", "No topics yet"],
  ]) {
    await open(page, view, view === "client" ? { id: "nobody" } : {});
    await see(page, hint);
    assert.equal(await page.getByRole("button", { name: /Publish|Kick|Clear/ }).count(), 0);
    await inspect(page, `empty-${view || "overview"}`);
  }
  await press(page, "Sign out");
  await signIn(given.admin);
  await see(page, "Publish…");

  console.log("stop the broker");
  await see(page, "The broker does not answer.");
  await inspect(page, "away");
  console.log("start the broker");
  await see(page, "The broker restarted at");
  // Not retained, so only a live view that has begun again can show it.
  const plug = await connect("plug");
  setInterval(() => plug.publish("back", "again"), 100);
  await row(page, "back").getByText("again").waitFor();
  assert.equal(await page.locator(".note.broken").count(), 0);
}

/** @param {Page} page */
async function cluster(page) {
  await page.goto(given.url);
  await see(page, "The totals are of 3 nodes");
  await connect("plug");
  await page.getByRole("link", { name: "Clients", exact: true }).click();
  await see(page, "node-0", "table");
  await page.getByRole("link", { name: "Nodes", exact: true }).click();
  await see(page, "serves this page", "table");

  console.log("freeze a node");
  await see(page, "The node node-2 does not answer", "header");
  await see(page, "does not answer", "table");
  await inspect(page, "nodes");
}

/** Only the page's own files and the documented API, and never a token in an address. @param {import("playwright-core").Request} request */
function isProper(request) {
  const url = new URL(request.url());
  const operation = description.paths[url.pathname]?.[request.method().toLowerCase()];
  const known = (operation?.parameters ?? []).map((it) => it.name ?? it.$ref.split("/").at(-1));
  const hasKnownQuery = [...url.searchParams.keys()].every((name) => known.includes(name));
  return url.origin === origin && (operation || url.pathname.startsWith("/page/")) && hasKnownQuery;
}

async function main() {
  const executablePath = execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  const args = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
  const browser = await chromium.launch({ executablePath, args });
  const page = await (await browser.newContext({ viewport: WIDE })).newPage();
  /** @type {string[]} */
  const faults = [];
  page.setDefaultTimeout(45_000);
  page.on("pageerror", (error) => faults.push(String(error.stack)));
  page.on("console", (it) => /Content Security|Trusted/.test(it.text()) && faults.push(it.text()));
  page.on("request", (it) => isProper(it) || faults.push(`${it.method()} ${it.url()}`));
  page.on("response", (it) => it.url().includes("/page/") && !it.ok() && faults.push(it.url()));
  try {
    await { work, outage, cluster }[process.argv[2]](page);
    assert.deepEqual(faults, []);
    console.log("done");
  } catch (error) {
    console.error(error, faults, await page.locator("body").innerText());
    process.exitCode = 1;
  }
  await browser.close();
  process.exit();
}

void main();
