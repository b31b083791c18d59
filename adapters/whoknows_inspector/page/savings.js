// Selector calls saved over time, and how often the selector bore out a sure decision.

import { count, drawnFrom, empty, h, percent, time } from "./dom.js";

export function drawSavings({ total, periods }) {
  if (!total.turns)
    return empty("The first turns go to the selector. Savings appear here as the team learns.");
  const late = periods.slice(-Math.ceil(periods.length / 5)).map((period) => period.savings);
  const sum = (field) => late.reduce((sofar, savings) => sofar + savings[field], 0);
  const figures = h(
    "div.figures",
    {},
    figure("Lately", sum("saved"), sum("turns"), "turn"),
    figure("Overall", total.saved, total.turns, "turn"),
    figure("Audited agreement", total.agreed, total.checked, "check"),
  );
  return drawnFrom(periods, h("div.savings", {}, figures, chart(periods)));
}

function figure(label, part, whole, noun) {
  const basis = whole ? `${part.toLocaleString()} of ${count(whole, noun)}` : `No ${noun}s yet`;
  return h("p", {}, label, h("strong", {}, whole ? percent(part / whole) : "–"), h("small", {}, basis));
}

function chart(periods) {
  const legend = [h("i.saved"), "saved", h("i"), "not saved", h("i.audit"), "audit agreed"];
  return h(
    "figure",
    {},
    h("div.bars", { role: "img", "aria-label": "The share of turns saved, oldest first" }, periods.map(bar)),
    h(
      "figcaption",
      {},
      h("span", {}, time(periods[0].start)),
      h("span.legend", {}, legend, h("i.audit.overruled"), "overruled"),
      h("span", {}, time(periods.at(-1).end)),
    ),
  );
}

function bar({ start, end, savings: { turns, saved, checked, agreed } }) {
  const audits = checked ? `; the selector agreed on ${agreed} of ${count(checked, "check")}` : "";
  return h(
    "div",
    { title: `${time(start)} to ${time(end)}: ${saved} of ${count(turns, "turn")} saved${audits}` },
    h("span.bar", { "--share": saved / turns }),
    checked && h(agreed < checked ? "i.audit.overruled" : "i.audit"),
  );
}
