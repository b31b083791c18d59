// A team's decisions, the reasons for each, and a person's verdict on one.

import * as address from "./address.js";
import { get, post } from "./api.js";
import { TRACES } from "./directory.js";
import { badge, clipped, code, count, duration, facts, h, link, meter, note, percent } from "./dom.js";
import { quoted, section, select, time } from "./dom.js";
import * as list from "./list.js";
import * as panel from "./panel.js";

export const FINISH = "FINISH";
const REASONS = {
  directory: "The directory was sure, so no selector was needed.",
  selector: "The directory was unsure, so the selector chose.",
  outcome:
    "The selector chose another member, but corrections, declines or ratings on similar requests name this one.",
  audit: "whoknows was sure, and asked the selector all the same. The selector's choice stands.",
  handoff: "The last message handed over to this member.",
  tool: "A tool call goes to the member who executes it.",
  rule: "A plugin's rule decided.",
  no_progress: "The conversation was going nowhere.",
  fallback: "The selector failed, so the team's fallback acted.",
  bid: "The directory was unsure and no selector answered, so this is the best guess.",
};
const AFTERWARDS = ["close_call", "overruled", "rated_poorly", "declined", "corrected", "confirmed"];

export const needsTeam = true;

export const load = (read, { store, team, text, member, other, kind }) =>
  list.load(read, "decisions", { store, team, text, member, other, kind });

export function draw(listing, { text, member, other, kind }) {
  const { counts, members } = listing;
  const kinds = new Set([...Object.keys(REASONS), ...AFTERWARDS].filter((each) => counts[each]));
  if (kind) kinds.add(kind);
  const names = [...new Set([...members, FINISH, member].filter(Boolean))];
  const oninput = ({ target }) => address.amend({ member: target.value, other: null, ...address.FIRST_PAGE });
  const options = [["", "Any member"], ...names.map((name) => [name, name])];
  const without = address.changed({ other: null, ...address.FIRST_PAGE });
  const isFiltered = text || member || other || kind;
  return section(
    "decisions",
    "Decisions",
    h(
      "div.controls",
      {},
      list.searchBox("Search text, notes or a conversation's id"),
      select({ "aria-label": "Member", oninput }, options, member),
    ),
    other &&
      note("Only where it was confused with ", quoted(other), ". ", link(without, "Show the others too")),
    list.filters("kind", kinds, counts),
    list.results(listing, "decision", row, isFiltered ? "No decision matches." : "No decisions yet."),
  );
}

function row({ at, reason, candidates, gist, outcome, agreed, member }) {
  const scores = candidates
    .filter(([, score]) => score !== null)
    .slice(0, 2)
    .map(([name, score], place) => [place && " · ", quoted(name), " ", percent(score)]);
  return [
    h("time", {}, time(at)),
    clipped("b", member ?? FINISH),
    gist ? clipped("span.gist", gist) : h("span.gist", {}, scores),
    h("span.badges", {}, outcome && badge(outcome[0]), badge(agreed === false ? "overruled" : reason)),
  ];
}

export const loadOpen = (read, { store, team, open }) => read("decision", { store, team, decision: open });

export function drawOpen(decision, { members }, at, state) {
  const { reason, agreed, doubt, excerpt, explanation, outcome, tokens, seconds, conversation } = decision;
  const cost = [tokens && count(tokens, "token"), seconds && duration(seconds)].filter(Boolean).join(", ");
  const whole = link(address.view("decisions", { text: conversation }), "All its decisions");
  const shadow = decision.shadow && " The team was in shadow mode.";
  return {
    heading: [quoted(decision.member ?? FINISH), badge(reason)],
    body: [
      facts({
        When: time(decision.at),
        Why: [REASONS[reason], shadow],
        Doubt: doubt && quoted(doubt),
        Check: agreed !== null && (agreed ? "The selector agreed." : "The selector chose otherwise."),
        "Selector took": cost,
        Rating: decision.rating,
        Conversation: [code(quoted(decision.conversationId ?? conversation.slice(0, 12))), " ", whole],
        Afterwards: outcome && afterwards(outcome),
      }),
      excerpt.length && [h("h3", {}, "End of the conversation"), excerpt.map(message)],
      h("h3", {}, "Candidates"),
      h("ul.scores", {}, explanation.candidates.map(candidate(decision.origins))),
      explanation.candidates.some(([, , , evidence]) => evidence.length) &&
        note("Under each name is what happened on the earlier requests that are most like this one."),
      explanation.others && note(`And ${count(explanation.others, "other")}, with lower scores.`),
      explanation.notes.length && h("h3", {}, "Notes"),
      explanation.notes.map((text) => clipped("p.remark", text)),
      !excerpt.length &&
        note(
          "This decision has no excerpt. A team that is made with ",
          code("excerpts=True"),
          " keeps one for each of its latest 500 decisions.",
        ),
      !decision.can_teach && note("What a correction would learn from is not kept for this decision."),
    ],
    actions: (decision.can_teach || isJudged(decision)) && judging(decision, members, at, state),
  };
}

