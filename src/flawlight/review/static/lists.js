/** The side panel: the queue, the table of defects, the verdict, the record, and the selected item. */

import { drawnSection } from "./blocks.js";
import { byId, facts, fill, find, make } from "./dom.js";
import { earlier, getJson, oneAtATime } from "./server.js";
import { asked, colourOf, isSame, on, select, state, wanted } from "./state.js";

/** @typedef {import("./state.js").Item} Item */

export const TABS = ["queue", "defects", "verdict", "record"];
let openTab = TABS[0];

const table = {
  query: { sort: "number", descending: false, show: "defect", page: 0 },
  /** The defect whose page is to be shown next, or 0 to keep to `page`. */
  around: 0,
  pages: 1,
  /** @type {number[]} */
  numbers: [],
};

/** @param {string} name */
export function showTab(name) {
  openTab = name;
  for (const tab of TABS) {
    byId(tab).hidden = tab !== name;
    byId(`${tab}-tab`).ariaSelected = `${tab === name}`;
  }
  markSelected();
  loadTable();
}

export const nextTab = () => showTab(TABS[(TABS.indexOf(openTab) + 1) % TABS.length]);

/** Select the next or the previous item of the table if that is open, and otherwise of the queue. @param {number} way */
export async function advance(way) {
  /** @returns {Item[]} */
  const listed = () =>
    openTab === "defects" ? table.numbers.map((number) => ({ type: "defect", number })) : (state.review?.queue ?? []);
  const at = listed().findIndex((item) => isSame(item, wanted) && (!item.key || item.key === asked()?.key));
  let next = at < 0 ? listed().at(0) : listed()[at + way];
  if (!next && openTab === "defects" && (await turnPage(way))) next = listed().at(Math.min(way, 0));
  if (next) await select(next);
}

/** Go on from the question that was asked among an `old` queue, unless the inspector is working down the table.
 * @param {import("./state.js").Question[]} old @param {string} [key] */
export async function selectNextQuestion(old, key) {
  const queue = state.review?.queue ?? [];
  const at = old.findIndex((one) => one.key === key);
  const later = old.slice(Math.max(at, 0));
  const [next = queue.at(0)] = later.flatMap((one) => queue.filter((open) => open.key === one.key));
  if (next && openTab !== "defects") await select(next);
}

/** @param {number} way */
async function turnPage(way) {
  const page = table.query.page + way;
  if (page < 0 || page >= table.pages) return false;
  table.query.page = page;
  await loadTable();
  return true;
}

/** @param {Item} item */
function swatch({ type, number }) {
  const dot = make("i", { className: `swatch ${type}` });
  if (type === "defect") dot.style.background = colourOf(number);
  return dot;
}

/** Make an element select an item. @template {HTMLElement} T @param {Item} item @param {T} element */
function selects(item, element) {
  element.dataset.item = item.key ?? `${item.type} ${item.number}`;
  element.onclick = () => select(item);
  return element;
}

function markSelected() {
  const names = [`${state.selected?.type} ${state.selected?.number}`, asked()?.key];
  for (const element of document.querySelectorAll("[data-item]")) {
    const isSelected = names.includes(element.getAttribute("data-item") ?? "");
    element.ariaCurrent = `${isSelected}`;
    if (isSelected) element.scrollIntoView({ block: "nearest" });
  }
}

const loadTable = oneAtATime(async () => {
  if (openTab !== "defects" || !state.review) return;
  const { query, around } = table;
  table.around = 0;
  /** @type {{ columns: string[][], filters: string[][], rows: { number: number, cells: string[] }[],
   *   page: number, pages: number, span: string }} */
  const { columns, filters, rows, page, pages, span } = await getJson("table", { ...query, around });
  Object.assign(table, { pages, numbers: rows.map(({ number }) => number) });
  query.page = page;
  fill(
    byId("show"),
    ...filters.map(([value, text]) => make("option", { value, selected: value === query.show }, text)),
  );
  const head = find("#defects thead tr", HTMLElement);
  if (!head.children.length) fill(head, ...columns.map(([key, title]) => heading(key, title)));
  columns.forEach(([key], at) => {
    head.children[at].ariaSort = key === query.sort ? (query.descending ? "descending" : "ascending") : null;
  });
  const lines = rows.map(({ number, cells }) => {
    const line = make("tr", {}, ...cells.map((cell) => make("td", {}, cell)));
    line.cells[1].prepend(swatch({ type: "defect", number }));
    return selects({ type: "defect", number }, line);
  });
  fill(find("#defects tbody", HTMLElement), ...lines);
  byId("span").textContent = span;
  markSelected();
});

