// The table of members, and where requests with each word have gone.

import * as address from "./address.js";
import { clipped, code, count, empty, h, link, meter, note, quoted, section } from "./dom.js";
import { searchBox } from "./list.js";

const MOST_MEMBERS = 200;
const MOST_IN_GRID = 12; // Each member brings words of its own, so a larger grid is almost empty.
export const TRACES = {
  prior: "Its description or an example",
  pick: "Chosen",
  confirmation: "Confirmed as right",
  deposit: "Its tool call worked",
  claim: "Stated a new fact",
  citation: "Cited by a colleague",
  objection: "Failed or was disputed",
  rejection: "Marked as wrong",
  praise: "Rated well",
  complaint: "Rated poorly",
  deferral: "Declined",
};

export function drawDirectory(map, sought) {
  const matches = (word) => word.toLowerCase().includes(sought.trim().toLowerCase());
  const found = map.rows.filter(({ member, description, knownFor, cells }) =>
    [member, description, ...knownFor, ...Object.keys(cells)].some(matches),
  );
  const controls = h("div.controls", {}, searchBox("Find a member or topic"));
  return section(
    "directory",
    "Directory",
    controls,
    found.length ? table(map, found) : empty("Nothing matches."),
  );
}

function table(map, found) {
  const heaviest = found.toSorted((a, b) => b.overall.weight - a.overall.weight);
  const chosen = new Set(heaviest.slice(0, MOST_MEMBERS));
  const rows = found.filter((mapRow) => chosen.has(mapRow));
  const isSmall = map.rows.length <= MOST_IN_GRID;
  const isInUse = (topic) => rows.some((mapRow) => Object.hasOwn(mapRow.cells, topic));
  const topics = isSmall ? map.topics.filter(isInUse) : [];
  const scale = {
    cell: Math.max(1, ...rows.flatMap(({ cells }) => Object.values(cells).map(({ weight }) => weight))),
    weight: Math.max(1, heaviest[0].overall.weight),
    turns: Math.max(1, ...rows.map(({ turns }) => turns)),
  };
  const headings = [
    ["Member", "Weight", "Turns"].map((label) => h("th", { scope: "col" }, label)),
    topics.map((topic) => h("th.topic", { scope: "col" }, h("span", {}, topic))),
    !topics.length && h("th.about", { scope: "col" }, "Known for"),
  ];
  const body = rows.map((mapRow) => row(mapRow, topics, scale));
  return [
    h("div.map", {}, h("table", {}, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, body))),
    note(
      `${count(found.length, "member")}. `,
      rows.length < found.length && `The ${MOST_MEMBERS} with the most weight are shown. `,
      "Weight counts the requests whose evidence is for a member, less those against. ",
      isSmall && aboutCells(map),
      map.correlation !== null &&
        `The rank correlation of weight with turns is ${map.correlation.toFixed(2)}.`,
    ),
  ];
}

const aboutCells = ({ topics }) =>
  topics.length
    ? "A cell counts the recent requests with that word that went to the member, less those that should not have. "
    : ["With ", code("excerpts=True"), ", this also shows where requests with each word have gone. "];

function row(mapRow, topics, scale) {
  const { member, description, knownFor, overall, turns, cells } = mapRow;
  const gauge = (selector, value, most) =>
    h(selector, {}, h("span.number", {}, value.toLocaleString()), meter(Math.max(0, value) / most));
  return h(
    "tr",
    { "data-key": member },
    h("th", { scope: "row" }, link(address.changed({ open: member, topic: null }), clipped("span", member))),
    gauge("td.gauge", overall.weight, scale.weight),
    gauge("td.gauge.speech", turns, scale.turns),
    topics.map((topic) => h("td.cell", {}, Object.hasOwn(cells, topic) && cell(mapRow, topic, scale.cell))),
    !topics.length && h("td.about", {}, quoted(knownFor.join(", ") || description)),
  );
}

function cell({ member, cells }, topic, most) {
  const { weight } = cells[topic];
  const traits = {
    href: address.changed({ open: member, topic }),
    "--depth": Math.min(1, Math.abs(weight) / most),
    "aria-label": `${member} on ${topic}: ${weight}`,
  };
  return h(weight < 0 ? "a.against" : "a", traits, String(weight));
}

export function traces({ requests, kinds }) {
  const trace = ([kind, number]) =>
    h(
      "li",
      {},
      TRACES[kind] ?? kind,
      meter(number / requests),
      h("span.number", {}, number.toLocaleString()),
    );
  return h("ul.scores", {}, Object.entries(kinds).map(trace));
}
