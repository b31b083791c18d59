// The one dialog. Everything that changes the store is done here, where no row can move under the pointer.

import { h } from "./dom.js";

const dialog = document.querySelector("dialog");
let follower = null;

/** Shows `parts`, and returns the element that holds them. `follow` is called with each refresh. */
export function open(heading, parts, follow = null) {
  const body = h("div.body", {}, parts);
  const dismiss = h("button.dismiss", { "aria-label": "Close", click: close }, "×");
  dialog.replaceChildren(h("h2", { id: "heading" }, heading), dismiss, body, h("p.error", { role: "alert" }));
  dialog.showModal();
  follower = follow;
  return body;
}

export const close = () => dialog.close();
export const refresh = () => dialog.open && follower?.().catch(complain);

/** A button that is off while `act` runs, and shows why if it fails. */
export function action(selector, label, act) {
  async function click({ currentTarget: button }) {
    button.disabled = true;
    await act().catch(complain);
    button.disabled = false;
  }
  return h(selector, { click }, label);
}

export const facts = (pairs) =>
  h(
    "dl",
    {},
    Object.entries(pairs).map(([term, value]) => value && [h("dt", {}, term), h("dd", {}, value)]),
  );

function complain(error) {
  dialog.querySelector(".error").textContent = error.message;
}
