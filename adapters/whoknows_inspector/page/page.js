// Asks the server once a second, and redraws what has changed.

import { get } from "./api.js";
import { drawDecisions } from "./decisions.js";
import * as dialog from "./dialog.js";
import { drawDirectory } from "./directory.js";
import { drawnFrom, h, spelledOut, update } from "./dom.js";
import { drawSavings } from "./savings.js";
import { drawTasks } from "./tasks.js";

const PAUSE = 1000;
const MOST_ROWS = 500;
const NO_TEAM = [{ total: {} }, { standings: [] }, []];

const picker = document.querySelector("#team");
const status = document.querySelector("#status");
const search = document.querySelector("#directory input");
const limits = { decisions: 8, tasks: 8 };
let members = [];
let lastMap;
let wake = () => {};

const fill = (section, ...parts) => update(document.querySelector(`#${section} > div`), ...parts);

/** Asks for one row more than is shown, to learn whether there are more. */
const getRows = (list, query) => get(list, { ...query, limit: limits[list] + 1 });

function fillRows(list, rows, draw) {
  function click() {
    limits[list] = Math.min(MOST_ROWS, 4 * limits[list]);
    wake();
  }
  const hasMore = rows.length > limits[list] && limits[list] < MOST_ROWS;
  const more = hasMore && drawnFrom("more", h("button.more", { click }, "Show more"));
  fill(list, draw(rows.slice(0, limits[list])), more);
}

/** A large map has tens of thousands of cells, too many to build each second only to compare them. */
function fillDirectory(map, sought) {
  const key = JSON.stringify([map, sought]);
  if (key !== lastMap) fill("directory", drawDirectory(map, sought));
  lastMap = key;
}

function offer(teams) {
  const option = (team) =>
    drawnFrom(team, h("option", { value: JSON.stringify(team) }, spelledOut(team.team)));
  update(picker, teams.map(option));
  picker.hidden = !teams.length;
}

const read = (team) =>
  Promise.all([get("savings", team), get("directory", team), getRows("decisions", team)]);

async function refresh() {
  const [teams, tasks] = await Promise.all([get("teams"), getRows("tasks")]);
  offer(teams);
  const team = picker.value && JSON.parse(picker.value);
  const [savings, map, decisions] = team ? await read(team) : NO_TEAM;
  members = map.standings.map((standing) => standing.member);
  fill("savings", drawSavings(savings));
  fillDirectory(map, search.value);
  fillRows("decisions", decisions, (rows) => drawDecisions(rows, team, () => members));
  fillRows("tasks", tasks, drawTasks);
  search.hidden = !team;
  document.querySelector("main").hidden = false;
  await dialog.refresh();
}

function report(error) {
  const text = error?.message ?? "Live";
  if (status.textContent !== text) status.textContent = text; // A screen reader speaks each change.
  status.className = error ? "error" : "live";
}

for (const control of [picker, search]) control.addEventListener("input", () => wake());
for (;;) {
  if (!document.hidden) await refresh().then(report, report);
  await new Promise((resolve) => setTimeout((wake = resolve), PAUSE));
}
