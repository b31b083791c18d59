// The turns whose label teaches most, one at a time, with one key or click for each.

import * as address from "./address.js";
import { Refusal, get, post, refresh } from "./api.js";
import { FINISH, describeEffect, isJudged, message, nameOf } from "./decisions.js";
import { clipped, code, count, empty, h, link, note, quoted, section, time } from "./dom.js";

const KEYED = 9;
const MOST_SKIPPED = 200;

/** What the person has done in this review. The turn that is shown stays until they have answered it. */
let state = {};

export const needsTeam = true;

export async function load(read, { store, team }) {
  if (state.store !== store || state.team !== team) state = { store, team, skipped: [], labels: 0 };
  const shown = state.turn;
  const isOpen = shown && (await isStillOpen(read, shown));
  // While an answer is under way no other is taken, so the next turn must not show yet.
  if (!isOpen && !state.isBusy && state.turn === shown) {
    const turn = await read("review", { store, team, skip: state.skipped.slice(-MOST_SKIPPED).join(" ") });
    Object.assign(state, { turn, effects: null });
  }
  if (state.turn && !state.effects) foreseeAll(state.turn);
  return state;
}

/** Somebody else may have judged it, or its conversation may have been forgotten. */
async function isStillOpen(read, { id }) {
  try {
    const decision = await read("decision", which(id));
    return decision.excerpt.length > 0 && !isJudged(decision);
  } catch (error) {
    if (error instanceof Refusal) return false;
    throw error;
  }
}

const which = (decision) => ({ store: Number(state.store), team: state.team, decision });

async function foreseeAll(turn) {
  state.effects = [];
  for (const name of turn.others.slice(0, KEYED)) await foresee(turn, name);
}

async function foresee(turn, instead) {
  const [{ effects }, place] = [state, turn.others.indexOf(instead)];
  if (turn !== state.turn || effects[place]) return;
  effects[place] = await get("decision/effect", { ...which(turn.id), instead }).catch(() => null);
  if (turn === state.turn) refresh();
}

/** Runs one answer at a time, and only for the turn that was drawn. */
const answering = (turn, act) => async (event) => {
  const own = state;
  if (own.isBusy || turn !== own.turn || event.detail > 1) return;
  Object.assign(own, { isBusy: true, error: null });
  const changes = await act().catch((error) => ({ error: error.message }));
  Object.assign(own, { isBusy: false }, changes);
  refresh();
};

const label = (turn, instead) =>
  answering(turn, async () => {
    const effect = await post("decision/correct", { ...which(turn.id), instead });
    return { turn: undefined, last: { turn, instead, effect }, labels: state.labels + 1 };
  });

const skip = (turn) =>
  answering(turn, async () => ({ turn: undefined, skipped: [...state.skipped, turn.id] }));

const undo = (turn, last) =>
  answering(turn, async () => {
    await post("decision/withdraw", which(last.turn.id));
    return { turn: last.turn, effects: null, last: null, labels: state.labels - 1 };
  });

export function draw({ turn, last, labels, error }) {
  return section(
    "review",
    ["Review", labels && h("small", {}, ` ${count(labels, "turn")} labelled`)],
    turn ? question(turn) : nothingLeft(),
    h("p.error", { role: "alert" }, error),
    h(
      "p.latest",
      { role: "status" },
      last && [h("span", {}, lastLabel(last)), button("u", "Undo", undo(turn, last))],
    ),
  );
}

const nothingLeft = () =>
  empty(
    "No turn is left to review. Only those of a team with ",
    code("excerpts=True"),
    " can be judged here.",
  );

function question(turn) {
  const { id, at, member, excerpt, others } = turn;
  const chosen = member ?? FINISH;
  const other = (name, place) =>
    button(
      place < KEYED && String(place + 1),
      [clipped("span", nameOf(name)), moves(state.effects[place])],
      label(turn, name),
      {
        onfocus: () => foresee(turn, name),
        onpointerenter: () => foresee(turn, name),
      },
    );
  return h(
    "div.turn",
    { "data-key": id },
    h(
      "div",
      {},
      excerpt.map(message),
      note(why(turn), " ", link(address.view("decisions", { open: id }), `Decided at ${time(at)}`)),
    ),
    h(
      "div",
      {},
      h("h3", {}, "Who should have acted?"),
      h(
        "div.choices",
        {},
        button("y", h("span", {}, h("b", {}, quoted(nameOf(chosen))), " was right"), label(turn, chosen)),
        button("s", "Skip", skip(turn)),
      ),
      h("div.choices", {}, others.map(other)),
    ),
  );
}

function why({ complaints, outcome, like }) {
  return [
    complaints && `${count(complaints, "poor rating")} on this turn and those like it. `,
    outcome?.[0] === "declined" && "The member declined it. ",
    like
      ? `It stands for ${count(like, "other recent turn")} that nobody has checked.`
      : "No recent turn is like it.",
  ];
}

const moves = (effect) =>
  h(
    "small",
    {},
    effect && (effect.obstacle ? "cannot take hold" : `moves ${count(effect.moved, "other turn")}`),
  );

function lastLabel({ turn, instead, effect }) {
  if (!effect) return ["Confirmed ", quoted(nameOf(instead)), "."];
  return [
    "Corrected ",
    quoted(nameOf(turn.member ?? FINISH)),
    " to ",
    quoted(nameOf(instead)),
    ". ",
    describeEffect(effect, "moves"),
  ];
}

const button = (key, contents, onclick, traits = {}) =>
  h(
    "button",
    { onclick, "aria-keyshortcuts": key, ...traits },
    h("kbd", {}, key && key.toUpperCase()),
    contents,
  );

addEventListener("keydown", (event) => {
  const isPlain = !(event.ctrlKey || event.metaKey || event.altKey || event.repeat);
  if (!isPlain || event.target.matches("input, select")) return;
  const buttons = [...document.querySelectorAll("#review [aria-keyshortcuts]")];
  buttons.find((each) => each.ariaKeyShortcuts === event.key.toLowerCase())?.click();
});
