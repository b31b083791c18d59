// What a person should fix next: choices that turned out wrong, and members who are taken for each other.

import * as address from "./address.js";
import { count, h, link, note, quoted } from "./dom.js";

const name = (member) => h("b", {}, quoted(member));
const parts = (...said) => said.filter(Boolean).join(", ");
const decisions = (fields, number) =>
  link(address.view("decisions", fields), number === 1 ? "See the decision" : "See the decisions");

export function drawMistakes(mistakes) {
  if (!mistakes.length) return note("No decision has been corrected or declined.");
  return h("ul.findings", {}, mistakes.map(mistake));
}

export function drawConfusions(confusions) {
  if (!confusions.length)
    return note("There have been no close calls, and the selector has overruled nothing.");
  return h("ul.findings", {}, confusions.map(confusion));
}

function mistake({ chosen, instead, corrected, declined, prevented, by_selector, by_directory }) {
  const number = corrected + declined + prevented;
  const how = parts(
    corrected && `${corrected} corrected`,
    declined && `${declined} declined`,
    prevented && `${prevented} put right by whoknows`,
  );
  const whose =
    instead === "FINISH"
      ? " that should have ended the chat"
      : [" that belonged to ", instead && name(instead)];
  const fields = { member: chosen, other: instead, kind: instead ? "mistaken" : "unassigned" };
  return h(
    "li",
    { "data-key": JSON.stringify([chosen, instead]) },
    h(
      "p",
      {},
      name(chosen),
      ` was chosen for ${count(number, "turn")}`,
      instead ? whose : " wrongly",
      ` (${how}).`,
    ),
    h("small", {}, advice(chosen, instead, by_selector, by_directory), " ", decisions(fields, number)),
  );
}

/** The directory learns from the selector's picks, so its mistakes too go back to the descriptions. */
function advice(chosen, instead, bySelector, byDirectory) {
  if (!bySelector && !byDirectory) return "A hand-off, a tool call, a rule or a guess made the choice.";
  const times = (number) => (number === 1 ? "once" : `${number} times`);
  const cause = [
    bySelector && `The selector chose so ${times(bySelector)}, going by the descriptions. `,
    byDirectory && `The directory chose so ${times(byDirectory)}. `,
  ];
  if (instead === "FINISH") return [cause, "Say in the team's instructions when a chat is over."];
  const add = instead && [", and ", quoted(instead), "'s to include it"];
  return [cause, "Edit ", quoted(chosen), "'s description to rule this work out", add, "."];
}

function confusion({ members: [member, other], close_calls, overruled }) {
  const how = parts(close_calls && count(close_calls, "close call"), overruled && `${overruled} overruled`);
  return h(
    "li",
    { "data-key": JSON.stringify([member, other]) },
    [name(member), " and ", name(other), `: ${how}. `],
    h("small", {}, decisions({ member, other, kind: "confused" }, close_calls + overruled)),
  );
}
