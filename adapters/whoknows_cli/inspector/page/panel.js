// The panel for the open item. Everything that changes the store is done here, where no row can move.

import * as address from "./address.js";
import { refresh } from "./api.js";
import { h, update } from "./dom.js";

const dialog = document.querySelector("dialog");
let content, warning, state, isPressedOutside;

/** Opens the panel for `item`, or closes it if there is none. Nothing is carried over from another item. */
export function turnTo(item) {
  if (!item) {
    state = null;
    return dialog.close();
  }
  if (item === state?.item) return;
  state = { item };
  show(() => ({ heading: "Loading…" }));
  if (!dialog.open) dialog.showModal();
}

/** `draw` is given what the person has done so far, and returns a `heading`, a `body` and `actions`. */
export function show(draw) {
  content = draw;
  redraw();
}

/** The page's own warning is behind the panel, so it is repeated here. */
export function warn(text) {
  if (text === warning) return;
  warning = text;
  redraw();
}

/** Returns a function that remembers more, unless the person has done something else by then. */
export function remember(changes) {
  const own = Object.assign(state, changes, { latest: changes });
  redraw();
  return (more) => own === state && own.latest === changes && remember(more);
}

function redraw() {
  if (!state) return;
  const { heading, body, actions } = content(state);
  const hadFocus = dialog.contains(document.activeElement);
  const dismiss = h("button.dismiss", { "aria-label": "Close", onclick: () => dialog.close() }, "×");
  update(
    dialog,
    h("div.top", {}, h("h2", { id: "heading" }, heading), dismiss),
    h("div.body", { tabindex: 0, role: "group", "aria-label": "Details", autofocus: "" }, body),
    h(
      "div.bottom",
      {},
      h("p.warning", {}, warning),
      h("p.error", { role: "alert" }, state.error),
      actions && h("div.actions", {}, actions),
    ),
  );
  // Never to the button that has taken the place of the one that was pressed.
  if (hadFocus && !dialog.contains(document.activeElement)) dialog.querySelector(".body").focus();
}

/** A button that is off while `act` runs. What `act` returns is remembered, and what it throws is shown. */
export function action(selector, label, act, { enabled = true } = {}) {
  const own = state;
  const isOff = !enabled || Boolean(own.isBusy);
  async function onclick() {
    if (isOff) return;
    remember({ isBusy: true, error: null });
    const changes = await Promise.resolve(act()).catch(({ message }) => ({ error: message }));
    Object.assign(own, { isBusy: false }, changes); // Another item may be open by now.
    redraw();
    refresh();
  }
  return h(selector, { onclick, "aria-disabled": isOff, "data-key": [label].flat()[0] }, label);
}

dialog.addEventListener("close", () => state && !dialog.open && address.amend({ open: null, topic: null }));

// The second half of a double click was aimed at whatever was there before the first.
dialog.addEventListener("click", (event) => event.detail > 1 && ignore(event), { capture: true });

// Only a press on the backdrop closes it. A drag that selects text may end there too.
dialog.addEventListener("pointerdown", ({ target }) => (isPressedOutside = target === dialog));
dialog.addEventListener("click", ({ target }) => isPressedOutside && target === dialog && dialog.close());

function ignore(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}
