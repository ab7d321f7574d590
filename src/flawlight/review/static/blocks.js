/** Draws the blocks of a result's document, as the offline report and the PDF do. It has no pictures here. */

import { facts, make, pill } from "./dom.js";

/** @typedef {{ text: string, note: string, outcome: string | null, defects: number[] }} Cell */
/** @typedef {{ kind: string, items: any[], heading: string, note: string, columns: string[] }} Block */
/** @typedef {{ name: string, heading: string, blocks: Block[] }} Section */

/** The panel is narrow, so a row's cells stand one below the other. @param {Cell[]} row @param {string[]} columns */
function entry(row, columns) {
  const lines = row.map(({ text, note, outcome, defects }, at) => {
    const value = outcome ? pill(outcome) : text || defects.join(", ");
    const name = !outcome && row.length > 3 && make("small", {}, `${columns[at]} `);
    return make("div", {}, name, value, note && make("small", {}, ` ${note}`));
  });
  return make("div", { className: "row" }, ...lines);
}

/** @param {Block} block @returns {(HTMLElement | "")[]} */
function drawn({ kind, items, heading, note, columns }) {
  const small = note.trim() && make("small", { className: "line" }, note);
  if (kind === "verdict") return [...items.map((text) => make("p", { className: "line" }, text)), small];
  if (kind === "table") return [heading && make("h3", {}, heading), small, ...items.map((row) => entry(row, columns))];
  if (["figures", "facts", "checksums"].includes(kind)) return [facts(items)];
  return [make(kind === "note" ? "small" : "p", { className: "line" }, items.join(" "))];
}

/** @param {Section} section */
export const drawnSection = ({ heading, blocks }) =>
  make("section", {}, heading && make("h2", {}, heading), ...blocks.flatMap(drawn));
