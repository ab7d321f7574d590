/** Turn the arrays of one plane into pictures and paths, in the plane's own pixels. */

/** @typedef {import("./viewer.js").Numbers} Numbers */
/** @typedef {{ values: Numbers, shape: number[] }} Plane */

/** The colours of probability and uncertainty, from none to the most. The page's legend has the same. */
const HEAT = [
  [59, 15, 112],
  [183, 55, 121],
  [252, 137, 97],
  [252, 253, 191],
];

/** @param {Plane} plane @param {(pixels: Uint8ClampedArray) => void} paint */
function picture({ shape: [height, width] }, paint) {
  const canvas = new OffscreenCanvas(width, Math.max(height, 1));
  const image = new ImageData(canvas.width, canvas.height);
  paint(image.data);
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  return canvas;
}

/** A voxel that has no value stays clear. @param {Plane} plane @param {{ level: number, width: number }} contrast */
export function greyPicture(plane, { level, width }) {
  const { values } = plane;
  const [black, gain] = [level - width / 2, 255 / width];
  return picture(plane, (pixels) => {
    const words = new Int32Array(pixels.buffer);
    for (let at = 0; at < values.length; at++) {
      const tone = Math.min(Math.max((values[at] - black) * gain + 0.5, 0), 255);
      if (tone >= 0) words[at] = 0xff000000 | ((tone | 0) * 0x010101);
    }
  });
}

/** @param {Plane} plane Values from 0 to 255. */
export function heatPicture(plane) {
  return picture(plane, (pixels) => {
    plane.values.forEach((value, at) => {
      if (!value) return;
      const along = (value / 256) * (HEAT.length - 1);
      const [from, to] = HEAT.slice(along);
      pixels.set(
        [...from.map((tone, band) => tone + (to[band] - tone) * (along % 1)), Math.min(40 + 3 * value, 190)],
        4 * at,
      );
    });
  });
}

/** @param {Plane} plane @param {ArrayLike<number>} palette The RGBA for each value. A clear one is not drawn.
 * @param {number} opacity */
export function washPicture(plane, palette, opacity) {
  return picture(plane, (pixels) => {
    plane.values.forEach((value, at) => {
      if (!palette[4 * value + 3]) return;
      for (let band = 0; band < 3; band++) pixels[4 * at + band] = palette[4 * value + band];
      pixels[4 * at + 3] = opacity;
    });
  });
}

/** The defects in a plane, which come as the index of each of their pixels and the number that it holds. */
export class Outlines {
  /** @param {Numbers} indices @param {Numbers} numbers @param {number} width */
  constructor(indices, numbers, width) {
    this.width = width;
    this.numbers = new Map(Array.from(indices, (index, at) => [index, numbers[at]]));
    /** The edge of each defect. @type {Map<number, Path2D>} */
    this.paths = new Map();
    for (const [index, number] of this.numbers) {
      const [x, y] = [index % width, Math.floor(index / width)];
      const path = this.paths.get(number) ?? new Path2D();
      this.paths.set(number, path);
      for (const side of [0, 1]) {
        if (this.at(x + 2 * side - 1, y) !== number) {
          path.moveTo(x + side, y);
          path.lineTo(x + side, y + 1);
        }
        if (this.at(x, y + 2 * side - 1) !== number) {
          path.moveTo(x, y + side);
          path.lineTo(x + 1, y + side);
        }
      }
    }
  }

  /** @param {number} x @param {number} y */
  at(x, y) {
    return x >= 0 && x < this.width ? this.numbers.get(y * this.width + x) : undefined;
  }

  /** Return the number of the nearest defect within `reach` of a point. @param {DOMPoint} point @param {number} reach */
  near(point, reach) {
    let nearest;
    for (const [index, number] of this.numbers) {
      const apart = Math.hypot((index % this.width) + 0.5 - point.x, Math.floor(index / this.width) + 0.5 - point.y);
      if (apart <= reach) [nearest, reach] = [number, apart];
    }
    return nearest;
  }
}

/** @param {Numbers} ends The row and column of both ends of each line. */
export function linesPath(ends) {
  const path = new Path2D();
  for (let at = 0; at < ends.length; at += 4) {
    path.moveTo(ends[at + 1], ends[at]);
    path.lineTo(ends[at + 3], ends[at + 2]);
  }
  return path;
}
