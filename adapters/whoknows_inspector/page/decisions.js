// Recent decisions, and a person's verdict on one.

import { post } from "./api.js";
import * as dialog from "./dialog.js";
import { badge, box, drawnFrom, empty, h, meter, percent, quoted, spelledOut, time } from "./dom.js";

const REASONS = {
  tool: "A tool call goes to the member who executes it.",
  handoff: "The last message handed over to this member.",
  no_progress: "The conversation was going nowhere.",
  rule: "A plugin's rule decided.",
  directory: "The directory was sure.",
  selector: "The directory was unsure, so the selector chose.",
  audit: "whoknows was sure, and asked the selector all the same.",
  bid: "The directory was unsure and no selector answered, so this is the best guess.",
};

/** `members` is a function, because a row outlasts changes to the roster. */
export function drawDecisions(decisions, team, members) {
  if (!decisions.length) return empty("No decisions yet.");
  return box(
    "ul.rows",
    decisions.map((decision) => row(decision, () => explain(decision, team, members()))),
  );
}

const chosen = ({ member }) => quoted(member ?? "FINISH");

function row(decision, click) {
  const { at, reason, candidates, excerpt, verdict, agreed, member } = decision;
  const scores = candidates
    .filter(([, score]) => score !== null)
    .slice(0, 2)
    .map(([name, score], place) => [place && " · ", name !== member && [quoted(name), " "], percent(score)]);
  const gist = excerpt.length ? quoted(excerpt.at(-1).text) : scores;
  const judged = verdict && (verdict === (member ?? "FINISH") ? "confirmed" : "corrected");
  const parts = [h("time", {}, time(at)), h("b", {}, chosen(decision)), h("span.gist", {}, gist)];
  const badges = [judged && badge(judged), badge(agreed === false ? "overruled" : reason)];
  return drawnFrom(decision, h("li", {}, h("button", { click }, parts, badges)));
}

function explain(decision, team, members) {
  const { at, reason, agreed, doubt, candidates, excerpt, verdict } = decision;
  const scores = candidates.map(([name, score]) =>
    h("li", {}, quoted(name), meter(score ?? 0), score === null ? "not eligible" : percent(score)),
  );
  dialog.open(
    [chosen(decision), badge(reason)],
    [
      dialog.facts({
        When: time(at),
        Why: REASONS[reason],
        Doubt: doubt && quoted(doubt),
        Audit: agreed !== null && (agreed ? "The selector agreed." : "The selector chose otherwise."),
        Verdict: verdict && ["A person named ", quoted(verdict), ", and that is now evidence."],
      }),
      h("h3", {}, "Candidates"),
      h("ul.scores", {}, scores),
      excerpt.length && h("h3", {}, "Excerpt"),
      excerpt.map(({ by, text }) => h("blockquote", {}, h("cite", {}, quoted(by)), quoted(text))),
      excerpt.length
        ? !verdict && judging(decision, team, members)
        : h("p.note", {}, "To correct decisions here, create the team with excerpts=True."),
    ],
  );
}

function judging({ id, member }, team, members) {
  const judge = (instead) => post("corrections", { ...team, decision: id, instead }).then(dialog.close);
  const others = members.filter((name) => name !== member);
  const choice = h(
    "select",
    { "aria-label": "It should have been", change: () => (correct.disabled = !choice.value) },
    h("option", { value: "" }, "It should have been…"),
    others.map((name) => h("option", { value: name }, spelledOut(name))),
  );
  const correct = dialog.action("button.primary", "Save correction", () => judge(choice.value));
  correct.disabled = true;
  return h(
    "div.actions",
    {},
    dialog.action("button", "It was right", () => judge(null)),
    choice,
    correct,
  );
}
