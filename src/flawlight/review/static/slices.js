/** A slice view. The three share their cursor, centre, zoom and contrast through `state`. */

import { AXIS_COLOURS, drawLeak, drawRuler, drawScaleBar, nameAxes } from "./annotations.js";
import { cleared, find, make, onNextFrame, onPointer } from "./dom.js";
import { greyPicture, heatPicture, linesPath, Outlines, washPicture } from "./layers.js";
import { getArrays, oneAtATime } from "./server.js";
import { change, clamp, colourOf, grid, isSame, MOST_ZOOM, on, SELECTED, select, state, voxelAt } from "./state.js";

const BLOCK = 128; // pixels that a request is rounded out to, so that a small pan needs no new one
const NOMINAL = "#4de3e8";
const GAP = "#ffb020";
const GAP_PALETTE = [0, 0, 0, 0, 255, 176, 32, 255];

/** @type {SliceView[]} */
export const views = [];

/** Return the CSS pixels for one of the table's unit, which is the same in every view. */
function scale() {
  const fits = views.flatMap(({ canvas, across, up }) => [
    canvas.clientWidth / (grid.shape[across] * grid.spacing[across]),
    canvas.clientHeight / (grid.shape[up] * grid.spacing[up]),
  ]);
  return state.zoom * Math.min(...fits.filter(Boolean));
}

/** @param {number} right Widens the window. @param {number} down Darkens the picture. */
export function adjustContrast(right, down) {
  const PIXELS = 300; // of a drag that doubles the window, or moves the level by the window's width
  if (!state.contrast) return;
  const { level, width } = state.contrast;
  change("view", { contrast: { level: level + (width * down) / PIXELS, width: width * 2 ** (right / PIXELS) } });
}

/** @type {typeof state.contrast} */
let suggested = null;

/** Take the server's window and level, unless the inspector has set their own.
 * @param {{ level: number, width: number }} contrast */
function suggestContrast(contrast) {
  if (state.contrast !== suggested || JSON.stringify(contrast) === JSON.stringify(suggested)) return;
  suggested = contrast;
  change("view", { contrast });
}

export class SliceView {
  /**
   * @param {HTMLElement} element @param {number} axis The axis of the array that it looks along.
   * @param {"" | "expected" | "difference"} [channel] What it shows in place of the scan.
   */
  constructor(element, axis, channel = "") {
    this.element = element;
    this.channel = channel;
    this.axis = this.rows = this.columns = this.across = this.up = 0;
    this.canvas = find("canvas", HTMLCanvasElement, element);
    this.slider = find("input", HTMLInputElement, element);
    /** @type {Awaited<ReturnType<SliceView["fetchPlane"]>> | null} */
    this.plane = null;
    /** @type {{ picture: OffscreenCanvas, contrast: object } | null} */
    this.grey = null;
    this.asked = "";
    /** What the canvas was last drawn from. @type {unknown[]} */
    this.shown = [];
    this.arms = [0, 1, 2, 3].map(() => make("i", {}));
    this.crosshair = element.appendChild(make("span", { className: "crosshair" }, ...this.arms));
    this.face(axis);

    const redraw = onNextFrame(() => this.draw());
    const load = oneAtATime(async () => {
      const query = this.query();
      if (!query || this.asked === JSON.stringify(query)) return;
      const plane = await this.fetchPlane(query);
      if (query.axis !== this.axis) return;
      this.plane = plane;
      [this.asked, this.grey] = [JSON.stringify(query), null];
      redraw();
    });
    const update = () => {
      this.slider.valueAsNumber = state.cursor[this.axis];
      redraw();
      load();
    };
    on(["view", "selection", "review"], update);
    new ResizeObserver(() => change("view")).observe(this.canvas);
    this.listen();
  }

  /** Look along an axis from now on. @param {number} axis */
  face(axis) {
    const [rows, columns] = [axis === 0 ? 1 : 0, axis === 2 ? 1 : 2];
    const [across, up] = grid.names[rows] < grid.names[columns] ? [rows, columns] : [columns, rows];
    Object.assign(this, { axis, rows, columns, across, up });
    [this.slider.max, this.plane, this.asked] = [`${grid.shape[axis] - 1}`, null, ""];
    this.arms.forEach((arm, at) => {
      arm.style.background = AXIS_COLOURS[grid.names[at < 2 ? this.across : this.up][0]];
    });
  }

