// The queue, each task's timeline, and what a person can do about one.

import { get, post } from "./api.js";
import { badge, clipped, code, facts, h, note, quoted, section, spelledOut, time } from "./dom.js";
import { failure, retryWarning } from "./failures.js";
import * as list from "./list.js";
import * as panel from "./panel.js";

const HELD = "awaiting_approval";
const STATUSES = ["failed", HELD, "running", "waiting", "dispatching", "completed"];
const HEADINGS = {
  task: "Task",
  context: "Context",
  options: "Options",
  previous: "Result of the previous step",
};

export const load = (get, { store, text, status }) => list.load(get, "tasks", { store, text, status });

export function draw(listing, { text, status }) {
  const whenEmpty = text || status ? "No task matches." : "Nothing has been delegated yet.";
  return section(
    "tasks",
    "Tasks",
    h("div.controls", {}, list.searchBox("Search names, states, errors or the start of an id")),
    list.filters("status", STATUSES, listing.counts),
    list.results(listing, "task", row, whenEmpty),
  );
}

const route = ({ source, target }) => [
  clipped("span", source),
  h("span.arrow", {}, " → "),
  clipped("span", target),
];

/** It shows only words that a search finds the task by. */
function row({ id, createdAt, status, brief, errorType, unattended, step, source, target }) {
  const why = [unattended ? "no live worker" : brief, status === "failed" && errorType].filter(Boolean);
  const gist = [why.join(": "), step && `step ${step + 1}`].filter(Boolean);
  return [
    h("time", {}, time(createdAt)),
    h("b.route", {}, route({ source, target })),
    h("span.gist", {}, code(id.slice(0, 6)), " ", gist.join(", ")),
    h("span.badges", {}, badge(status)),
  ];
}

export const loadOpen = (get, { store, open }) => get("task", { store, task: open });

export function drawOpen(task, _, { store }, state) {
  // What was read or asked stands only until the task changes.
  const { read, asking } = state.revision === task.revision ? state : {};
  return {
    heading: ["Task ", code(task.id.slice(0, 12)), badge(task.status)],
    body: [
      trouble(task),
      facts({
        Route: [quoted(task.source), " → ", quoted(task.target)],
        Queue: task.queue && quoted(task.queue),
        Thread: quoted(task.thread),
        Step: task.steps > 1 && `${task.step + 1} of ${task.steps}`,
        Attempts: String(task.attemptCount),
      }),
      read && Object.entries(read.texts).map(passage),
      h("h3", {}, "Timeline"),
      h("ol.timeline", {}, task.timeline.map(moment(task))),
    ],
    actions: answers(task, { store: Number(store), task: task.id }, read, asking),
  };
}

const passage = ([name, text]) =>
  text && [h("h3", {}, HEADINGS[name]), h("blockquote", { dir: "auto" }, spelledOut(text))];

function trouble(task) {
  if (task.unattended)
    return h("div.notice", {}, h("b", {}, "This task has no live worker."), note(unattended(task)));
  if (task.status !== "failed") return null;
  const { what, advice, limit } = failure(task);
  return h(
    "div.notice",
    {},
    h("b", {}, what),
    task.errorType && h("p", {}, "Error: ", code(quoted(task.errorType))),
    note(advice),
    limit && note(limit),
    task.hasLateResult && lateResult(task),
  );
}

const lateResult = ({ command }) =>
  note(
    "The target did return a result afterwards. Read it with ",
    code(command),
    command.includes("://") ? ", adding your user and password to the URL." : ".",
  );

const unattended = ({ status, target }) =>
  status === "waiting"
    ? [
        "Nothing has taken it, although there is room. Start the program that registers ",
        quoted(target),
        ". If that is an inbox, its owner has yet to take the task.",
      ]
    : "Its worker has stopped reporting. Unless it comes back within seconds, the task will be given up.";

/** A task from an older release has no record of where its steps began. */
const moment =
  ({ timeline, stepStarts, targets, step: current }) =>
  ([at, status, brief], place) => {
    const step = [0, ...stepStarts].indexOf(place);
    const isNamed = targets.length > 1 && step >= 0 && stepStarts.length === current;
    const before = step < 0 && timeline[place - 1][1];
    const wasRunning = before === "dispatching" || before === "running";
    const words = [
      before === "failed" && "retried by a person",
      before === HELD && status === "waiting" && "approved",
      wasRunning && status === "waiting" && "back in line for another attempt",
      brief,
    ];
    return [
      isNamed && h("li.step", {}, `Step ${step + 1} of ${targets.length}: `, quoted(targets[step])),
      h("li", {}, h("time", {}, time(at)), badge(status), words.filter(Boolean).join(", ")),
    ];
  };

/** Nothing is changed by one click. The first, on the left, shows the text or a question, and the second,
 * on the right, answers it. */
function answers(task, which, read, asking) {
  const { revision, status } = task;
  const send = (verb, more) => () => post(`task/${verb}`, { ...which, ...more }).then(() => ({}));
  const ask = (label) => panel.action("button", label, () => ({ revision, read, asking: true }));
  const confirm = (question, button) => [
    h("p.question", {}, question),
    panel.action("button", "Go back", () => ({ asking: false })),
    button,
  ];
  if (task.state !== "queued" && !task.canBeRetried) return null;
  if (status === "failed") {
    const question = retryWarning(task) ?? "Run this task again, from the step that failed?";
    const retry = panel.action("button.primary.last", "Retry now", send("retry", { revision }));
    return asking ? confirm(question, retry) : ask("Retry…");
  }
  if (asking) {
    const hasStarted = status === "running" || status === "dispatching";
    const question = `Cancel this task?${hasStarted ? " It has started, and what it has done is not undone." : ""}`;
    return confirm(question, panel.action("button.danger.last", "Cancel it now", send("cancel")));
  }
  if (status !== HELD) return ask("Cancel task…");
  if (!read) {
    const fetch = () =>
      get("task/text", which).then((read) => ({ revision: read.revision, read, asking: false }));
    return [
      h("p.question", {}, "Read the task to approve or deny it."),
      panel.action("button.primary", "Read it", fetch),
      ask("Cancel task…"),
    ];
  }
  const approve = ["Approve for ", quoted(spelledOut(read.target))];
  return [
    panel.action("button.danger.last", "Deny", send("deny", { revision })),
    panel.action("button.primary", approve, send("approve", { revision })),
  ];
}
