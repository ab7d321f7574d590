/** What all the views share. Places are indices into the uncropped scan, in the order of its array. */

import { getJson } from "./server.js";

/** @typedef {{ type: "defect" | "gap" | "rule" | "part", number: number, key?: string }} Item */
/** @typedef {{ text: string, decision: { action: string } }} Answer */
/** @typedef {Item & { key: string, text: string, doubt: string, remedy: string, subject: string, rule: string,
 *   outcome: string, answers: Answer[] }} Question */
/** @typedef {Item & { title: string, note: string, kind: string | null, facts: string[][],
 *   place: number[] | null, size: number, excused?: boolean, path?: number[][] }} Selected */
/** @typedef {{ revision: number, what: string, who: string, reason: string, verdict: string | null,
 *   earlier: string | null, standing: boolean, undone: boolean, action: string }} Entry */
/** @typedef {{ number: number, title: string, ends: number[][] | null, cleared: boolean }} Gap */
/**
 * @typedef {object} Review
 * @property {number} revision
 * @property {string} title
 * @property {string | null} verdict
 * @property {import("./blocks.js").Section[]} sections Those of the document that the reports draw too.
 * @property {Record<string, import("./blocks.js").Block>} bars The colours and the figures of each map.
 * @property {Question[]} queue
 * @property {boolean} is_cut_short Whether there may be more questions than the queue lists.
 * @property {Entry[]} record
 * @property {Record<string, string | null>} names The part's name, serial number and build, as far as they are known.
 * @property {string[]} signed
 * @property {Gap[]} gaps
 * @property {Record<string, any>} rules
 * @property {string[]} limits The keys that a zone of the rules can have.
 * @property {Record<string, string>} labels Each key in plain words.
 * @property {boolean} has_expected Whether the scan shows enough to tell what a sound part would.
 * @property {string[]} kinds
 * @property {ConstructorParameters<typeof import("./viewer.js").Viewer>[1]} viewer
 */

/** @type {{ name: string, in_batch: boolean, shape: number[], spacing: number[], steps: number[][],
 *   origin: number[], names: string[], signs: number[], starts: number[], unit: string, digits: number }} */
export const grid = await getJson("grid");

export const middle = () => grid.shape.map((side) => (side - 1) / 2);

export const state = {
  /** The voxel in which the three slices meet. */
  cursor: grid.shape.map((side) => side >> 1),
  /** The place in the middle of each slice view. */
  centre: middle(),
  /** At 1, the whole scan fits the views. */
  zoom: 1,
  /** @type {{ level: number, width: number } | null} */
  contrast: null,
  layers: new Set(["outlines", "gaps", "nominal", "compared"]),
  tool: "move",
  /** With no `to`, the ruler follows the cursor. @type {{ from: number[], to?: number[] } | null} */
  ruler: null,
  /** @type {Selected | null} */
  selected: null,
  /** @type {Review | null} */
  review: null,
  /** Each defect's place and colour. @type {import("./viewer.js").Arrays | null} */
  marks: null,
  /** The result's latest revision. */
  latest: 0,
  /** Which copy of the scan the server shows, and how many of its slices along z are prepared. */
  scan: { copy: "", prepared: 0 },
};

export const SELECTED = "#ffe14d";
const UNCALLED = "#aab4c0";

/** @typedef {"view" | "selection" | "review"} Change */
const changes = new EventTarget();

/** @param {Change[]} names @param {() => void} listener */
export function on(names, listener) {
  for (const name of names) changes.addEventListener(name, listener);
}

/** @param {Change} name @param {Partial<typeof state>} [values] */
export function change(name, values) {
  // A ruler that has been laid goes once the inspector looks elsewhere, so that nothing is added there.
  if (values?.cursor && state.ruler?.to) state.ruler = null;
  Object.assign(state, values);
  changes.dispatchEvent(new Event(name));
}

/** @param {number} value @param {number} low @param {number} high */
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** Return the scan's nearest voxel to a place. @param {number[]} place */
export const voxelAt = (place) => place.map((at, axis) => clamp(Math.round(at), 0, grid.shape[axis] - 1));

/** Return a place as the table's x, y and z. @param {ArrayLike<number>} place */
export function position(place) {
  const [first, second, third] = grid.steps;
  return [2, 1, 0].map((to) => grid.origin[to] + place[0] * first[to] + place[1] * second[to] + place[2] * third[to]);
}

export const longestSide = Math.max(...grid.shape.map((side, axis) => side * grid.spacing[axis]));

/** The zoom at which a view is about 12 voxels across. */
export const MOST_ZOOM = Math.max(longestSide / Math.min(...grid.spacing) / 12, 1);

/** Return the ruler's length in the table's unit, or 0 if there is none. */
export function measured() {
  const { from, to = state.cursor } = state.ruler ?? { from: state.cursor };
  return Math.hypot(...from.map((at, axis) => (at - to[axis]) * grid.spacing[axis]));
}

/** @param {number} number */
export function colourOf(number) {
  const [red, green, blue, cover] = state.marks?.colours.values.subarray(4 * number - 4) ?? [];
  return cover ? `rgb(${red} ${green} ${blue})` : UNCALLED;
}

/** @param {Item | null} one @param {Item | null} other */
export const isSame = (one, other) => one?.type === other?.type && one?.number === other?.number;

/** The item that was asked for last, whose details may still be on their way. @type {Item | null} */
export let wanted = null;

/** Return the open question that is selected, or else the first one about the selected item. */
export function asked() {
  const own = state.review?.queue.filter((one) => isSame(one, wanted));
  return own?.find(({ key }) => key === wanted?.key) ?? own?.[0];
}

/** Settles once `state.selected` is the item that was asked for last. */
export let selecting = Promise.resolve();

/** Select an item everywhere. @param {Item} item @param {boolean} [goThere] */
export function select(item, goThere = true) {
  const SURROUNDINGS = 5; // times a defect's size that the views show, so that it is seen against sound material
  wanted = item;
  selecting = getJson(item.type, { number: item.number }).then((/** @type {Selected} */ selected) => {
    if (wanted !== item) return;
    if (goThere && selected.place) {
      const zoom = clamp(longestSide / (SURROUNDINGS * selected.size), 1, Math.max(MOST_ZOOM / 4, 1));
      change("view", {
        cursor: voxelAt(selected.place),
        centre: zoom > 1 ? selected.place : middle(),
        zoom,
        ruler: null,
      });
    }
    change("selection", { selected });
  });
  return selecting;
}
