// A list that can be searched, filtered and paged, and whose rows stay put while a person is using them.

import * as address from "./address.js";
import { refresh } from "./api.js";
import { count, empty, h, link, plain } from "./dom.js";

const PAGE = 25;
let last = null;

/** On a touch screen nothing tells that a finger is on its way. */
const isInUse = () =>
  document.querySelector(".results:is(:hover, :focus-within), dialog[open]") ||
  matchMedia("(hover: none)").matches;

/** Gets a page. While the list is in use its rows are brought up to date, but none comes, goes or moves. */
export async function load(get, path, filters) {
  const { offset, until } = address.read();
  const query = { ...filters, offset, until, limit: PAGE };
  const key = JSON.stringify([path, query]);
  const held = () => (last?.key === key && last.rows.length && isInUse() ? last : null);
  const before = held();
  const kept = before && { until: before.until, keep: before.rows.map(({ id }) => id).join(" ") };
  const listing = await get(path, { ...query, ...kept });
  if (offset && !listing.rows.length && !before) toLastPage(listing); // This page has emptied.
  const now = held();
  if (now && !before) return now; // The pointer came while the answer was on its way.
  const fresh = new Map(listing.rows.map((row) => [row.id, row]));
  // A row that has left the store keeps its place, but none of its text.
  const rows = before?.rows.map(({ id }) => fresh.get(id) ?? { id, isGone: true }) ?? listing.rows;
  return (last = { ...listing, key, rows });
}

const lastPage = ({ total }) => PAGE * Math.floor((total - 1) / PAGE);
const page = (offset, until) => (offset > 0 ? { offset, until } : address.FIRST_PAGE);
const toLastPage = (listing) => address.amend(page(lastPage(listing), listing.until));

export const forget = () => (last = null);

function release() {
  forget();
  refresh();
}

export const searchBox = (label) =>
  h("input", {
    type: "search",
    "aria-label": label,
    placeholder: label,
    dir: "auto",
    maxlength: 500,
    value: address.read().text ?? "",
    oninput: ({ target }) => address.amend({ text: target.value, ...address.FIRST_PAGE }),
  });

/** A link for each of `values` that sets the address's `field`, with how many rows it would show. */
export function filters(field, values, counts) {
  const chosen = address.read()[field] ?? "";
  const filter = (value) =>
    h(
      "a",
      {
        href: address.changed({ [field]: value, ...address.FIRST_PAGE }),
        "aria-current": value === chosen,
        "data-key": value,
      },
      plain(value || "all"),
      " ",
      h("span.number", {}, (counts[value] ?? 0).toLocaleString()),
    );
  return h("nav.filters", { "aria-label": `Filter by ${field}` }, ["", ...values].map(filter));
}

/** `draw` gives the contents of a row, which links to its panel. */
export function results(listing, noun, draw, whenEmpty) {
  const { rows, total, newer, until } = listing;
  const offset = Number(address.read().offset ?? 0);
  const contents = (each) => (each.isGone ? h("span.gist", {}, "No longer in the store") : draw(each));
  const row = (each) =>
    h("li", { "data-key": each.id }, link(address.changed({ open: each.id }), contents(each)));
  const turn = (label, start, isPossible) =>
    h(
      "a",
      {
        href: address.changed(page(start, until)),
        "aria-disabled": !isPossible && "true",
        onclick: (event) => isPossible || event.preventDefault(),
      },
      label,
    );
  const hasOlder = offset + PAGE < total;
  const [from, to] = [offset + 1, offset + rows.length].map((number) => number.toLocaleString());
  const range = rows.length && rows.length < total && `${from}–${to} of `;
  const isBehind = listing.found.join() !== rows.map(({ id }) => id).join();
  const catchUp = newer
    ? h(
        "a",
        { href: address.changed(address.FIRST_PAGE), onclick: release },
        `Show ${newer.toLocaleString()} newer`,
      )
    : isBehind && h("a", { href: address.changed({}), onclick: release }, "Update the list");
  return h(
    "div.results",
    {},
    h(
      "div.summary",
      {},
      h("p", {}, range, count(total, noun), catchUp),
      h(
        "nav",
        { "aria-label": "Pages" },
        turn("Newest", 0, offset > 0),
        turn("Newer", offset - PAGE, offset > 0),
        turn("Older", offset + PAGE, hasOlder),
        turn("Oldest", lastPage(listing), hasOlder),
      ),
    ),
    rows.length ? h("ul.rows", {}, rows.map(row)) : !total && empty(whenEmpty),
  );
}
