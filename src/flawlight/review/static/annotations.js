/** What is drawn over a slice in the screen's own pixels: the axes, the scale bar, the ruler and a leak. */

import { grid, measured, SELECTED } from "./state.js";

/** @typedef {CanvasRenderingContext2D} Context */
/** @typedef {{ x: number, y: number }} Point */

const LEAK = "#ff4fd8";

/** @type {Record<string, string>} */
export const AXIS_COLOURS = { x: "#ff8a7a", y: "#6fd08c", z: "#6cb4ff" };

/** @param {Context} context @param {string} colour @param {number} width @param {number[][]} lines */
export function strokeLines(context, colour, width, ...lines) {
  Object.assign(context, { strokeStyle: colour, lineWidth: width }).beginPath();
  for (const [x, y, toX, toY] of lines) {
    context.moveTo(x, y);
    context.lineTo(toX, toY);
  }
  context.stroke();
}

/** Write on a dark plate, which reads on any grey.
 * @param {Context} context @param {string} text @param {Point} middle @param {string} [colour] */
export function label(context, text, { x, y }, colour = "white") {
  const width = context.measureText(text).width + 10;
  Object.assign(context, { fillStyle: "#0b0e13cc", textAlign: "center", textBaseline: "middle" }).beginPath();
  context.roundRect(x - width / 2, y - 9, width, 18, 4);
  context.fill();
  context.fillStyle = colour;
  context.fillText(text, x, y);
}

/** @param {Context} context @param {string} across @param {string} up */
export function nameAxes(context, across, up) {
  const { clientWidth: width, clientHeight: height } = context.canvas;
  label(context, `${across} →`, { x: width - 26, y: height - 17 }, AXIS_COLOURS[across[0]]);
  label(context, `${up} ↑`, { x: 24, y: 17 }, AXIS_COLOURS[up[0]]);
}

/** @param {Context} context @param {number} scale Pixels for one of the table's unit. */
export function drawScaleBar(context, scale) {
  const LONGEST = 120; // pixels
  const decade = 10 ** Math.floor(Math.log10(LONGEST / scale));
  const length = decade * ([5, 2].find((times) => times * decade * scale <= LONGEST) ?? 1);
  const y = context.canvas.clientHeight - 10;
  strokeLines(context, "#0b0e13", 5, [9, y, 11 + length * scale, y]);
  strokeLines(context, "white", 3, [10, y, 10 + length * scale, y]);
  label(context, `${Number(length.toPrecision(1))} ${grid.unit}`, { x: 10 + (length * scale) / 2, y: y - 14 });
}

/** Draw the whole path of a leak, as it is seen along a slice's axis. @param {Context} context @param {Point[]} path */
export function drawLeak(context, path) {
  const lines = path.slice(1).map((to, at) => [path[at].x, path[at].y, to.x, to.y]);
  strokeLines(context, "#0b0e13", 4, ...lines);
  strokeLines(context, LEAK, 2, ...lines);
}

/** @param {Context} context @param {Point} from @param {Point} to */
export function drawRuler(context, from, to) {
  if (measured() && from.x === to.x && from.y === to.y) return; // it is seen end on
  const angle = Math.atan2(to.y - from.y, to.x - from.x);
  const [right, down] = [-6 * Math.sin(angle), 6 * Math.cos(angle)];
  const ticks = [from, to].map(({ x, y }) => [x - right, y - down, x + right, y + down]);
  strokeLines(context, "#0b0e13", 4, [from.x, from.y, to.x, to.y], ...ticks);
  strokeLines(context, SELECTED, 2, [from.x, from.y, to.x, to.y], ...ticks);
  const text = `${measured().toFixed(grid.digits + 1)} ${grid.unit}`;
  label(context, text, { x: (from.x + to.x) / 2, y: Math.min(from.y, to.y) - 20 }, SELECTED);
}
