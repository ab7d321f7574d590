/** The 3D view: the part's surface as glass, and the defects inside it. */

import { AXIS_COLOURS, label, strokeLines } from "./annotations.js";
import { cleared, find, fitCanvas, onNextFrame, onPointer } from "./dom.js";
import { getArrays, oneAtATime } from "./server.js";
import { Renderer } from "./solids.js";
import { clamp, colourOf, grid, MARK, MOST_ZOOM, on, position, SELECTED, select, state, UNCALLED } from "./state.js";

/** @typedef {import("./server.js").Numbers} Numbers */
/** @typedef {{ solid: import("./solids.js").Solid, places: Float32Array, numbers: Numbers }} Defects */

const REST = 250; // milliseconds without a step, after which this view follows the slices
const GLASS = "#a9bdd6";
const diagonal = Math.hypot(...grid.shape.map((side, axis) => side * grid.spacing[axis]));

/** Return "#rrggbb" as the four bytes of an opaque colour. @param {string} colour */
const packed = (colour) => Number.parseInt(`ff${colour.slice(5)}${colour.slice(3, 5)}${colour.slice(1, 3)}`, 16);

/** Return places in the table's x, y and z. @param {Numbers} values @param {number} stride */
function positions(values, stride) {
  const places = new Float32Array((3 * values.length) / stride);
  for (let at = 0; at < places.length / 3; at++) places.set(position(values.subarray(stride * at)), 3 * at);
  return places;
}

/** Return the middle of some places, and the diameter of a ball around it that holds them. @param {Float32Array} places */
function ballAround(places) {
  const middle = [0, 1, 2].map((axis) => {
    const along = places.filter((_, at) => at % 3 === axis).sort();
    return (along[0] + along[along.length - 1]) / 2;
  });
  let size = 0;
  for (let at = 0; at < places.length; at += 3) {
    size = Math.max(size, 2 * Math.hypot(...middle.map((one, axis) => places[at + axis] - one)));
  }
  return { middle, size };
}

export class Scene {
  /** @param {HTMLElement} element */
  constructor(element) {
    this.element = element;
    this.canvas = find("canvas", HTMLCanvasElement, element);
    this.overlay = find("canvas + canvas", HTMLCanvasElement, element);
    this.caption = find("output", HTMLElement, element);
    this.angles = { yaw: 0.6, pitch: 0.45 };
    this.magnified = 1;
    this.frame = { middle: [0, 0, 0], size: diagonal };
    /** @type {Renderer | null} */
    this.renderer = null;
    /** @type {{ solid: import("./solids.js").Solid, plain: Uint32Array, deviation?: Numbers, end?: number } | null} */
    this.surface = null;
    /** @type {{ shapes?: Defects, balls?: Defects, chosen?: Defects }} */
    this.defects = {};
    /** What the buffers were last made for. @type {{ marks?: Numbers, number?: number, deviation?: boolean }} */
    this.made = {};
    this.drawn = "";

    this.redraw = onNextFrame(() => this.draw());
    const load = oneAtATime(() => this.load());
    let rest = 0;
    on(["review", "selection"], load);
    on(["view"], () => {
      clearTimeout(rest);
      rest = setTimeout(load, REST);
    });
    new ResizeObserver(this.redraw).observe(this.canvas);
    onPointer(
      this.overlay,
      (click) => this.pick(click),
      (_move, _start, right, down) => this.turn(right, down),
    );
    this.overlay.onwheel = (event) => {
      event.preventDefault();
      this.zoom(2 ** (-clamp(event.deltaY, -30, 30) / 100));
    };
  }

  /** @param {string} path @param {Renderer} renderer @param {import("./server.js").Query} [query] */
  async fetchMesh(path, renderer, query) {
    const arrays = await getArrays(path, query);
    const places = positions(arrays.vertices.values, 3);
    const solid = renderer.mesh(places, /** @type {Uint32Array} */ (arrays.faces.values));
    return { solid, places, arrays, numbers: arrays.numbers?.values };
  }

  /** Bring the buffers up to date with the state. */
  async load() {
    if (!state.review) return;
    const gl = this.canvas.getContext("webgl2");
    if (!gl) {
      this.caption.textContent = "This browser has WebGL turned off";
      return;
    }
    this.renderer ??= new Renderer(gl);
    const { renderer, defects } = this;
    if (!this.surface) {
      const { solid, places, arrays } = await this.fetchMesh("surface", renderer);
      defects.shapes = await this.fetchMesh("shapes", renderer);
      if (places.length) this.frame = ballAround(places);
      const plain = new Uint32Array(places.length / 3).fill(packed(GLASS));
      this.surface = { solid, plain, deviation: arrays.colours?.values, end: arrays.end?.values[0] };
    }
    const { marks, selected, layers } = state;
    const now = {
      marks,
      number: selected?.type === "defect" ? selected.number : 0,
      deviation: layers.has("deviation"),
    };
    if (now.deviation !== this.made.deviation) {
      const { solid, plain, deviation, end = 0 } = this.surface;
      renderer.paint(solid, (now.deviation && deviation) || plain);
      const scale = `blue is ${Number(end.toPrecision(2))} ${grid.unit} too little, red as much too much`;
      this.caption.textContent = now.deviation ? scale : "";
    }
    if (marks !== this.made.marks) defects.balls = this.balls(renderer, marks);
    if (now.number !== this.made.number) {
      defects.chosen = now.number ? await this.fetchMesh("shape", renderer, { number: now.number }) : undefined;
    }
    if (marks !== this.made.marks || now.number !== this.made.number) this.paint(renderer, now.number);
    this.made = now;
    this.element.dataset.selected = `${now.number}`;
    this.redraw();
  }

