// Asks the server for what the address names, about once a second, and redraws what has changed.

import * as address from "./address.js";
import * as api from "./api.js";
import * as decisions from "./decisions.js";
import { empty, h, update } from "./dom.js";
import * as frame from "./frame.js";
import * as list from "./list.js";
import * as overview from "./overview.js";
import * as panel from "./panel.js";
import * as pause from "./pause.js";
import * as review from "./review.js";
import * as status from "./status.js";
import * as tasks from "./tasks.js";

const PAUSE = 1000;
const TYPING = 150;

/** Each has `load` and `draw`, and `drawOpen` for the panel, with `loadOpen` if that needs more. */
const VIEWS = new Map(Object.entries({ overview, decisions, review, tasks }));

const main = document.querySelector("main");
let round = new AbortController();
let lastDrawn;

/** The address, with what it leaves open filled in. */
function locate(stores) {
  const at = address.read();
  const first = (test) => String(Math.max(0, stores.findIndex(test)));
  const anyOpen = stores.some(({ state }) => state === "open");
  const usual = first(({ state }) => (anyOpen ? state === "open" : state !== "missing"));
  const store = Object.keys(stores).includes(at.store) ? at.store : usual;
  const team = at.team ?? stores[store].teams[0];
  // Or a reload would show another team, once one with an earlier name has come.
  if (team !== at.team) history.replaceState(null, "", address.changed({ store, team }));
  return { ...at, view: VIEWS.has(at.view) ? at.view : "overview", store, team };
}

async function refresh(get) {
  const stores = await get("stores");
  const at = locate(stores);
  const [view, store] = [VIEWS.get(at.view), stores[at.store]];
  const hasTeam = view.needsTeam && store.teams.includes(at.team);
  const show = (data, draw) => {
    const key = JSON.stringify([at, stores, data, pause.fault]);
    const top = h("div.place", {}, frame.drawStore(at, stores), hasTeam && pause.drawSwitch(at, store));
    if (key !== lastDrawn) update(main, top, hasTeam && pause.drawNotice(at, store), draw());
    lastDrawn = key;
  };
  if (store.state === "failed") {
    if (lastDrawn === undefined || stores.length > 1) show(null, () => null); // To offer the other store.
    throw new Error(store.error);
  }
  frame.drawHeader(at, store);
  if (store.state !== "open" || (view.needsTeam && !hasTeam)) {
    show(null, () => (store.state === "open" ? frame.drawNoTeam(at) : frame.drawNoStore(store)));
    list.forget();
    panel.turnTo(null);
    return store.state === "open";
  }
  const [data, item] = await Promise.all([
    view.load(get, at).catch(refused),
    at.open && view.loadOpen?.(get, at).catch(refused),
  ]);
  if (data instanceof api.Refusal) {
    show(null, () => frame.drawBadAddress(at, data.message));
    panel.turnTo(null);
    return true;
  }
  show(data, () => view.draw(data, at));
  turnPanel();
  if (item instanceof api.Refusal) panel.show(() => ({ heading: "Not found", body: empty(item.message) }));
  else if (at.open) panel.show((state) => view.drawOpen(item, data, at, state));
  return true;
}

function refused(error) {
  if (error instanceof api.Refusal) return error;
  throw error;
}

function turnPanel() {
  const { view, open, topic } = address.read();
  panel.turnTo(open && JSON.stringify([view, open, topic]));
}

/** Drops the round under way, whose answers are about another address, and starts again after `delay`. */
function restart(delay) {
  round.abort();
  const { signal } = (round = new AbortController());
  const get = (path, query) => api.get(path, query, signal);
  setTimeout(async () => {
    if (signal.aborted || document.hidden) return;
    status.asked();
    const outcome = await refresh(get).catch((error) => error);
    if (signal.aborted) return;
    if (outcome instanceof Error) status.failed(outcome);
    else status.answered(outcome);
    restart(PAUSE);
  }, delay);
}

addEventListener("hashchange", () => {
  turnPanel();
  restart(document.activeElement.matches("input") ? TYPING : 0);
});
document.addEventListener("visibilitychange", () => {
  status.paused();
  restart(0);
});
addEventListener("refresh", () => restart(0));
address.read();
restart(0);
