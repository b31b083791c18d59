// What is round every view: the tabs, the team, the store's name, and what to do when there is no store.

import * as address from "./address.js";
import { code, empty, h, link, quoted, section, select, update } from "./dom.js";

const TABS = { overview: "Overview", decisions: "Decisions", review: "Review", tasks: "Tasks" };

export function drawHeader(at, { teams, held }) {
  const waiting =
    held &&
    h(
      "span.badge",
      { "data-word": "awaiting_approval" },
      held.toLocaleString(),
      h("span", {}, " to approve"),
    );
  const tab = ([view, label]) =>
    h(
      "a",
      { href: address.view(view), "aria-current": view === at.view && "page" },
      label,
      view === "tasks" && waiting,
    );
  update(document.querySelector("header nav"), Object.entries(TABS).map(tab));

  const names = [...new Set([...teams, at.team].filter(Boolean))].map((name) => [name, name]);
  const oninput = ({ target }) => location.assign(address.view(at.view, { team: target.value }));
  const isOffered = names.length && at.view !== "tasks";
  update(
    document.querySelector("#team"),
    isOffered && select({ "aria-label": "Team", oninput }, names, at.team),
  );
  document.title = [TABS[at.view], isOffered && at.team, "whoknows"].filter(Boolean).join(" · ");
}

export function drawStore(at, stores) {
  const label = ({ name, held }) => (held ? `${name} (${held} to approve)` : name);
  const options = stores.flatMap((store, place) =>
    store.state !== "missing" || String(place) === at.store ? [[String(place), label(store)]] : [],
  );
  const oninput = ({ target }) => location.assign(address.view(at.view, { store: target.value, team: null }));
  const picker = options.length > 1 && select({ "aria-label": "Store", oninput }, options, at.store);
  return h("p.store", {}, "Store: ", picker || code(quoted(stores[at.store].name)));
}

export const drawNoStore = ({ state, name }) =>
  section(
    "welcome",
    state === "deleted" ? "The store has been deleted" : "There is no store here yet",
    h("p", {}, "This page is watching for ", code(quoted(name)), ", and fills in as soon as it is made."),
    h(
      "ul",
      {},
      h("li", {}, "Run your team from this folder. Its first turn makes the store."),
      h(
        "li",
        {},
        "If your store is elsewhere, start again with ",
        code("whoknows inspect --store PATH_OR_URL"),
        ".",
      ),
      h("li", {}, "To see a team at work now, run ", code("whoknows demo --inspect"), "."),
    ),
  );

export const drawNoTeam = ({ team }) =>
  section(
    "welcome",
    "No team",
    empty(team ? ["This store has no team named ", quoted(team), "."] : "No team has used this store yet."),
  );

export const drawBadAddress = ({ view }, why) =>
  section(
    "welcome",
    "This address cannot be shown",
    empty(quoted(why), " ", link(address.view(view), "Start again")),
  );
