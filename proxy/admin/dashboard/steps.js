// A conversation as one line a step, with the verdict at the point where it was given.

import { el } from "./dom.js";
import { ACTIONS, brief, briefArguments, fullArguments, tone, withoutOpening } from "./words.js";

const HUES = 6;
const SPEAKERS = { person: "Person", harness: "Harness", answer: "Model", refusal: "loopbreak" };

export function stepParts(conversation) {
  const { lines, verdict } = conversation;
  const families = familiesOf(lines);
  const briefly = briefer(lines.filter((line) => line.kind === "step"));
  const seen = new Map();
  const parts = lines.map((line) => {
    const place = `${line.kind} ${line.at}`;
    seen.set(place, (seen.get(place) ?? 0) + 1);
    const key = `${conversation.id} ${place} ${seen.get(place)}`;
    return line.kind === "step" ? [key, step, line, briefly(line), families.get(line.step)] : [key, message, line];
  });
  if (verdict && verdict.turn >= (lines[0]?.at ?? 0)) {
    const incident = conversation.incidents.find((one) => one.rule === verdict.rule && one.reason === verdict.reason);
    const after = lines.findIndex((line) => follows(line, verdict));
    const at = after < 0 ? lines.length : after;
    // The verdict says all that its own refusal does.
    const replaced = lines[at]?.kind === "refusal" && lines[at].at === verdict.turn ? 1 : 0;
    parts.splice(at, replaced, ["verdict", finding, verdict, incident]);
  }
  const missing = (lines.find((line) => line.kind === "step")?.step ?? 1) - 1;
  return [
    missing > 0 && ["missing", aside, `The first ${missing} steps are no longer kept.`],
    ...parts,
    conversation.busy && ["busy", () => el("p.aside.busy", {}, "The model is replying")],
  ];
}

function briefer(steps) {
  const briefs = new Map(
    steps.map((line) => [line, [briefArguments(line.arguments), line.result && brief(line.result)]]),
  );
  const [call, result] = [0, 1].map((at) =>
    withoutOpening([...briefs.values()].map((pair) => pair[at]).filter(Boolean)),
  );
  return (line) => {
    const [called, returned] = briefs.get(line);
    return { call: call(called), result: returned && result(returned) };
  };
}

// A rule gives its verdict before the reply of that turn goes out. An order or the judge comes after it.
function follows(line, verdict) {
  const early = !["ordered", "flagged"].includes(verdict.action) && !["person", "harness"].includes(line.kind);
  return line.at > verdict.turn || (line.at === verdict.turn && early);
}

// Steps that repeat one another share the number of the first, and a colour.
function familiesOf(lines) {
  const families = new Map();
  let count = 0;
  for (const line of lines.filter((line) => line.like !== null && !line.new)) {
    if (!families.has(line.like)) families.set(line.like, { first: line.like, hue: count++ % HUES });
    families.set(line.step, families.get(line.like));
  }
  return families;
}

export function aside(text) {
  return el("p.aside", {}, text);
}

function step(line, short, family) {
  const repeats = family && family.first !== line.step;
  const mark = repeats ? `= ${family.first}` : line.new ? "new" : "";
  const about = repeats ? `Like step ${family.first}` : line.new ? "Brought something new" : null;
  return el(
    "details.step",
    { "data-hue": family?.hue, "data-repeat": Boolean(repeats) },
    el(
      "summary",
      {},
      el("span.number", {}, line.step),
      el("span.mark", { title: about }, mark),
      el("span.intent", {}, brief(line.text)),
      callOf(line.tool, short.call),
      resultOf(short.result),
    ),
    whole({ Intent: line.text, [line.tool || "Call"]: fullArguments(line.arguments), Result: line.result }),
  );
}

function callOf(name, text) {
  return el("code.call", {}, el("i", {}, brief(name)), " ", text);
}

function resultOf(result) {
  if (result) return el("code.result", {}, result);
  return el("span.result.none", {}, result === null ? "no result yet" : "no output");
}

function whole(texts) {
  const given = Object.entries(texts).filter(([, text]) => text);
  return el(
    "dl",
    {},
    given.flatMap(([name, text]) => [el("dt", {}, name), el("dd", {}, el("pre", {}, text))]),
  );
}

function message(line) {
  return el(
    "details.message",
    { "data-kind": line.kind },
    el("summary", {}, el("span.speaker", {}, SPEAKERS[line.kind]), el("span", {}, brief(line.text) || "(nothing)")),
    whole({ Text: line.text }),
  );
}

export function finding(verdict, incident) {
  const called = (call) => callOf(call.name, briefArguments(call.arguments));
  const refused = (incident?.refused ?? []).map((call) => el("li", {}, called(call)));
  const calls = tallied(incident?.calls ?? []).map(([call, times]) =>
    el("li.pair", {}, el("span.times", {}, `${times}×`), called(call), resultOf(call.result ?? "")),
  );
  const ran = ["observed", "flagged"].includes(verdict.action);
  return el(
    "section.finding",
    { "data-tone": tone(verdict.action) },
    el("h3", {}, ACTIONS[verdict.action] ?? verdict.action, el("code", {}, verdict.rule)),
    el("p", {}, verdict.reason),
    el(
      "dl",
      {},
      calls.length > 0 && [el("dt", {}, "Evidence"), el("dd", {}, el("ul", {}, calls))],
      refused.length > 0 && [el("dt", {}, ran ? "Let through" : "Not run"), el("dd", {}, el("ul", {}, refused))],
    ),
  );
}

function tallied(calls) {
  const counts = new Map();
  for (const call of calls) {
    const key = JSON.stringify(call);
    counts.set(key, [call, (counts.get(key)?.[1] ?? 0) + 1]);
  }
  return [...counts.values()];
}
