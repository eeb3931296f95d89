// Puts numbers, times and calls into few words.

export const ACTIONS = {
  refused: "Stopped",
  error: "Stopped with an error",
  ordered: "Stop ordered",
  dropped: "Dropped a call",
  recovered: "Recovered",
  observed: "Observed, not stopped",
  flagged: "Flagged",
};

export function tone(action) {
  return ["refused", "error", "ordered"].includes(action) ? "stopped" : action === "recovered" ? "allowed" : "looping";
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export function counted(number, noun) {
  return `${number < 1000 ? number : compact.format(number).toLowerCase()} ${noun}${number === 1 ? "" : "s"}`;
}

// `now` is the proxy's time, since the browser's clock may differ.
export function ago(time, now) {
  const minutes = (Date.parse(now) - Date.parse(time)) / 60000;
  if (minutes < 1) return "now";
  if (minutes < 60) return `${Math.floor(minutes)} min ago`;
  return minutes < 2880 ? `${Math.floor(minutes / 60)} h ago` : `${Math.floor(minutes / 1440)} days ago`;
}

function fields(text) {
  try {
    const value = JSON.parse(text);
    return value && typeof value === "object" && !Array.isArray(value) ? Object.entries(value) : null;
  } catch {
    return null;
  }
}

function plain(value, indent) {
  return typeof value === "string" ? value : JSON.stringify(value, null, indent);
}

export function brief(text) {
  return text.trim().slice(0, 240).replace(/\s+/g, " ");
}

export function briefArguments(text) {
  const pairs = fields(text);
  return brief(pairs ? pairs.map(([key, value], at) => (at ? `${key}=` : "") + plain(value)).join(" ") : text);
}

const FITS = 32;

// Harnesses wrap each result alike, and models begin each command with the same `cd`. In a line that has no room for
// all, such an opening would hide what differs. Returns a function that leaves out the one that most of `texts` share.
export function withoutOpening(texts) {
  const sorted = [...new Set(texts)].sort();
  const most = Math.max(4, Math.ceil(sorted.length * 0.7));
  let opening = "";
  for (let at = 0; at + most <= sorted.length; at++) {
    const [first, last] = [sorted[at], sorted[at + most - 1]];
    let length = 0;
    while (length < first.length && first[length] === last[length]) length++;
    const shared = first.slice(0, length).match(/^.*[ >'"=:]/)?.[0] ?? "";
    if (shared.length > opening.length) opening = shared;
  }
  const shortens = (text) => opening.length >= 12 && text.length > Math.max(FITS, opening.length);
  return (text) => (shortens(text) && text.startsWith(opening) ? `…${text.slice(opening.length)}` : text);
}

export function fullArguments(text) {
  return (
    fields(text)
      ?.map(([key, value]) => `${key}: ${plain(value, 2)}`)
      .join("\n") || text
  );
}
