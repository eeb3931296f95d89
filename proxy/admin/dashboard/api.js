// Talks to the JSON API. The upstream's own pages share our origin, and so our cookies and storage. The token therefore
// lives in the state of this page's history entries, which outlasts a reload and which no other page can read.

let token = history.state?.token ?? null;

export class SignedOut extends Error {}

export function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

// Takes the token, or the whole link that `serve` printed.
export function signIn(given) {
  const inLink = given.match(/#token=(.*)/);
  token = (inLink ? decoded(inLink[1]) : given).trim();
  keepToken();
}

// Each new entry needs it. A link's token leaves the address bar, and so any screenshot.
export function keepToken() {
  history.replaceState({ token }, "", location.hash.startsWith("#token=") ? location.pathname : location.href);
}

// Returns whether there was a token to forget.
export function signOut() {
  const had = token !== null;
  token = null;
  keepToken();
  return had;
}

// Resolves to null for what the proxy does not know.
export async function call(path, query = {}, method = "GET") {
  if (!token) throw new SignedOut();
  // A header takes bytes, and the proxy compares UTF-8.
  const headers = { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}` };
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value || value === 0));
  const url = `api/${path.map(encodeURIComponent).join("/")}?${given}`;
  const response = await fetch(url, { method, headers, signal: AbortSignal.timeout(40000) });
  if (response.status === 401) throw new SignedOut();
  if (response.status === 404) return null;
  if (response.ok) return response.json();
  const problem = await response.json().catch(() => ({}));
  throw new Error(typeof problem.detail === "string" ? problem.detail : `HTTP ${response.status}`);
}
