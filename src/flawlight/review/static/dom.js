/** Finding and making elements. Text only ever becomes a text node, so nothing that users wrote can run. */

import { Refusal } from "./server.js";

/** @typedef {Node | string | null | false | undefined} Child */

/**
 * @template {Element} T
 * @param {string} selector @param {new () => T} type @param {ParentNode} [root]
 */
export function find(selector, type, root = document) {
  const found = root.querySelector(selector);
  if (!(found instanceof type)) throw new TypeError(`${selector} is not a ${type.name}`);
  return found;
}

/** @param {string} id */
export const byId = (id) => find(`#${id}`, HTMLElement);

/** Replace an element's children, leaving out the empty ones. @param {Element} parent @param {Child[]} children */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Partial<HTMLElementTagNameMap[Tag]>} properties @param {Child[]} children
 */
export function make(tag, properties, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  fill(element, ...children);
  return element;
}

/** @param {string | null} verdict */
export function pill(verdict) {
  return make("span", { className: `pill ${verdict ?? ""}` }, verdict ?? "no rules");
}

/** @param {string[][]} pairs */
export function facts(pairs) {
  return make("dl", {}, ...pairs.map(([name, value]) => make("div", {}, make("dt", {}, name), make("dd", {}, value))));
}

/** Give a canvas one pixel for each of the screen's, and return how many of those make a CSS pixel.
 * @param {HTMLCanvasElement} canvas */
export function fitCanvas(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  return devicePixelRatio;
}

/** Return a cleared context that draws in CSS pixels. @param {HTMLCanvasElement} canvas */
export function cleared(canvas) {
  const ratio = fitCanvas(canvas);
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.reset();
  context.scale(ratio, ratio);
  context.font = "12px system-ui, sans-serif";
  return context;
}

/** Return a function that has `draw` called once before the next frame. @param {() => void} draw */
export function onNextFrame(draw) {
  let frame = 0;
  return () => {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(draw);
  };
}

/**
 * Tell a click from a drag.
 * @param {HTMLElement} element
 * @param {(click: PointerEvent) => void} onClick
 * @param {(move: PointerEvent, start: PointerEvent, right: number, down: number) => void} onDrag
 */
export function onPointer(element, onClick, onDrag) {
  const TREMOR = 4; // pixels that a hand moves in a click
  element.onpointerdown = (start) => {
    let last = start;
    element.setPointerCapture(start.pointerId);
    element.onpointermove = (move) => {
      if (last === start && Math.hypot(move.x - start.x, move.y - start.y) < TREMOR) return;
      onDrag(move, start, move.x - last.x, move.y - last.y);
      last = move;
    };
    element.onpointerup = () => last === start && start.button === 0 && onClick(start);
    element.onlostpointercapture = () => {
      element.onpointermove = element.onpointerup = null;
    };
  };
}

/** Show a line at the foot of the page, which a screen reader reads out. @param {string} text */
export function announce(text) {
  fill(byId("toast"), make("p", {}, text));
}

addEventListener("unhandledrejection", (event) => {
  if (!(event.reason instanceof Refusal)) return;
  event.preventDefault();
  announce(event.reason.message);
});
