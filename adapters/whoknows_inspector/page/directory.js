// The map of members against topics.

import * as dialog from "./dialog.js";
import { box, count, drawnFrom, empty, h, meter, quoted } from "./dom.js";

const MOST_MEMBERS = 200;
const ROOMY = 30; // topics, beyond which cells are too small for their numbers

export function drawDirectory(map, sought) {
  if (!map.standings.length) return empty("No team has used this store yet.");
  const matches = (word) => word.toLowerCase().includes(sought.trim().toLowerCase());
  const found = map.standings.filter(({ member, cells }) => [member, ...Object.keys(cells)].some(matches));
  if (!found.length) return empty("No member or topic matches.");
  const heaviest = found.toSorted((a, b) => b.overall.weight - a.overall.weight);
  const chosen = new Set(heaviest.slice(0, MOST_MEMBERS));
  const rows = found.filter((standing) => chosen.has(standing));
  const topics = map.topics.filter((topic) => rows.some((standing) => Object.hasOwn(standing.cells, topic)));
  const turns = new Map(Object.entries(map.turns));
  const scale = {
    cell: Math.max(1, ...rows.flatMap(({ cells }) => Object.values(cells).map(({ weight }) => weight))),
    weight: Math.max(1, heaviest[0].overall.weight),
    turns: Math.max(1, ...turns.values()),
  };
  const headings = [
    ["Member", "Weight", "Turns"].map((label) => h("th", { scope: "col" }, label)),
    topics.map((topic) => h("th.topic", { scope: "col" }, h("span", {}, topic))),
    !topics.length && h("th.topic"),
  ];
  const table = box(
    topics.length > ROOMY ? "table.dense" : "table",
    box("thead", drawnFrom(topics, h("tr", {}, headings))),
    box(
      "tbody",
      rows.map((standing) => row(standing, turns.get(standing.member) ?? 0, topics, scale)),
    ),
  );
  const notes = [
    `${count(found.length, "member")}, ${count(topics.length, "topic")}.`,
    rows.length < found.length && `The ${MOST_MEMBERS} with the most weight are shown.`,
    !topics.length && "A word becomes a topic once it has come up in several conversations.",
    map.correlation !== null &&
      `Rank correlation of weight with speech: ${map.correlation.toFixed(2)}. ` +
        "Near 1, the members with the most weight are also those who get the most turns.",
  ].filter(Boolean);
  return [box("div.map", table), drawnFrom(notes, h("p.note", {}, notes.join(" ")))];
}

function row(standing, turns, topics, scale) {
  const { member, description, overall, cells } = standing;
  const show = () => explain(quoted(member), overall, description);
  const gauge = (selector, value, most) =>
    h(
      selector,
      {},
      h("span.number", {}, Math.round(value).toLocaleString()),
      meter(Math.max(0, value) / most),
    );
  const element = h(
    "tr",
    {},
    h("th", { scope: "row" }, h("button", { title: description, click: show }, quoted(member))),
    gauge("td.gauge", overall.weight, scale.weight),
    gauge("td.gauge.speech", turns, scale.turns),
    topics.map((topic) => h("td.cell", {}, Object.hasOwn(cells, topic) && cell(standing, topic, scale.cell))),
    !topics.length && h("td.about", {}, quoted(description)),
  );
  return drawnFrom([standing, turns, topics, scale], element);
}

function cell({ member, cells }, topic, most) {
  const { weight } = cells[topic];
  const depth = Math.min(1, Math.abs(weight) / most);
  const label = `${member} on ${topic}`;
  const click = () => explain([quoted(member), " on “", quoted(topic), "”"], cells[topic]);
  const selector = `button${weight < 0 ? ".against" : ""}${depth > 0.75 ? ".deep" : ""}`;
  return h(
    selector,
    { "--depth": depth, "aria-label": label, title: label, click },
    String(Math.round(weight)),
  );
}

function explain(heading, { weight, requests, kinds }, description) {
  const traces = Object.entries(kinds).map(([kind, number]) =>
    h("li", {}, kind, meter(number / requests), count(number, "request")),
  );
  dialog.open(heading, [
    dialog.facts({
      Description: description && quoted(description),
      Weight: `${weight.toFixed(1)}, where a fresh pick is 1`,
      Evidence: `on ${count(requests, "request")}`,
    }),
    requests && [h("h3", {}, "Traces"), h("ul.scores", {}, traces)],
  ]);
}
