// A team at a glance, and a member's own page.

import * as address from "./address.js";
import { drawDirectory, traces } from "./directory.js";
import { count, empty, facts, h, link, note, quoted, section } from "./dom.js";
import { drawConfusions, drawMistakes } from "./findings.js";
import { drawSavings } from "./savings.js";

const FINDINGS = 4;

export const needsTeam = true;

export const load = (get, { store, team }) => get("overview", { store, team });

export function draw(overview, { text }) {
  const { mistakes, confusions, map } = overview;
  const more = ({ length }) => length > FINDINGS && note("Each member's page has its own, in full.");
  const hint =
    confusions.length && note("Examples for both, or sharper descriptions, help to tell a pair apart.");
  return [
    drawSavings(overview),
    h(
      "div.halves",
      {},
      section(
        "mistakes",
        "Choices that turned out wrong",
        drawMistakes(mistakes.slice(0, FINDINGS)),
        more(mistakes),
      ),
      section(
        "confusions",
        "Members taken for each other",
        drawConfusions(confusions.slice(0, FINDINGS)),
        hint,
        more(confusions),
      ),
    ),
    drawDirectory(map, text ?? ""),
  ];
}

export function drawOpen(_, { map, mistakes, confusions }, { open, topic }) {
  const mapRow = map.rows.find(({ member }) => member === open);
  if (!mapRow) return { heading: quoted(open), body: empty("The team has no such member.") };
  if (topic && Object.hasOwn(mapRow.cells, topic)) return onTopic(mapRow, topic);
  const { description, knownFor, turns, overall, cells } = mapRow;
  const words = Object.keys(cells).filter((word) => cells[word].weight > 0);
  const often = words.toSorted((a, b) => cells[b].weight - cells[a].weight).slice(0, 8);
  return {
    heading: quoted(open),
    body: [
      facts({
        Description: description ? quoted(description) : "None",
        "Known for": knownFor.length ? quoted(knownFor.join(", ")) : "Nothing in particular yet",
        "Common words": often.length && quoted(often.join(", ")),
        Turns: link(address.view("decisions", { member: open }), count(turns, "recent decision")),
      }),
      h("h3", {}, `Evidence on ${count(overall.requests, "request")}`),
      traces(overall),
      h("h3", {}, "Choices that turned out wrong"),
      drawMistakes(mistakes.filter(({ chosen, instead }) => chosen === open || instead === open)),
      h("h3", {}, "Confused with"),
      drawConfusions(confusions.filter(({ members }) => members.includes(open))),
    ],
  };
}

const onTopic = ({ member, cells }, topic) => ({
  heading: [quoted(member), " on “", quoted(topic), "”"],
  body: [
    h(
      "p",
      {},
      `${count(cells[topic].requests, "recent request")} with this word went to the member, or should have.`,
    ),
    traces(cells[topic]),
    note(link(address.view("decisions", { text: topic }), "Search the decisions for this word")),
  ],
});
