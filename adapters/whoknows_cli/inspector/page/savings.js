// Selector calls saved over time, how often that differed from the selector, and shadow mode's verdict.

import * as address from "./address.js";
import { code, count, duration, empty, finePercent, h, link, note, percent, section, time } from "./dom.js";

const COMPACT = new Intl.NumberFormat([], { notation: "compact" });
const VERDICTS = {
  within: [
    "Ready to go live.",
    ["That is within the tolerance. To go live, remove ", code("shadow=True"), "."],
  ],
  above: ["Not ready to go live.", "That is above the tolerance. Look at who was right on those turns."],
  unclear: ["Too early to tell.", "Let it run until it has been sure often enough to judge."],
};

export function drawSavings({ savings, periods, trial }) {
  const { turns, saved, shadow, saved_in_shadow: inShadow } = savings;
  const heading = shadow ? "Selector calls that would have been saved" : "Selector calls saved";
  if (!turns)
    return section("savings", heading, empty("Savings appear here once the team has routed a turn."));
  const late = periods.slice(-Math.ceil(periods.length / 5)).map((period) => period.savings);
  const sum = (field) => late.reduce((sofar, each) => sofar + each[field], 0);
  const share = (label, part, whole) =>
    figure(label, percent(part / whole), `${part.toLocaleString()} of ${count(whole, "turn")}`);
  const figures = [
    share("Lately", sum("saved"), sum("turns")),
    share("Overall", saved, turns),
    ...estimates(savings),
    difference(savings),
  ];
  return section(
    "savings",
    heading,
    trial && verdict(trial),
    h("div.figures", {}, figures),
    chart(periods, shadow),
    !shadow &&
      inShadow &&
      note(`${count(inShadow, "turn")} of those saved were in shadow mode, where the call was still made.`),
  );
}

const figure = (label, value, basis) => h("p", {}, label, h("strong", {}, value), h("small", {}, basis));

function estimates({
  input_tokens,
  output_tokens,
  seconds,
  estimated_tokens_saved,
  estimated_seconds_saved,
}) {
  const tokens = input_tokens + output_tokens;
  return [
    tokens
      ? figure(
          "Tokens, estimated",
          COMPACT.format(estimated_tokens_saved),
          `${COMPACT.format(tokens)} really used`,
        )
      : figure("Tokens, estimated", "–", "The selector reports none"),
    seconds
      ? figure("Time, estimated", duration(estimated_seconds_saved), `${duration(seconds)} really taken`)
      : figure("Time, estimated", "–", "No call has been timed"),
  ];
}

const between = ([low, high]) => `${finePercent(low)} to ${finePercent(high)}`;

/** What the tolerance bounds, beside the tolerance. */
function difference({ disagreement, tolerance, agreed, checked, shadow }) {
  const lines = [
    tolerance !== null && `Tolerance ${finePercent(tolerance)}`,
    disagreement && `95% interval ${between([disagreement.low, disagreement.high])}`,
    checked ? `${agreed.toLocaleString()} of ${count(checked, "check")} agreed` : "No checks yet",
  ];
  return figure(
    shadow ? "Would have differed" : "Differed from the selector",
    disagreement ? finePercent(disagreement.share) : "–",
    lines.filter(Boolean).map((line, place) => [place && h("br"), line]),
  );
}

function verdict({ turns, disagreed, interval, tolerance, verdict }) {
  const [headline, advice] = VERDICTS[verdict];
  return h(
    "div.notice",
    { "data-word": verdict },
    h("b", {}, "Shadow mode: every call was still made. ", headline),
    h(
      "p",
      {},
      `whoknows would have chosen differently from the selector on ${disagreed.toLocaleString()} of the last `,
      `${count(turns, "turn")}: ${finePercent(disagreed / turns)}, with a 95% interval of ${between(interval)}. `,
      tolerance !== null && [`The team's tolerance is ${finePercent(tolerance)}. `, advice, " "],
      disagreed && link(address.view("decisions", { kind: "disagreed" }), "See the disagreements"),
    ),
  );
}

function chart(periods, shadow) {
  const saved = shadow ? "would have been saved" : "saved";
  const keys = { "i.saved": saved, "i.audit": "checked, and agreed", "i.audit.overruled": "overruled" };
  const legend = Object.entries(keys).map(([mark, meaning]) => h("span", {}, h(mark), meaning));
  const bars = periods.map((period) => bar(period, saved));
  return h(
    "figure",
    {},
    h("div.bars", { role: "img", "aria-label": `The share of turns ${saved}, oldest first` }, bars),
    h(
      "figcaption",
      {},
      h("span", {}, time(periods[0].start)),
      h("span.legend", {}, legend),
      h("span", {}, time(periods.at(-1).end)),
    ),
  );
}

function bar({ start, end, savings: { turns, saved, checked, agreed } }, meaning) {
  const audits = checked ? `; the selector agreed on ${agreed} of ${count(checked, "check")}` : "";
  return h(
    "div",
    { title: `${time(start)} to ${time(end)}: ${saved} of ${count(turns, "turn")} ${meaning}${audits}` },
    h("span.bar", { "--share": saved / turns }),
    checked && h(agreed < checked ? "i.audit.overruled" : "i.audit"),
  );
}
