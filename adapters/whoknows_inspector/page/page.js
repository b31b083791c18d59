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
const limits = { decisions: 8, tasks: 8 };
let members = [];
let wake = () => {};

const fill = (section, ...parts) => update(document.querySelector(`#${section} > div`), ...parts);

function more(list, rows) {
  function click() {
    limits[list] = Math.min(MOST_ROWS, 4 * limits[list]);
    wake();
  }
  const mayHaveMore = rows.length >= limits[list] && rows.length < MOST_ROWS;
  return mayHaveMore && drawnFrom("more", h("button.more", { click }, "Show more"));
}

function offer(teams) {
  const option = (team) =>
    drawnFrom(team, h("option", { value: JSON.stringify(team) }, spelledOut(team.team)));
  update(picker, teams.map(option));
  picker.hidden = !teams.length;
}

function read(team) {
  const decisions = get("decisions", { ...team, limit: limits.decisions });
  return Promise.all([get("savings", team), get("directory", team), decisions]);
}

async function refresh() {
  const [teams, tasks] = await Promise.all([get("teams"), get("tasks", { limit: limits.tasks })]);
  offer(teams);
  const team = picker.value && JSON.parse(picker.value);
  const [savings, map, decisions] = team ? await read(team) : NO_TEAM;
  members = map.standings.map((standing) => standing.member);
  fill("savings", drawSavings(savings));
  fill("directory", drawDirectory(map));
  fill("decisions", drawDecisions(decisions, team, () => members), more("decisions", decisions));
  fill("tasks", drawTasks(tasks), more("tasks", tasks));
  document.querySelector("main").hidden = false;
  await dialog.refresh();
}

function report(error) {
  const text = error?.message ?? "Live";
  if (status.textContent !== text) status.textContent = text; // A screen reader speaks each change.
  status.className = error ? "error" : "live";
}

picker.addEventListener("change", () => wake());
for (;;) {
  if (!document.hidden) await refresh().then(report, report);
  await new Promise((resolve) => setTimeout((wake = resolve), PAUSE));
}
