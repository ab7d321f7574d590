/** The page of a batch: its parts side by side, and the places where defects recur. */

import { byId, fill, find, make, pill } from "./dom.js";
import { getJson, keepAsking } from "./server.js";

/** @typedef {{ value: number | null, text: string, outlier: boolean }} Figure */
/** @typedef {{ index: number, name: string, verdict: string | null, reason: string, signed: string[], figures: Figure[] }} Part */
/** @typedef {{ at: number[], text: string, defects: number[][] }} Place */

/** @type {{ stamp: string, home: string, charts: string[], sentences: string[], name: string, titles: string[], parts: Part[], failures: string[][], frame: string,
 *   places: Place[], cloud: number[][] }} */
let batch = await getJson("batch");

/** @param {string} tag @param {Record<string, string | number>} attributes @param {(Node | string)[]} children */
function drawn(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  element.append(...children);
  return element;
}

/** Return a figure as a cell with a bar, on the scale of its whole column. @param {Figure} figure @param {number} column */
function bar({ value, text, outlier }, column) {
  const most = Math.max(...batch.parts.map(({ figures }) => figures[column].value ?? 0));
  const length = make("i", {});
  length.style.width = `${(100 * (value ?? 0)) / (most || 1)}%`;
  const flag = outlier && make("span", { className: "tag" }, "outlier");
  return make(
    "td",
    { className: outlier ? "bar outlier" : "bar" },
    make("div", {}, text, flag),
    make("span", { className: "track" }, length),
  );
}

/** @param {number} column Of the figures, largest first; or -1 for the worst verdict first, or -2 for the name. */
function showParts(column) {
  history.replaceState({ column }, ""); // so that Back finds the same order
  const SEVERITY = ["accept", null, "review", "reject"];
  /** @param {Part} part */
  const weight = (part) => (column === -1 ? SEVERITY.indexOf(part.verdict) : (part.figures[column]?.value ?? 0));
  const rows = batch.parts
    .toSorted((one, other) => weight(other) - weight(one))
    .map((part) => {
      const link = make("a", { href: `parts/${part.index}/` }, part.name);
      const signed =
        part.signed.length > 0 && make("span", { className: "tag" }, `signed by ${part.signed.join(", ")}`);
      const verdict = make("td", {}, pill(part.verdict), signed);
      return make(
        "tr",
        {},
        make("td", {}, link),
        verdict,
        ...part.figures.map(bar),
        make("td", { className: "why" }, part.reason),
      );
    });
  const failed = batch.failures.map(([name, reason, state]) =>
    make(
      "tr",
      {},
      make("td", {}, name),
      make("td", {}, pill(state)),
      make("td", { className: "why", colSpan: 4 }, reason),
    ),
  );
  fill(find("tbody", HTMLElement), ...failed, ...rows);
  document.querySelectorAll("th").forEach((heading, at) => {
    heading.ariaSort = at - 2 === column ? (at ? "descending" : "ascending") : null;
  });
}

/** Return all the parts' defects seen along one axis, with a ring at each place. @param {number} across @param {number} up */
function map(across, up) {
  const [SIDE, MARGIN] = [300, 24];
  const points = [...batch.cloud, ...batch.places.map(({ at }) => at)];
  const ends = [0, 1, 2].map((axis) => [Math.min, Math.max].map((end) => end(...points.map((at) => at[axis]))));
  const scale = (SIDE - 2 * MARGIN) / (Math.max(...ends.map(([low, high]) => high - low)) || 1);
  /** @param {number[]} at */
  const placed = (at) => {
    const [right, high] = [across, up].map((axis) => (at[axis] - (ends[axis][0] + ends[axis][1]) / 2) * scale);
    return { cx: SIDE / 2 + right, cy: SIDE / 2 - high };
  };
  /** @param {number} axis */
  const span = (axis) => `${"xyz"[axis]} from ${ends[axis].map((end) => Number(end.toPrecision(4))).join(" to ")}`;
  const rings = batch.places.map(({ at }, index) => {
    const { cx, cy } = placed(at);
    return drawn(
      "g",
      { class: "place" },
      drawn("circle", { cx, cy, r: 8 }),
      drawn("text", { x: cx + 10, y: cy - 7 }, `${index + 1}`),
    );
  });
  return drawn(
    "svg",
    { viewBox: `0 0 ${SIDE} ${SIDE}`, role: "img", "aria-label": `Defects by ${"xyz"[across]} and ${"xyz"[up]}` },
    ...batch.cloud.map((at) => drawn("circle", { ...placed(at), r: 1.6 })),
    ...rings,
    drawn("text", { x: 8, y: 16 }, `${span(up)} ↑`),
    drawn("text", { x: SIDE - 8, y: SIDE - 8, "text-anchor": "end" }, `${span(across)} →`),
  );
}

function showPlaces() {
  const places = batch.places.map(({ text, defects }) => {
    const links = defects.map(([part, id]) =>
      make("a", { href: `parts/${batch.parts[part].index}/#${id}` }, batch.parts[part].name),
    );
    return make(
      "li",
      {},
      make("b", {}, `In ${defects.length} of ${batch.parts.length} parts`),
      ` at ${text}`,
      make("p", {}, ...links),
    );
  });
  const none = make("p", { className: "note" }, "No place has a defect in more parts than chance would give.");
  byId("frame").textContent = batch.frame;
  fill(byId("places"), places.length ? make("ol", {}, ...places) : none);
  fill(byId("maps"), ...(batch.cloud.length ? [map(0, 1), map(0, 2), map(1, 2)] : []));
}

document.title = `${batch.name} · Flawlight`;
find("h1", HTMLElement).textContent = batch.name;
const headings = ["Part", "Verdict", ...batch.titles].map((title, at) =>
  make("th", {}, make("button", { onclick: () => showParts(at - 2) }, title)),
);
fill(find("thead tr", HTMLElement), ...headings, make("th", {}, "Cause"));

function show() {
  const verdicts = [...batch.parts.map(({ verdict }) => verdict), ...batch.failures.map((one) => one[2])];
  const tallies = ["accept", "review", "reject", "error", "waiting", null].map((verdict) => {
    const count = verdicts.filter((one) => one === verdict).length;
    return count > 0 && make("span", { className: "tally" }, make("b", {}, `${count}`), pill(verdict));
  });
  fill(byId("outcome"), ...tallies);
  showParts(history.state?.column ?? -1);
  showPlaces();
  const charts = batch.charts.map((alt, at) =>
    make("figure", {}, make("figcaption", {}, alt), make("img", { src: `charts/${at}?${batch.stamp}`, alt })),
  );
  byId("control").hidden = !charts.length;
  fill(byId("flags"), ...batch.sentences.map((text) => make("p", {}, text)));
  fill(byId("charts"), ...charts);
}

Object.assign(byId("home"), { href: batch.home, hidden: !batch.home });
show();
keepAsking(byId("failure"), async () => {
  const latest = await getJson("batch", { unless: batch.stamp });
  if (!latest) return;
  batch = latest;
  show();
});
