// Builds the page from values. A string only ever becomes a text node or an attribute.

const EVENTS = ["onclick", "oninput", "onfocus", "onpointerenter"];

/** An element. In `traits`, a name that starts with "--" is a CSS variable, and false leaves one out. */
export function h(selector, traits = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(traits)) {
    if (EVENTS.includes(name)) element[name] = value;
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

/**
 * Brings `parent`'s children into line with `fresh`. Nodes are changed in place, so that focus, scroll and
 * selection survive. One with a `data-key` is only ever matched with the one that has the same.
 */
export function update(parent, ...fresh) {
  const kind = (node) => `${node.nodeName} ${node.className} ${node.dataset?.key}`;
  const old = Map.groupBy([...parent.childNodes], kind);
  const pairs = [...h("div", {}, fresh).childNodes].map((node) => [old.get(kind(node))?.shift(), node]);
  for (const unwanted of [...old.values()].flat()) unwanted.remove();
  let next = parent.firstChild;
  for (const [kept, node] of pairs) {
    if (kept && kept === next) next = next.nextSibling;
    else parent.insertBefore(kept ?? node, next);
    if (kept) mend(kept, node);
  }
}

function mend(kept, fresh) {
  if (kept instanceof Text) {
    if (kept.data !== fresh.data) kept.data = fresh.data;
    return;
  }
  const { value } = fresh;
  for (const { name } of [...kept.attributes]) if (!fresh.hasAttribute(name)) kept.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (kept.getAttribute(name) === value) continue;
    if (name === "style")
      kept.style.cssText = value; // The content security policy forbids the attribute.
    else kept.setAttribute(name, value);
  }
  for (const name of EVENTS) kept[name] = fresh[name];
  update(kept, [...fresh.childNodes]);
  if (kept.matches("input, select") && kept.value !== value) kept.value = value;
}

/** Somebody's name or words, isolated so that their direction cannot reorder what is round them. */
export const quoted = (text) => h("bdi", {}, legible(text));

/** As `quoted`, for a block that may be cut short. It is cut at its end, whichever side that is. */
export const clipped = (selector, text) => h(selector, { dir: "auto" }, legible(text));

const escaped = (unseen) => `\\u{${unseen.codePointAt(0).toString(16)}}`;
const CONTROLS = /(?![\r\n\t])[\p{Cc}\p{Cs}]/gu;
const EMBEDDINGS = /[\u202a-\u202e\u2066-\u2069]/g; // One that is unpaired would break out of its isolation.
const INVISIBLE = /(?![\u200c\u200d\ufe0f])[\p{Cf}\p{Default_Ignorable_Code_Point}]/gu;

/** Text as its writer meant it to look, with its direction marks and emoji. */
const legible = (text) => text.replace(EMBEDDINGS, "").replace(CONTROLS, escaped);

/** For what a person approves: all that is invisible shows, but the joiners that ordinary writing needs. */
export const spelledOut = (text) => text.replace(INVISIBLE, escaped).replace(CONTROLS, escaped);

/** `options` are pairs of a value and its label. */
export const select = (traits, options, chosen) =>
  h(
    "select",
    traits,
    options.map(([value, label]) =>
      h("option", { value, "data-key": value, selected: value === chosen }, legible(label)),
    ),
  );

export const facts = (pairs) =>
  h(
    "dl",
    {},
    Object.entries(pairs).map(([term, value]) => value && [h("dt", {}, term), h("dd", {}, value)]),
  );

export const section = (id, heading, ...parts) =>
  h("section", { id, "data-key": id }, h("h2", {}, heading), parts);

export const link = (href, ...label) => h("a", { href }, label);
export const empty = (...text) => h("p.empty", {}, text);
export const note = (...text) => h("p.note", {}, text);
export const code = (text) => h("code", {}, text);
export const badge = (word) => h("span.badge", { "data-word": word }, plain(word));
export const meter = (share) => h("span.meter", { "--share": share });
export const plain = (word) => word?.replaceAll("_", " ");
export const percent = (share) => `${Math.min(Math.round(100 * share), share < 1 ? 99 : 100)}%`;
export const finePercent = (share) => `${Number((100 * share).toFixed(1))}%`;
export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

export function duration(seconds) {
  if (seconds < 90) return `${Number(seconds.toPrecision(2))} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

const CLOCK = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const TODAY = new Intl.DateTimeFormat([], { ...CLOCK, second: "2-digit" });
const EARLIER = new Intl.DateTimeFormat([], { ...CLOCK, month: "short", day: "numeric" });

export function time(seconds) {
  const then = new Date(seconds * 1000);
  return (then.toDateString() === new Date().toDateString() ? TODAY : EARLIER).format(then);
}