/** @param {string} key @param {string} title */
function heading(key, title) {
  const onclick = () => {
    const { query } = table;
    Object.assign(query, { sort: key, descending: query.sort === key && !query.descending, page: 0 });
    loadTable();
  };
  return make("th", {}, make("button", { onclick }, title));
}

/** @param {import("./state.js").Review} review */
function showQueue({ queue, is_cut_short: isCutShort, verdict }) {
  const items = queue.map((one) => {
    const lines = [make("b", {}, swatch(one), one.text), make("small", {}, `${one.subject} ${one.rule}`)];
    return make("li", {}, selects(one, make("button", { className: `task ${one.outcome}` }, ...lines)));
  });
  const empty = verdict
    ? `No question is open. The verdict is ${verdict}, and the report can be signed.`
    : "There are no rules yet, so there is no verdict. Press L to give the drawing's limits.";
  const note = queue.length ? isCutShort && "Any more will move up as these are answered." : empty;
  fill(byId("queue"), make("ol", {}, ...items), note && make("p", { className: "note" }, note));
  byId("undecided").textContent = queue.length ? `${queue.length}${isCutShort ? "+" : ""}` : "";
}

/** @param {import("./state.js").Review} review */
function showVerdict({ sections, gaps }) {
  const places = gaps.map(({ number, title }) => {
    /** @type {Item} */
    const item = { type: "gap", number };
    return selects(item, make("button", { className: "task" }, make("b", {}, swatch(item), title)));
  });
  const drawn = sections.map(drawnSection);
  drawn[sections.findIndex(({ name }) => name === "gaps")]?.append(...places);
  fill(byId("verdict"), ...drawn);
}

/** @param {import("./state.js").Review} review @param {(entry: import("./state.js").Entry) => void} undo */
function showRecord({ record, revision }, undo) {
  /** @param {number} number */
  const link = (number) => number < revision && make("a", { href: `?revision=${number}` }, `Open revision ${number}`);
  const entries = record
    .toReversed()
    .map((entry) =>
      make(
        "li",
        { className: entry.undone ? "entry undone" : "entry" },
        make("b", {}, entry.what),
        entry.standing && !earlier
          ? make("button", { onclick: () => undo(entry) }, "Undo")
          : make("small", {}, entry.undone && "undone"),
        entry.reason && make("q", {}, entry.reason),
        make("small", {}, `${entry.who} · ${verdicts(entry)} `, link(entry.revision)),
      ),
    );
  const note = make(
    "p",
    { className: "note" },
    record.length ? "As it was inspected. " : "No decision has been made yet.",
    link(1),
  );
  fill(byId("record"), make("ol", {}, ...entries), note);
}

/** @param {import("./state.js").Entry} entry */
function verdicts({ earlier, verdict }) {
  return earlier && earlier !== verdict ? `from ${earlier} to ${verdict}` : (verdict ?? "no verdict");
}

function showSelected() {
  const { selected } = state;
  byId("selected").dataset.type = selected?.type ?? "";
  if (!selected) return;
  fill(
    byId("details"),
    selected.title && make("h2", {}, swatch(selected), selected.title),
    selected.note !== asked()?.doubt && selected.note && make("p", {}, selected.note),
    facts(selected.facts),
  );
  if (selected.type === "defect" && !table.numbers.includes(selected.number)) {
    table.around = selected.number;
    loadTable();
  }
  markSelected();
}

/** @param {(entry: import("./state.js").Entry) => void} undo */
export function startLists(undo) {
  for (const tab of TABS) byId(`${tab}-tab`).onclick = () => showTab(tab);
  byId("previous-page").onclick = () => turnPage(-1);
  byId("next-page").onclick = () => turnPage(1);
  const show = find("#show", HTMLSelectElement);
  show.onchange = () => {
    Object.assign(table.query, { show: show.value, page: 0 });
    loadTable();
  };
  on(["selection"], showSelected);
  on(["review"], () => {
    if (!state.review) return;
    showQueue(state.review);
    showVerdict(state.review);
    showRecord(state.review, undo);
    markSelected();
    loadTable();
  });
}
