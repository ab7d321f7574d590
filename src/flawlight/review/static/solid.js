/** The workbench's pane for the 3D viewer, which follows the selection and the crosshair. */

import { find } from "./dom.js";
import { getArrays, oneAtATime } from "./server.js";
import { grid, middle, on, select, state } from "./state.js";
import { Viewer } from "./viewer.js";

const REST = 250; // milliseconds without a step, after which this view follows the slices

/** Return the crosshair's place in the viewer. */
function marked() {
  const offsets = state.cursor.map((at, axis) => (at - middle()[axis]) * grid.spacing[axis] * grid.signs[axis]);
  return [..."xyz"].map((name) => offsets[grid.names.findIndex((one) => one[0] === name)]);
}

export class SolidView {
  /** @param {HTMLElement} element */
  constructor(element) {
    this.element = element;
    /** @type {Viewer | null} */
    this.viewer = null;
    const load = oneAtATime(() => this.load());
    let rest = 0;
    on(["review", "selection"], load);
    on(["view"], () => {
      clearTimeout(rest);
      rest = setTimeout(load, REST);
    });
  }

  async load() {
    if (!state.review || !state.marks) return;
    if (!this.viewer) {
      const [part, shapes] = [await getArrays("surface"), await getArrays("shapes")];
      const onPick = (/** @type {number} */ number) => select({ type: "defect", number });
      this.viewer = new Viewer(find(".stage", HTMLElement, this.element), state.review.viewer, onPick);
      this.viewer.showPart(part, shapes);
      find("output", HTMLElement, this.element).textContent = "";
    }
    const { viewer } = this;
    const number = state.selected?.type === "defect" ? state.selected.number : 0;
    if (state.marks !== viewer.arrays.marks) viewer.showMarks(state.marks);
    if (number !== viewer.number)
      viewer.choose(number, marked(), number ? await getArrays("shape", { number }) : undefined);
    if (`${viewer.place}` !== `${marked()}`) Object.assign(viewer, { place: marked() }).redraw();
    this.element.dataset.selected = `${number}`;
  }

  /** @param {number} factor */
  zoom(factor) {
    this.viewer?.zoom(factor);
  }
}
