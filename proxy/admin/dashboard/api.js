// Talks to the JSON API. The token lives in this tab's storage only, as the upstream's own pages share our origin.

const KEY = "loopbreak-token";

export class SignedOut extends Error {}

export function signIn(token) {
  sessionStorage.setItem(KEY, token);
}

export function hasToken() {
  return Boolean(sessionStorage.getItem(KEY));
}

// Resolves to null for what the proxy does not know.
export async function call(path, method = "GET") {
  if (!hasToken()) throw new SignedOut();
  // A header takes bytes, and the proxy compares UTF-8.
  const token = String.fromCharCode(...new TextEncoder().encode(sessionStorage.getItem(KEY)));
  const headers = { Authorization: `Bearer ${token}` };
  const response = await fetch(`api/${path}`, { method, headers, signal: AbortSignal.timeout(15000) });
  if (response.status === 401) throw new SignedOut();
  if (response.status === 404) return null;
  if (response.ok) return response.json();
  const problem = await response.json().catch(() => ({}));
  throw new Error(problem.detail ?? `HTTP ${response.status}`);
}
