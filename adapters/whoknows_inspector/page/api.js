// Talks to the server. The token comes in the address, and is moved out of sight.

function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    sessionStorage.setItem("token", token);
    history.replaceState(null, "", location.pathname);
  }
}
takeToken();
addEventListener("hashchange", takeToken);

async function call(path, options) {
  const headers = { Authorization: `Bearer ${encodeURIComponent(sessionStorage.getItem("token"))}` };
  const response = await fetch(`api/${path}`, { headers, ...options }).catch(() => {
    throw new Error("The inspector does not answer. Is it still running?");
  });
  if (response.ok) return response.json();
  if (response.status === 401)
    throw new Error("Open the address that whoknows inspect printed, with its token.");
  const refusal = await response.json().catch(() => ({ error: response.statusText }));
  throw new Error(refusal.error);
}

export const get = (path, query) => call(`${path}?${new URLSearchParams(query)}`);
export const post = (path, body) => call(path, { method: "POST", body: JSON.stringify(body) });
