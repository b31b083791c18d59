// Talks to the server. No request waits for ever, since a suspended server never closes its connections.

const READING = 12_000; // A little longer than the server waits for its store.
const WRITING = 60_000; // A correction may have to load the text model.

/** The server's own answer that a request cannot be met, as opposed to an outage. */
export class Refusal extends Error {}

// The token is kept by each tab alone, and never for good. A new tab gets it from one that is open.
const tabs = new BroadcastChannel("token");
let isAdmitted = false;

tabs.onmessage = ({ data: token }) => {
  const own = sessionStorage.getItem("token");
  if (!token && isAdmitted) tabs.postMessage(own);
  if (token && !isAdmitted && token !== own) {
    sessionStorage.setItem("token", token);
    refresh();
  }
};
if (!location.hash.includes("token=")) tabs.postMessage(null); // Now, since a hidden tab makes no request.

async function call(path, options, silence) {
  const headers = { Authorization: `Bearer ${encodeURIComponent(sessionStorage.getItem("token"))}` };
  let response, body;
  try {
    response = await fetch(`api/${path}`, { headers, ...options });
    body = response.headers.get("Content-Type") === "application/json" ? await response.json() : {};
  } catch {
    throw new Error(silence);
  }
  isAdmitted = response.status !== 401;
  if (response.ok) return body;
  if (!isAdmitted) {
    tabs.postMessage(null);
    throw new Error("Open the address that whoknows inspect printed, with its token.");
  }
  throw new (response.status === 400 ? Refusal : Error)(body.error ?? response.statusText);
}

export const SILENT = "The inspector does not answer. Is it still running?";

export function get(path, query = {}, signal = null) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => (value ?? "") !== ""));
  const signals = [AbortSignal.timeout(READING), signal].filter(Boolean);
  return call(`${path}?${given}`, { signal: AbortSignal.any(signals) }, SILENT);
}

export const post = (path, body) =>
  call(
    path,
    { method: "POST", body: JSON.stringify(body), signal: AbortSignal.timeout(WRITING) },
    "The inspector did not answer, so this may or may not have been done. Look before you try again.",
  );

/** Has the page ask again now, and not at its next round. */
export const refresh = () => dispatchEvent(new Event("refresh"));
