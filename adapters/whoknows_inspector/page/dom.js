// Builds the page from values. A string only ever becomes a text node or an attribute.

/** An element. A function in `traits` is a listener, and a name that starts with "--" a CSS variable. */
export function h(selector, traits = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(traits)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

/** Brings `parent` into line with `fresh`. What has not changed is left, with its focus and scroll. */
export function update(parent, ...fresh) {
  const wanted = fresh.flat().filter(Boolean);
  const keys = new Set(wanted.map((node) => node.dataset.key));
  const kept = new Map();
  for (const node of [...parent.children]) {
    if (node.dataset.key && keys.has(node.dataset.key)) kept.set(node.dataset.key, node);
    else node.remove();
  }
  wanted.forEach((node, place) => {
    const old = kept.get(node.dataset.key);
    if (old && "box" in node.dataset) update(old, [...node.children]);
    if (parent.children[place] !== (old ?? node)) parent.insertBefore(old ?? node, parent.children[place]);
  });
}

/** Marks `element` as drawn from `values` alone, so that `update` redraws it only when they change. */
export function drawnFrom(values, element) {
  element.dataset.key = JSON.stringify(values);
  return element;
}

/** An element that `update` keeps, and whose children it updates in turn. */
export const box = (selector, ...children) => h(selector, { "data-key": selector, "data-box": "" }, children);

/** Somebody's name or words, isolated so that their direction cannot reorder what is round them. */
export const quoted = (text) => h("bdi", {}, spelledOut(text));

/** Shows what is invisible, apart from the joiners that ordinary writing and emoji need. */
export const spelledOut = (text) =>
  text.replace(
    /(?![\r\n\t\u200c\u200d\ufe0f])[\p{Cc}\p{Cf}\p{Cs}\p{Default_Ignorable_Code_Point}]/gu,
    (unseen) => `\\u{${unseen.codePointAt(0).toString(16)}}`,
  );

export const empty = (text) => drawnFrom(text, h("p.empty", {}, text));
export const badge = (word) => h("span.badge", { "data-word": word }, plain(word));
export const meter = (share) => h("span.meter", { "--share": share });
export const plain = (word) => word?.replaceAll("_", " ");
export const percent = (share) => `${Math.min(Math.round(100 * share), share < 1 ? 99 : 100)}%`;
export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

export function time(seconds) {
  const then = new Date(seconds * 1000);
  const isToday = then.toDateString() === new Date().toDateString();
  const detail = isToday ? { second: "2-digit" } : { month: "short", day: "numeric" };
  return then.toLocaleString([], { hour: "2-digit", minute: "2-digit", hourCycle: "h23", ...detail });
}