  listen() {
    let turned = 0;
    this.slider.oninput = () => this.move(this.axis, this.slider.valueAsNumber - state.cursor[this.axis]);
    this.canvas.oncontextmenu = (event) => event.preventDefault();
    this.canvas.onwheel = (event) => {
      const NOTCH = 40; // pixels: a mouse's wheel gives more at once, and a touchpad gives many small moves
      event.preventDefault();
      const amount = (event.deltaY || event.deltaX) * (event.deltaMode ? NOTCH : 1);
      if (event.ctrlKey || event.metaKey) return this.zoom(2 ** (-clamp(amount, -30, 30) / 100), this.placeOf(event));
      turned += amount;
      if (Math.abs(turned) < NOTCH) return;
      this.step(-Math.sign(turned) * (event.shiftKey ? 10 : 1));
      turned = 0;
    };
    onPointer(
      this.canvas,
      (click) => this.pick(click),
      (move, start, right, down) => {
        if (start.button === 2 || state.tool === "contrast") return adjustContrast(right, down);
        if (start.shiftKey || state.tool === "ruler") {
          return change("view", { ruler: { from: this.placeOf(start), to: this.placeOf(move) } });
        }
        const centre = [...state.centre];
        centre[this.across] -= right / this.pixels(this.across);
        centre[this.up] += down / this.pixels(this.up);
        change("view", { centre });
      },
    );
  }

  /** Return the pixels that one voxel moves right or up along an axis. @param {number} axis */
  pixels(axis) {
    return scale() * grid.spacing[axis] * grid.signs[axis];
  }

  /** @param {number[]} place */
  onScreen(place) {
    const [right, up] = [this.across, this.up].map((axis) => (place[axis] - state.centre[axis]) * this.pixels(axis));
    return new DOMPoint(this.canvas.clientWidth / 2 + right, this.canvas.clientHeight / 2 - up);
  }

  /** Return the place in this slice under a point of the browser's window. @param {{ x: number, y: number }} point */
  placeOf({ x, y }) {
    const { left, top, width, height } = this.canvas.getBoundingClientRect();
    const place = [...state.cursor];
    place[this.across] = state.centre[this.across] + (x - left - width / 2) / this.pixels(this.across);
    place[this.up] = state.centre[this.up] - (y - top - height / 2) / this.pixels(this.up);
    return place;
  }

  /** Return the map to the screen from a picture whose first pixel lies at a row and column.
   * @param {{ row: number, column: number, step: number }} frame @param {number} [inset] To that pixel's corner. */
  matrix({ row, column, step }, inset = 0.5) {
    const [origin, right, down] = [0, 1, 2].map((corner) => {
      const place = [0, 0, 0];
      place[this.columns] = column + step * (Number(corner === 1) - inset);
      place[this.rows] = row + step * (Number(corner === 2) - inset);
      return this.onScreen(place);
    });
    return new DOMMatrix([right, down].flatMap(({ x, y }) => [x - origin.x, y - origin.y]).concat(origin.x, origin.y));
  }

  /** Move the cursor, and keep it in view. @param {number} axis @param {number} voxels */
  move(axis, voxels) {
    const cursor = voxelAt(state.cursor.with(axis, state.cursor[axis] + voxels));
    const isLost = views.some((view) => {
      const { x, y } = view.onScreen(cursor);
      const { clientWidth: width, clientHeight: height } = view.canvas;
      return view.axis !== axis && width && (x < 0 || y < 0 || x > width || y > height);
    });
    change("view", { cursor, centre: isLost ? state.centre.with(axis, cursor[axis]) : state.centre });
  }

  /** @param {number} slices Towards higher coordinates. */
  step(slices) {
    this.move(this.axis, slices * grid.signs[this.axis]);
  }

  /** @param {number} right @param {number} up */
  nudge(right, up) {
    this.move(right ? this.across : this.up, right * grid.signs[this.across] + up * grid.signs[this.up]);
  }

  /** @param {number} factor @param {number[]} [around] The place that stays where it is. */
  zoom(factor, around = state.cursor) {
    const zoom = clamp(state.zoom * factor, 1, MOST_ZOOM);
    const centre = state.centre.map((at, axis) => around[axis] + ((at - around[axis]) * state.zoom) / zoom);
    change("view", { zoom, centre });
  }

