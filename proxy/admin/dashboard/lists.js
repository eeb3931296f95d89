// The rows on the left: conversations, or incidents.

import { el } from "./dom.js";
import { ACTIONS, ago, briefArguments, counted, tone } from "./words.js";

const ALARMING = ["stopped", "looping", "suspect"];

export function needsLook(conversation) {
  return conversation.live && ALARMING.includes(conversation.status);
}

export function incidentKey(incident) {
  return `${incident.conversation}-${Date.parse(incident.time)}`;
}

export function pill(status, text) {
  return el("span.pill", { "data-tone": status }, text);
}

export function strip(letters) {
  const marks = [...(letters ?? "")];
  const count = (letter) => marks.filter((mark) => mark === letter).length;
  const label = `${count("n")} new and ${count("r")} repeated in the latest steps`;
  return el(
    "span.strip",
    { role: "img", "aria-label": label, title: label },
    marks.map((mark) => el(`i.${mark}`)),
  );
}

export function conversationRows(conversations, chosen, now) {
  const group = (one) => (needsLook(one) ? "Needs a look" : one.live ? "Live" : "Earlier");
  return grouped(conversations, group, (one) => [
    one.id,
    conversationRow,
    one,
    one.id === chosen,
    ago(one.updated, now),
  ]);
}

export function incidentRows(incidents, chosen, now) {
  const day = (one) => new Date(one.time).toLocaleDateString(undefined, { dateStyle: "medium" });
  return grouped(incidents, day, (one) => {
    const key = incidentKey(one);
    return [key, incidentRow, one, key === chosen, ago(one.time, now)];
  });
}

function grouped(items, groupOf, part) {
  return items.flatMap((item, at) => {
    const group = groupOf(item);
    const opens = at === 0 || groupOf(items[at - 1]) !== group;
    return [opens && [`group ${group}`, (title) => el("h2", {}, title), group], part(item)];
  });
}

function row(path, chosen, ...lines) {
  return el(
    "a.row",
    { href: `#/${path}`, "aria-current": chosen && "true" },
    lines.map((line) => el("div", {}, line)),
  );
}

function conversationRow(one, chosen, when) {
  const size = [counted(one.steps, "step"), one.tokens && counted(one.tokens, "token")].filter(Boolean).join(" · ");
  return row(
    `conversations/${encodeURIComponent(one.id)}`,
    chosen,
    [el("b", {}, one.task || `Conversation ${one.id}`), pill(one.status, one.status)],
    [el("small", {}, [one.model, one.harness].filter(Boolean).join(" · ")), el("small", {}, when)],
    [strip(one.strip), el("small", {}, size)],
  );
}

function incidentRow(one, chosen, when) {
  const call = one.refused?.[0] ?? one.calls?.at(-1);
  return row(
    `incidents/${encodeURIComponent(incidentKey(one))}`,
    chosen,
    [el("b", {}, one.rule), pill(tone(one.action), (ACTIONS[one.action] ?? one.action).split(/[ ,]/)[0])],
    [call ? el("code", {}, `${call.name} ${briefArguments(call.arguments)}`) : el("span", {}, one.reason)],
    [el("small", {}, [one.model, one.harness].filter(Boolean).join(" · ")), el("small", {}, when)],
  );
}
