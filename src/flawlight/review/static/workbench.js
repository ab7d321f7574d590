/** The page of one result: its views, its toolbar and its keys. */

import { addDefect, clearGap, decideDefect, locateScan, sign, undo } from "./deciding.js";
import { byId, fill, find, make } from "./dom.js";
import { follow } from "./following.js";
import { advance, nextTab, startLists } from "./lists.js";
import { answer } from "./questions.js";
import { addFeature, editRules } from "./rules.js";
import { earlier } from "./server.js";
import { adjustContrast, SliceView, views } from "./slices.js";
import { SolidView } from "./solid.js";
import { asked, change, grid, middle, on, select, state } from "./state.js";

for (const name of "zyx") {
  views.push(
    new SliceView(
      byId(`view-${name}`),
      grid.names.findIndex((one) => one[0] === name),
    ),
  );
}
const compared = [
  new SliceView(byId("view-expected"), views[0].axis, "expected"),
  new SliceView(byId("view-difference"), views[0].axis, "difference"),
];
const scene = new SolidView(byId("view-3d"));
const panes = [...views, scene, ...compared];
views.push(...compared);
/** @type {SliceView | SolidView} */
let active = views[0];

/** The expected scan and the difference follow the slices that were chosen last. @param {SliceView | SolidView} pane */
function activate(pane) {
  active = pane;
  for (const one of panes) one.element.classList.toggle("active", one === pane);
  if (pane instanceof SliceView && pane.axis !== compared[0].axis) {
    for (const one of compared) one.face(pane.axis);
    change("view");
  }
}

const FLAWS = ["pore", "crack", "cloud"];
/** The layers that colour a whole slice, and so show one at a time. */
const WASHES = ["probability", "uncertainty", ...FLAWS];
const shownFlaw = () => FLAWS.find((flaw) => state.layers.has(flaw)) ?? "";

/** @param {string} layer */
function toggleLayer(layer) {
  if (!state.layers.delete(layer)) {
    for (const other of WASHES.includes(layer) ? WASHES : []) state.layers.delete(other);
    state.layers.add(layer);
  }
  change("view");
}

/** Go from pores to cracks, to clouds, and then to no map of sensitivity. */
const nextFlaw = () => state.review?.bars.pore && toggleLayer(FLAWS[FLAWS.indexOf(shownFlaw()) + 1] ?? shownFlaw());

function startSensitivity() {
  const choice = find("#flaw", HTMLSelectElement);
  choice.onchange = () => toggleLayer(choice.value || shownFlaw());
  on(["view", "review"], () => {
    Object.assign(choice, { value: shownFlaw(), hidden: !state.review?.bars.pore });
    const bar = state.review?.bars[choice.value];
    /** @type {string[]} */
    const [name, ...values] = bar?.items[0] ?? [];
    const cells = values.map((value, at) => {
      const cell = make("span", {}, value);
      cell.style.borderColor = bar?.columns[at] ?? "";
      return cell;
    });
    fill(byId("bar"), name, ...cells);
  });
}

/** Start the ruler at the crosshair, then fix its other end there, then put it away. */
function measure() {
  const { ruler, cursor } = state;
  change("view", { ruler: ruler?.to ? null : { from: ruler?.from ?? cursor, to: ruler ? cursor : undefined } });
}

/** @param {number} right @param {number} up @param {KeyboardEvent} [event] */
function arrow(right, up, event) {
  if (active instanceof SolidView) active.viewer?.turn(20 * right, -20 * up);
  else if (event?.shiftKey) active.nudge(right, up);
  else active.step(right + up);
}

/** That a defect is real does not say what it is, so a question of its kind is put in place of that. */
function confirm() {
  return asked()?.answers.some(({ decision }) => decision.action === "reclassify") ? answer() : decideDefect("Confirm");
}

function fit() {
  scene.zoom(0);
  change("view", { zoom: 1, centre: middle() });
}

/** Each command's keys, what the help says of it, and what it does. A button names one by its first key.
 * @type {Record<string, [string, string, (key: number, event?: KeyboardEvent) => unknown][]>} */
const COMMANDS = {
  Decide: [
    ["j k", "Next or previous in the list", (key) => advance(key ? -1 : 1)],
    ["q", "Answer the question", () => answer()],
    ["c", "Confirm the defect", confirm],
    ["d", "Dismiss the defect", () => decideDefect("Dismiss")],
    ["r", "Reclassify the defect", () => decideDefect("Reclassify")],
    ["x", "Clear the gap", clearGap],
    ["a", "Add a defect at the ruler or crosshair", addDefect],
    ["z", "Undo the last decision", () => undo()],
    ["l", "Change the rules", () => editRules()],
    ["i", "Give limits to the face at the crosshair", addFeature],
    ["s", "Sign, or get the PDF", sign],
    ["t", "Next tab", nextTab],
  ],
  Look: [
    ["1 2 3 4", "Choose the z, y, x or 3D view", (key) => activate(panes[key])],
    ["ArrowUp ArrowDown", "Step a slice, or turn in 3D", (key, event) => arrow(0, key ? -1 : 1, event)],
    ["ArrowLeft ArrowRight", "With Shift, arrows move the crosshair", (key, event) => arrow(key ? 1 : -1, 0, event)],
    ["PageUp PageDown", "Step ten slices", (key) => arrow(0, key ? -10 : 10)],
    ["- + =", "Zoom out or in", (key) => active.zoom(key ? 1.4 : 1 / 1.4)],
    ["0", "Show the whole scan", fit],
    ["f", "Fill the page with the view", () => byId("views").classList.toggle("single")],
    ["[ ]", "Narrow or widen the window", (key) => adjustContrast(key ? 60 : -60, 0)],
    [", .", "Lower or raise the level", (key) => adjustContrast(0, key ? 20 : -20)],
    ["m", "Start, fix or remove the ruler", measure],
  ],
  Show: [
    ["o", "Outlines", () => toggleLayer("outlines")],
    ["p", "Probability", () => toggleLayer("probability")],
    ["u", "Uncertainty", () => toggleLayer("uncertainty")],
    ["e", "Sensitivity to pores, cracks or clouds", nextFlaw],
    ["g", "Coverage gaps", () => toggleLayer("gaps")],
    ["n", "Nominal outline", () => toggleLayer("nominal")],
    ["v", "Deviation in 3D", () => state.review?.viewer.bar && scene.viewer?.modes.deviation.click()],
    ["w", "Cut the part open in 3D", () => scene.viewer?.modes.cut.click()],
    ["b", "The expected scan and the difference", () => toggleLayer("compared")],
    ["?", "These keys", () => find("#help", HTMLDialogElement).showModal()],
  ],
};