  /** @param {PointerEvent} click */
  pick(click) {
    const AIM = 6; // pixels by which a click may miss a defect
    const place = this.placeOf(click);
    change("view", { cursor: voxelAt(place) });
    if (!this.plane) return;
    const point = this.matrix(this.plane.query).inverse().transformPoint(this.onScreen(place));
    const reach = 1 + AIM / Math.abs(this.plane.query.step * this.pixels(this.across));
    const number = this.plane.outlines?.near(point, reach);
    if (number) select({ type: "defect", number }, false);
  }

  /** Return what to ask for: the part of the plane that is in view, with about one voxel for each pixel. */
  query() {
    if (!this.canvas.clientWidth || (this.channel && !state.review)) return null;
    const { left, top, right, bottom } = this.canvas.getBoundingClientRect();
    const corners = [this.placeOf({ x: left, y: top }), this.placeOf({ x: right, y: bottom })].map(voxelAt);
    const widest = scale() * devicePixelRatio * Math.max(grid.spacing[this.rows], grid.spacing[this.columns]);
    // Up to two voxels share a pixel before any is skipped, and no defect is narrower than that.
    const step = Math.max(Math.floor(1 / widest), 1);
    const [[row, rowEnd], [column, columnEnd]] = [this.rows, this.columns].map((axis) => {
      const blocks = corners.map((corner) => Math.floor(corner[axis] / (BLOCK * step)));
      return [Math.min(...blocks), Math.max(...blocks) + 1].map((at) => Math.min(at * BLOCK * step, grid.shape[axis]));
    });
    return {
      ...{ axis: this.axis, index: state.cursor[this.axis], step },
      ...{ row, column, row_end: rowEnd, column_end: columnEnd },
      layers: this.channel
        ? `${this.channel},${state.layers.has("outlines") ? "outlines" : ""}`
        : state.review
          ? [...state.layers].join()
          : "",
      chosen: state.selected?.excused ? state.selected.number : 0,
      version: [state.scan.copy, this.axis && state.scan.prepared, state.review?.revision].join(),
    };
  }

  /** @param {NonNullable<ReturnType<SliceView["query"]>>} query */
  async fetchPlane(query) {
    const arrays = await getArrays("plane", query);
    const { grey, contrast, coarse, indices, numbers, probability, uncertainty, bands, palette, gaps, nominal } =
      arrays;
    suggestContrast({ level: contrast.values[0], width: contrast.values[1] });
    const heat = probability ?? uncertainty;
    return {
      ...{ query, grey, isCoarse: Boolean(coarse) },
      washes: [
        bands ? washPicture(bands, palette.values, 150) : gaps && washPicture(gaps, GAP_PALETTE, 80),
        heat && heatPicture(heat),
        arrays.steps && washPicture(arrays.steps, arrays.ramp.values, 255),
      ].filter(Boolean),
      outlines: indices ? new Outlines(indices.values, numbers.values, grey.shape[1]) : null,
      nominal: nominal ? linesPath(nominal.values) : null,
    };
  }

  /** A step in another view only moves the crosshair, which is not on the canvas and so costs no drawing. */
  draw() {
    const { canvas, plane } = this;
    if (!canvas.clientWidth) return;
    const { x, y } = this.onScreen(state.cursor);
    const hole = Math.max(14, state.selected?.type === "defect" ? 0.6 * state.selected.size * scale() : 0);
    for (const [name, pixels] of Object.entries({ x, y, hole })) {
      this.crosshair.style.setProperty(`--${name}`, `${Math.round(pixels)}px`);
    }
    if (plane) this.caption(plane);
    const { contrast, centre, selected, review, ruler, cursor, layers } = state;
    const size = `${scale()} ${canvas.clientWidth} ${canvas.clientHeight} ${layers.has("gaps")}`;
    const shown = [plane, contrast, centre, selected, review, ruler, ruler && cursor, size];
    if (shown.every((one, at) => one === this.shown[at])) return;
    this.shown = shown;
    const context = cleared(canvas);
    if (plane) {
      this.drawPictures(context, plane);
      this.drawPaths(context, plane);
      if (layers.has("gaps") && !this.channel) this.drawGaps(context, plane.query.index);
    }
    drawLeak(context, selected?.path?.map((place) => this.onScreen(place)) ?? []);
    nameAxes(context, grid.names[this.across], grid.names[this.up]);
    if (state.ruler) drawRuler(context, this.onScreen(state.ruler.from), this.onScreen(state.ruler.to ?? state.cursor));
    drawScaleBar(context, scale());
  }

