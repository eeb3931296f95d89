// Polls the API, and draws what the address names: #/conversations/ID or #/incidents/KEY.

import { call, hasToken, SignedOut, signIn } from "./api.js";
import { showConversation, showIncident, showNothing } from "./detail.js";
import { el, setText, sync } from "./dom.js";
import { conversationRows, incidentKey, incidentRows, needsLook } from "./lists.js";

const POLL_MS = 1000;
const HIDDEN_POLL_MS = 10000; // only the tab's title can be seen
const INCIDENTS_MS = 3000;
const FEW = 100;
const MOST = 500;
const $ = (id) => document.getElementById(id);
const wide = matchMedia("(min-width: 860px)");

const known = { proxy: null, conversations: null, incidents: null, detail: null };
const troubles = { polling: null, ordering: null };
// Where the address names nothing, a wide page shows the first row, and stays with it when the order changes.
const defaults = { conversations: null, incidents: null };
let limit = FEW;
let incidentsAt = -Infinity;
let round = 0;
let timer;

function place() {
  const [, name, id] = location.hash.split("/");
  const tab = name === "incidents" ? name : "conversations";
  return { tab, named: Boolean(id), id: id ? decoded(id) : wide.matches ? defaults[tab] : null };
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

async function poll() {
  const mine = ++round;
  clearTimeout(timer);
  try {
    const incidentsDue = place().tab === "incidents" || performance.now() - incidentsAt > INCIDENTS_MS;
    const [proxy, conversations, incidents] = await Promise.all([
      call("status"),
      call(`conversations?strips=true&limit=${limit}`),
      incidentsDue ? call(`incidents?limit=${place().tab === "incidents" ? limit : 0}`) : known.incidents,
    ]);
    if (mine !== round) return;
    if (!proxy) throw new Error("HTTP 404");
    if (incidentsDue) incidentsAt = performance.now();
    Object.assign(known, { proxy, conversations, incidents });
    defaults.conversations ??= conversations.conversations[0]?.id;
    defaults.incidents ??= incidents.incidents.map(incidentKey)[0];
    const detail = await fetchDetail();
    if (mine !== round) return;
    known.detail = detail;
    troubles.polling = null;
  } catch (error) {
    if (mine !== round) return;
    if (error instanceof SignedOut) return askForToken();
    troubles.polling = "The proxy does not answer, so this page may be out of date. Trying again.";
  }
  timer = setTimeout(poll, document.hidden ? HIDDEN_POLL_MS : POLL_MS);
  draw();
}

async function fetchDetail() {
  const { tab, id, named } = place();
  if (tab !== "conversations" || !id) return null;
  const listed = known.conversations.conversations.find((one) => one.id === id);
  const version = listed && JSON.stringify([listed, known.incidents.total]);
  if (version && known.detail?.version === version) return known.detail;
  const conversation = await call(`conversations/${encodeURIComponent(id)}`);
  if (!conversation && !named) defaults.conversations = null;
  return { id, version, conversation };
}

async function order(id, verb) {
  try {
    const done = await call(`conversations/${encodeURIComponent(id)}/${verb}`, "POST");
    troubles.ordering = done ? null : `Could not ${verb} it: it is no longer in memory.`;
  } catch (error) {
    troubles.ordering = `Could not ${verb} it: ${error.message}`;
  }
  await poll();
}

function askForToken() {
  document.body.dataset.screen = "sign-in";
  sync($("notices"), []);
  $("refused").hidden = !hasToken();
  $("token").focus();
}

function draw() {
  const notices = [troubles.polling, troubles.ordering, known.proxy?.settings_problem];
  sync(
    $("notices"),
    notices.map((text) => text && [text, () => el("p.notice", {}, text)]),
  );
  if (!known.proxy) return;
  const { tab, id, named } = place();
  const alarming = known.conversations.conversations.filter(needsLook).length;
  document.title = alarming ? `(${alarming}) loopbreak` : "loopbreak";
  document.body.dataset.screen = known[tab].total || named ? (named ? "detail" : "list") : `no-${tab}`;
  setText($("upstream"), `Upstream ${known.proxy.upstream} · mode ${known.proxy.mode}`);
  for (const name of ["conversations", "incidents"]) {
    $(`tab-${name}`).ariaCurrent = name === tab ? "page" : null;
    setText($(`tab-${name}`).lastChild, known[name].total ? known[name].total.toLocaleString() : "");
  }
  drawList(tab, id);
  drawDetail(tab, id);
}

function drawList(tab, id) {
  const all = known[tab][tab];
  const words = $("filter").value.toLowerCase().split(/\s+/);
  const found = all.filter((one) => words.every((word) => searched(one).includes(word)));
  const more = known[tab].total > limit;
  sync($("list"), [
    ...(tab === "incidents" ? incidentRows : conversationRows)(found, id, known.proxy.time),
    all.length > 0 && !found.length && ["none", () => el("p.aside", {}, "Nothing matches the filter.")],
    more && ["more", showMore, limit],
  ]);
}

function searched(one) {
  const { task, model, harness, id, conversation, session, profile, status, action, rule, verdict } = one;
  const names = [task, model, harness, id, conversation, session, profile];
  return [...names, status, action, rule, verdict?.rule].join(" ").toLowerCase();
}

function showMore(shown) {
  const click = () => {
    limit = MOST;
    poll();
  };
  return el("p.aside", {}, `These are the latest ${shown}. `, shown < MOST && el("button", { click }, "Show more"));
}

function drawDetail(tab, id) {
  if (tab === "incidents") {
    const incident = known.incidents.incidents.find((one) => incidentKey(one) === id);
    if (incident) showIncident(id, incident);
    else showNothing(tab, id && known.incidents.incidents.length ? "This incident is not among the latest." : "");
  } else if (!id) {
    showNothing(tab, "");
  } else if (known.detail?.id === id) {
    if (known.detail.conversation) showConversation(known.detail.conversation, order);
    else showNothing(tab, "This conversation is no longer in memory. A restart or the memory's limits erased it.");
  } else {
    showNothing(tab, ""); // or its buttons would act on the conversation that was shown before
  }
}

function navigated() {
  if (location.hash.startsWith("#token=")) {
    signIn(decoded(location.hash.slice("#token=".length)));
    history.replaceState(null, "", location.pathname); // out of the address bar, and of any screenshot
  }
  troubles.ordering = null;
  draw();
  poll();
}

$("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  signIn($("token").value.trim());
  $("token").value = "";
  poll();
});
$("filter").addEventListener("input", draw);
addEventListener("hashchange", navigated);
wide.addEventListener("change", poll);
document.addEventListener("visibilitychange", () => document.hidden || poll());
setText($("base-url"), `export OPENAI_BASE_URL=${new URL("../v1", location.href)}`);
navigated();
