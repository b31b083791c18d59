// The queue, each task's timeline, and a person's answer to held work.

import { get, post } from "./api.js";
import * as dialog from "./dialog.js";
import { badge, box, drawnFrom, empty, h, plain, quoted, time, update } from "./dom.js";

const HEADINGS = {
  task: "Task",
  context: "Context",
  options: "Options",
  previous: "Result of the previous step",
};

export function drawTasks(tasks) {
  return tasks.length ? box("ul.rows", tasks.map(row)) : empty("Nothing has been delegated yet.");
}

const route = ({ source, target }) => [quoted(source), " → ", quoted(target)];
const cause = (status, reason) => reason !== status && plain(reason);

function row(task) {
  const parts = [
    h("time", {}, time(task.createdAt)),
    h("code", {}, task.taskId.slice(0, 6)),
    h("b", {}, route(task)),
    h("span.gist", {}, cause(task.status, task.reason)),
    badge(task.status),
  ];
  return drawnFrom(task, h("li", {}, h("button", { click: () => show(task) }, parts)));
}

function show(task) {
  const which = { store: task.store, task: task.taskId };
  const follow = async () => update(body, details(await get("task", which), which));
  const body = dialog.open(["Task ", h("code", {}, task.taskId.slice(0, 12))], details(task, which), follow);
}

function details(task, which) {
  const moments = task.timeline.map(([at, status, reason]) =>
    h("li", {}, h("time", {}, time(at)), badge(status), cause(status, reason)),
  );
  const element = h(
    "div",
    {},
    dialog.facts({
      Route: route(task),
      Queue: task.queue && quoted(task.queue),
      Thread: quoted(task.thread),
      Step: task.steps > 1 && `${task.step + 1} of ${task.steps}`,
      Attempts: String(task.attemptCount),
    }),
    h("h3", {}, "Timeline"),
    h("ol.timeline", {}, moments),
    task.state === "queued" && answers(task, which),
  );
  return drawnFrom(task, element);
}

/** Approve appears only under the text that it approves, and both go if the task moves on. */
function answers(task, which) {
  const answer = (selector, label, verb, more) =>
    dialog.action(selector, label, () => post(`task/${verb}`, { ...which, ...more }).then(dialog.refresh));
  const cancel = answer("button", "Cancel task", "cancel");
  if (task.status !== "awaiting_approval") return h("div.actions", {}, cancel);

  const deny = answer("button.danger", "Deny", "deny");
  const read = dialog.action("button.primary", "Read to approve", async () => {
    const { step, target, texts } = await get("task/text", which);
    const approve = answer("button.primary", ["Approve for ", quoted(target)], "approve", { step });
    actions.before(...Object.entries(texts).flatMap(section));
    read.style.visibility = "hidden"; // It keeps its place, so that a double click lands on nothing.
    actions.append(approve);
  });
  const actions = h("div.actions", {}, read, cancel, deny);
  return actions;
}

const section = ([name, text]) =>
  text ? [h("h3", {}, HEADINGS[name]), h("blockquote", {}, quoted(text))] : [];