  /** @param {CanvasRenderingContext2D} context @param {NonNullable<SliceView["plane"]>} plane */
  drawPictures(context, plane) {
    const { contrast } = state;
    if (!contrast) return;
    if (this.grey?.contrast !== contrast) this.grey = { picture: greyPicture(plane.grey, contrast), contrast };
    const matrix = context.getTransform().multiply(this.matrix(plane.query));
    context.save();
    context.setTransform(matrix);
    context.imageSmoothingEnabled = Math.hypot(matrix.a, matrix.b) < 2; // larger voxels are shown as they are
    for (const picture of [this.grey.picture, ...plane.washes]) context.drawImage(picture, 0, 0);
    context.restore();
  }

  /** @param {CanvasRenderingContext2D} context @param {NonNullable<SliceView["plane"]>} plane */
  drawPaths(context, { query, outlines, nominal }) {
    /** @type {Map<string, Path2D>} */
    const byColour = new Map();
    /** @param {string} colour @param {Path2D} path @param {DOMMatrix} matrix */
    const add = (colour, path, matrix) =>
      byColour
        .set(colour, byColour.get(colour) ?? new Path2D())
        .get(colour)
        ?.addPath(path, matrix);
    if (nominal) add(NOMINAL, nominal, this.matrix({ row: 0, column: 0, step: 1 }, 0));
    const matrix = this.matrix(query);
    for (const [number, path] of outlines?.paths ?? []) {
      add(isSame(state.selected, { type: "defect", number }) ? SELECTED : colourOf(number), path, matrix);
    }
    for (const [colour, path] of byColour) {
      Object.assign(context, { strokeStyle: colour, lineWidth: colour === SELECTED ? 2 : 1.5 }).stroke(path);
    }
  }

  /** Draw the box of each gap that this slice runs through. @param {CanvasRenderingContext2D} context @param {number} index */
  drawGaps(context, index) {
    context.setLineDash([5, 4]);
    for (const { ends, number, cleared: isCleared } of state.review?.gaps ?? []) {
      const isSelected = isSame(state.selected, { type: "gap", number });
      if (!ends || (isCleared && !isSelected) || index < ends[0][this.axis] || index > ends[1][this.axis]) continue;
      const [from, to] = ends.map((end) => this.onScreen(end));
      Object.assign(context, { strokeStyle: isSelected ? SELECTED : GAP, lineWidth: isSelected ? 2 : 1 });
      context.strokeRect(from.x, from.y, to.x - from.x, to.y - from.y);
    }
    context.setLineDash([]);
  }

  /** Name the slice that is on the screen, which may trail the cursor. @param {NonNullable<SliceView["plane"]>} plane */
  caption({ query, grey, isCoarse }) {
    const { axis } = this;
    const place = grid.starts[axis] + query.index * grid.spacing[axis] * grid.signs[axis];
    const [row, column] = [state.cursor[this.rows] - query.row, state.cursor[this.columns] - query.column];
    const isRead = query.step === 1 && !isCoarse && column >= 0 && column < grey.shape[1];
    const value = isRead ? grey.values[row * grey.shape[1] + column] : undefined;
    const about = [this.channel ? "" : `slice ${query.index}`];
    if (this.channel === "difference") about.push("blue is darker");
    else if (value !== undefined) about.push(Number.isNaN(value) ? "no data" : `grey ${Number(value.toPrecision(6))}`);
    if (grey.shape[0] * query.step < query.row_end - query.row) about.push("still being read");
    if (isCoarse) about.push("coarse copy");
    const [name, at] = [grid.names[axis], `${place.toFixed(grid.digits)} ${grid.unit}`];
    find("b", HTMLElement, this.element).textContent = this.channel
      ? `${this.channel} along ${name}`
      : `${name} = ${at}`;
    find("output", HTMLElement, this.element).textContent = about.filter(Boolean).join(" · ");
    this.element.dataset.slice = `${query.index}`;
  }
}
