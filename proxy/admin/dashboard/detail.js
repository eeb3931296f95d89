// The pane on the right: one conversation with its buttons, or one incident.

import { el, sync } from "./dom.js";
import { pill } from "./lists.js";
import { aside, finding, stepParts } from "./steps.js";
import { counted } from "./words.js";

const STOP = "End the reply in flight, and refuse until a person's next turn";
const head = el("header");
const body = el("div.steps");
const foot = el("footer");
document.getElementById("detail").append(head, body, foot);
let shown = null;

function show(key, heads, parts, foots = []) {
  // Like a terminal, it follows new steps unless the reader has scrolled up or opened a line.
  const atEnd = body.scrollHeight - body.scrollTop - body.clientHeight < 24;
  const follows = key !== shown || (atEnd && !body.querySelector("[open]"));
  const height = body.scrollHeight;
  sync(head, heads);
  sync(body, parts);
  sync(foot, foots);
  if (follows && (key !== shown || body.scrollHeight !== height)) body.scrollTop = body.scrollHeight;
  shown = key;
}

export function showNothing(tab, text) {
  show(null, [["back", back, tab]], [["nothing", aside, text]]);
}

export function showConversation(one, order) {
  const flagged = one.status === "stopped" || one.status === "looping" || (one.status === "suspect" && one.doubt >= 1);
  const canStop = one.status !== "stopped" && !["observe", "off"].includes(one.mode);
  show(
    one.id,
    [
      ["back", back, "conversations"],
      ["title", title, one.task || `Conversation ${one.id}`, one.status],
      ["buttons", buttons, order, one.id, canStop, flagged, one.mode],
      [
        "facts",
        facts,
        {
          Model: one.model,
          Harness: one.harness,
          Mode: one.mode,
          State: one.state,
          Size: [counted(one.steps, "step"), one.tokens && counted(one.tokens, "token")].filter(Boolean).join(", "),
        },
      ],
      ["names", facts, { Id: one.id, Session: one.session, Parent: one.parent_session, Profile: one.profile }],
    ],
    stepParts(one),
    [one.status === "allowed" && [`allowed ${one.id}`, allowed, one.yaml]],
  );
}

export function showIncident(key, one) {
  const link = (id) => el("a.button", { href: `#/conversations/${encodeURIComponent(id)}` }, "Open the conversation");
  const time = new Date(one.time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
  const fresh = key !== shown;
  show(
    key,
    [
      ["back", back, "incidents"],
      ["title", title, `Incident of ${time}`],
      ["link", link, one.conversation],
      ["facts", facts, { Model: one.model, Harness: one.harness, API: one.api, Profile: one.profile }],
      ["names", facts, { Conversation: one.conversation, Session: one.session, Parent: one.parent_session }],
    ],
    [
      ["verdict", finding, one, one],
      ["line", (line) => el("pre.logged", {}, JSON.stringify(line, null, 2)), one],
    ],
  );
  if (fresh) body.scrollTop = 0;
}

function back(tab) {
  return el("a.back", { href: `#/${tab}` }, `← All ${tab}`);
}

function title(text, status) {
  return el("div.title", {}, el("h1", { title: text }, text), status && pill(status, status));
}

function facts(values) {
  const given = Object.entries(values).filter(([, value]) => value);
  return el(
    "dl.facts",
    {},
    given.map(([name, value]) => el("div", {}, el("dt", {}, name), el("dd", {}, value))),
  );
}

function buttons(order, id, canStop, canAllow, mode) {
  return el(
    "div.buttons",
    {},
    button("Allow", "Let the flagged pattern go on in this conversation", canAllow, () => order(id, "allow")),
    button("Stop", mode === "observe" ? "Observe mode changes no reply" : STOP, canStop, () => order(id, "stop")),
  );
}

function button(label, about, enabled, click) {
  return el(`button.${label.toLowerCase()}`, { title: about, disabled: !enabled, click }, label);
}

function allowed(yaml) {
  const text = yaml && el("pre", {}, yaml);
  const copy = async ({ target }) => {
    getSelection().selectAllChildren(text);
    // Only a secure page has the clipboard's API.
    await (navigator.clipboard?.writeText(yaml) ?? document.execCommand("copy"));
    target.textContent = "Copied";
  };
  return el(
    "details.allowed",
    { open: true },
    el(
      "summary",
      {},
      el("b", {}, "Allowed in this conversation. "),
      "An agent that has halted goes on at its next request.",
      yaml && " To make it permanent, merge this into your settings:",
    ),
    yaml && el("div", {}, text, el("button", { click: copy }, "Copy")),
  );
}