/** Run a key's command, and return whether it has one. @param {string} key @param {KeyboardEvent} [event] */
function press(key, event) {
  const command = Object.values(COMMANDS)
    .flat()
    .find(([keys]) => keys.split(" ").includes(key));
  command?.[2](command[0].split(" ").indexOf(key), event);
  return Boolean(command);
}

function startKeys() {
  addEventListener("keydown", (event) => {
    const { target, key } = event;
    const isTyping = target instanceof HTMLElement && target.matches("main :is(select, [type=number])");
    if (isTyping && (key === "Enter" || key === "Escape")) target.blur();
    const isBrowsers = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
    if (isTyping || isBrowsers || document.querySelector("dialog[open]")) return;
    if (press(event.key.length > 1 ? event.key : event.key.toLowerCase(), event)) event.preventDefault();
  });
  for (const list of document.querySelectorAll("main select")) {
    if (!(list instanceof HTMLSelectElement)) continue;
    let isTyped = false; // a choice with the mouse gives the keys back at once
    for (const type of ["keydown", "pointerdown"]) list.addEventListener(type, () => (isTyped = type === "keydown"));
    list.addEventListener("change", () => isTyped || list.blur());
  }
  for (const button of document.querySelectorAll("button[aria-keyshortcuts]")) {
    button.addEventListener("click", () => press(button.ariaKeyShortcuts ?? ""));
  }
  /** @type {Record<string, string>} */
  const shown = { ArrowUp: "↑", ArrowDown: "↓", ArrowLeft: "←", ArrowRight: "→", PageUp: "PgUp", PageDown: "PgDn" };
  const sections = Object.entries(COMMANDS).map(([title, commands]) => {
    const lines = commands.map(([keys, text]) => {
      const caps = keys.split(" ").map((key) => make("kbd", {}, shown[key] ?? key.toUpperCase()));
      return make("li", {}, make("span", {}, ...caps), text);
    });
    return make("section", {}, make("h3", {}, title), make("ul", {}, ...lines));
  });
  fill(byId("keys"), ...sections);
}

function startToolbar() {
  const [level, width] = ["#level", "#width"].map((id) => find(id, HTMLInputElement));
  level.oninput = width.oninput = () => {
    const contrast = { level: level.valueAsNumber, width: width.valueAsNumber };
    if (Number.isFinite(contrast.level) && contrast.width > 0) change("view", { contrast });
  };
  const buttons = [...byId("toolbar").querySelectorAll("button")];
  for (const button of buttons.filter(({ dataset }) => dataset.tool)) {
    button.onclick = () => change("view", { tool: button.dataset.tool, ruler: null });
  }
  on(["view", "review"], () => {
    for (const button of buttons) {
      const { layer, tool } = button.dataset;
      if (layer || tool) button.ariaPressed = `${tool === state.tool || state.layers.has(layer ?? "")}`;
    }
    byId("views").classList.toggle("compared", state.layers.has("compared") && state.review?.has_expected !== false);
    byId("legend").dataset.layer = ["probability", "uncertainty"].find((layer) => state.layers.has(layer)) ?? "";
    for (const [input, value] of new Map([
      [level, state.contrast?.level],
      [width, state.contrast?.width],
    ])) {
      if (value !== undefined && input !== document.activeElement) input.valueAsNumber = Number(value.toPrecision(5));
    }
  });
}

/** Once the result is loaded, go to the defect that the address names, or else to the first question. */
function startSelection() {
  let isStarted = false;
  const { cursor } = state;
  on(["review"], () => {
    const number = Number(location.hash.slice(1));
    const first = number ? { type: /** @type {const} */ ("defect"), number } : state.review?.queue[0];
    if (first && !isStarted) select(first, state.cursor === cursor && state.zoom === 1);
    isStarted = true;
  });
}

for (const pane of panes) {
  for (const type of ["pointerdown", "wheel", "focusin"]) {
    pane.element.addEventListener(type, () => activate(pane), { passive: true });
  }
  pane.element.ondblclick = () => press("f");
}
activate(active);
byId("batch").hidden = !grid.in_batch;
byId("retake").onclick = () => editRules();
document.body.classList.toggle("earlier", Boolean(earlier));
byId("locate").onclick = locateScan;
startKeys();
startToolbar();
startSensitivity();
startLists(undo);
startSelection();
follow();