  /** @param {Renderer} renderer @param {Numbers} marks */
  balls(renderer, marks) {
    const places = positions(marks, MARK);
    const diameters = places.map((_, at) => marks[MARK * Math.floor(at / 3) + 3]);
    const numbers = new Uint32Array(places.length / 3).map((_, row) => row + 1);
    return { solid: renderer.balls(places, diameters), places, numbers };
  }

  /** Colour each called defect once: as the chosen one, as its own shape, or else as a ball.
   * @param {Renderer} renderer @param {number} chosenNumber */
  paint(renderer, chosenNumber) {
    const { shapes, balls, chosen } = this.defects;
    if (!shapes || !balls) return;
    const colours = Uint32Array.from(balls.numbers, (number) =>
      number === chosenNumber || colourOf(number) === UNCALLED ? 0 : packed(colourOf(number)),
    );
    renderer.paint(
      shapes.solid,
      Uint32Array.from(shapes.numbers, (number) => colours[number - 1]),
    );
    for (const number of shapes.numbers) colours[number - 1] = 0;
    renderer.paint(balls.solid, colours);
    if (chosen) renderer.paint(chosen.solid, new Uint32Array(chosen.numbers.length).fill(packed(SELECTED)));
    this.drawn = "";
  }

  /** @param {number} right @param {number} down Pixels of a drag. */
  turn(right, down) {
    const { yaw, pitch } = this.angles;
    this.angles = { yaw: yaw - right / 150, pitch: clamp(pitch + down / 150, -Math.PI / 2, Math.PI / 2) };
    this.redraw();
  }

  /** @param {number} factor */
  zoom(factor) {
    this.magnified = clamp(this.magnified * factor, 1, MOST_ZOOM);
    this.redraw();
  }

  /** The view closes in on the cursor as it is magnified, so it needs no pan. */
  camera() {
    const [sin, cos] = [Math.sin(this.angles.yaw), Math.cos(this.angles.yaw)];
    const [rise, run] = [Math.sin(this.angles.pitch), Math.cos(this.angles.pitch)];
    const turn = [
      [cos, sin, 0],
      [-sin * rise, cos * rise, run],
      [sin * run, -cos * run, rise],
    ];
    const [{ middle, size }, cursor] = [this.frame, position(state.cursor)];
    const target = middle.map((at, axis) => at + (cursor[axis] - at) * (1 - 1 / this.magnified));
    const pixels = (this.magnified * Math.min(this.canvas.clientWidth, this.canvas.clientHeight)) / size;
    return { turn, target, pixels, depth: diagonal };
  }

  /** Return a function that gives a position's place on the screen, and its nearness to the eye. */
  projection() {
    const { turn, target, pixels } = this.camera();
    const { clientWidth: width, clientHeight: height } = this.canvas;
    return (/** @type {ArrayLike<number>} */ at) => {
      const [right, up, near] = turn.map((row) =>
        row.reduce((sum, one, axis) => sum + one * (at[axis] - target[axis]), 0),
      );
      return { x: width / 2 + right * pixels, y: height / 2 - up * pixels, near };
    };
  }

  /** Select the foremost defect under a click, or else the nearest one beside it. @param {PointerEvent} click */
  pick({ offsetX, offsetY }) {
    const AIM = 12; // pixels by which a click may miss
    const project = this.projection();
    const hit = Math.max(2, this.camera().pixels * Math.max(...grid.spacing));
    let best = { miss: AIM, near: 0, number: 0 };
    for (const { places, numbers } of [this.defects.shapes, this.defects.balls].filter((one) => one !== undefined)) {
      numbers.forEach((number, at) => {
        const { x, y, near } = project(places.subarray(3 * at));
        const miss = Math.max(Math.hypot(x - offsetX, y - offsetY) - hit, 0);
        const isBetter = miss < best.miss || (miss === best.miss && near > best.near);
        if (isBetter && colourOf(number) !== UNCALLED) best = { miss, near, number };
      });
    }
    if (best.number) select({ type: "defect", number: best.number });
  }

  draw() {
    const { renderer, surface, canvas } = this;
    if (!renderer || !surface || !canvas.clientWidth) return;
    const camera = this.camera();
    camera.pixels *= fitCanvas(canvas);
    const picture = JSON.stringify([camera, canvas.width, canvas.height, this.made.deviation]);
    if (picture !== this.drawn) {
      renderer.begin(camera);
      for (const one of Object.values(this.defects)) if (one) renderer.draw(one.solid);
      renderer.draw(surface.solid, !this.made.deviation);
      this.drawn = picture;
    }
    this.annotate(camera.turn);
  }

  /** Draw the axes through the cursor, and name them in a corner. @param {number[][]} turn */
  annotate([right, up]) {
    const context = cleared(this.overlay);
    const project = this.projection();
    const { x, y } = project(position(state.cursor));
    const ring = 8 + (state.selected?.type === "defect" ? 0.5 * state.selected.size * this.camera().pixels : 0);
    const corner = { x: 44, y: this.overlay.clientHeight - 40 };
    ["x", "y", "z"].forEach((name, axis) => {
      const [dx, dy] = [right[axis], -up[axis]];
      const arms = [1, -1].map((way) => [ring, ring + 14].flatMap((out) => [x + way * out * dx, y + way * out * dy]));
      strokeLines(context, AXIS_COLOURS[name], 2, ...arms, [
        corner.x,
        corner.y,
        corner.x + 22 * dx,
        corner.y + 22 * dy,
      ]);
      label(context, name, { x: corner.x + 32 * dx, y: corner.y + 32 * dy }, AXIS_COLOURS[name]);
    });
  }
}