export const isJudged = ({ outcome }) => Boolean(outcome) && outcome[0] !== "declined";

function afterwards([kind, instead]) {
  if (kind === "confirmed") return "It was confirmed as right.";
  if (kind === "declined")
    return ["The member declined", instead && [", and ", quoted(instead), " took over"], "."];
  return ["It was marked as wrong", instead && [", in favour of ", quoted(instead)], "."];
}

export const message = ({ by, text, calls }) =>
  h(
    "blockquote",
    {},
    clipped("cite", by),
    clipped("p", text),
    calls.length && h("p", {}, "Calls ", code(quoted(calls.join(", ")))),
  );

function clue([kinds, similarity, isAgainst], origin) {
  const traces = kinds.split("+").map((kind) => (TRACES[kind] ?? kind).toLowerCase());
  const [at, decision] = origin ?? [];
  return h(
    "small",
    {},
    `${isAgainst ? "Against" : "For"}: ${traces.join(", ")} (similarity ${similarity.toFixed(2)})`,
    at && [", ", decision ? link(address.changed({ open: decision }), time(at)) : time(at)],
  );
}

/** `origins` has a list for each candidate, with when each piece of evidence was made, and on which decision. */
const candidate =
  (origins) =>
  ([name, score, excluded, evidence, bids], place) =>
    h(
      "li",
      {},
      quoted(name),
      meter(excluded ? 0 : score),
      h("span.number", {}, excluded ? "–" : percent(score)),
      excluded && clipped("small", `Not eligible: ${excluded}`),
      evidence.map((each, rank) => clue(each, origins[place][rank])),
      bids.map((bid) => clipped("small", `Bid: ${bid}`)),
    );

export const nameOf = (name) => (name === FINISH ? "Nobody: FINISH" : name);

/** What a correction does to routing. `verb` is "would move" or "moves". */
export function describeEffect({ moved, among, obstacle }, verb) {
  if (obstacle) return h("b", {}, "It cannot take hold: ", quoted(obstacle), ".");
  return `It ${verb} this request, and ${moved.toLocaleString()} of the ${count(among, "other recent turn")}.`;
}

/** One choice and one button, which says what it will do, so that the two cannot disagree. */
function judging(decision, members, { store, team }, { choice, effect, saved }) {
  const which = { store: Number(store), team, decision: decision.id };
  if (isJudged(decision)) {
    const verdict = decision.outcome[0] === "confirmed" ? "confirmation" : "correction";
    const undo = () => post("decision/withdraw", which).then(() => ({ saved: null }));
    return [
      saved && h("p.question", {}, "Saved. ", describeEffect(saved, "moves")),
      panel.action("button", `Undo the ${verdict}`, undo),
    ];
  }
  const chosen = decision.member ?? FINISH;
  const label = (name) => nameOf(name) + (name === chosen ? " (it was right)" : "");
  const options = [...new Set([chosen, ...members, FINISH])].map((name) => [name, label(name)]);
  async function oninput({ target: { value: instead } }) {
    const remember = panel.remember({ choice: instead, effect: null, error: null });
    if (!instead || instead === chosen) return;
    const foreseen = await get("decision/effect", { ...which, instead }).catch((error) => error);
    if (foreseen instanceof Error) remember({ error: foreseen.message });
    else remember({ effect: foreseen });
  }
  const save = () =>
    post("decision/correct", { ...which, instead: choice }).then((saved) => ({ choice: "", saved }));
  const question = "Who should have acted?";
  const verb = !choice ? "Save" : choice === chosen ? "Confirm" : "Save correction";
  const foresight = effect ? describeEffect(effect, "would move") : "Working out what it would move…";
  return [
    verb === "Save correction" && h("p.question", { role: "status" }, foresight),
    select({ "aria-label": question, oninput }, [["", question], ...options], choice),
    panel.action("button.primary", verb, save, { enabled: Boolean(choice) }),
  ];
}
