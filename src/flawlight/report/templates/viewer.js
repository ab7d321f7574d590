/** The part and its defects in 3D, for the workbench and the offline report. A report holds this file as it is. */

/** @typedef {Uint8Array | Uint16Array | Int16Array | Uint32Array | Float32Array} Numbers */
/** @typedef {Record<string, { values: Numbers, shape: number[] }>} Arrays */
/** @typedef {{ array: WebGLVertexArrayObject, colours: WebGLBuffer, count: number, places: Numbers,
 *   numbers: Numbers, isMesh: boolean }} Solid */

const TYPES = { U8: Uint8Array, U16: Uint16Array, I16: Int16Array, U32: Uint32Array, F32: Float32Array };
const [METAL, CHOSEN] = [0xffd6bda9, 0xff4de1ff]; // with red in the lowest byte
const AXES = ["#e8604c", "#35a85b", "#3d8fe8"];

const VERTEX = `#version 300 es
layout(location = 0) in vec3 place;
layout(location = 1) in vec3 extra; // a mesh's normal, or a ball's diameter
layout(location = 2) in vec4 colour;
uniform mat3 turn;
uniform vec3 target, stretch, cut;
uniform float pixels;
out vec3 normal;
out vec4 paint;
out float nearness;
void main() {
  gl_Position = vec4(stretch * (turn * (place - target)), 1);
  gl_PointSize = max(extra.x * pixels, 3.0);
  normal = turn * extra;
  paint = colour;
  nearness = dot((place - cut).xy, vec2(turn[1][0], -turn[0][0])); // the cut is upright, and faces the eye
}`;

// Through a cut, the back of a face shows only where the cut runs through material, so it is drawn flat.
const FRAGMENT = `#version 300 es
precision highp float;
in vec3 normal;
in vec4 paint;
in float nearness;
uniform bool isMesh, isCut;
uniform float cover;
out vec4 result;
void main() {
  vec2 disc = (2.0 * gl_PointCoord - 1.0) * vec2(1, -1);
  if (paint.a == 0.0 || (isCut && nearness > 0.0) || (!isMesh && dot(disc, disc) > 1.0)) discard;
  vec3 facing = isMesh ? normalize(normal) : vec3(disc, sqrt(1.0 - dot(disc, disc)));
  float light = 0.45 + 0.6 * max(dot(facing * sign(facing.z), vec3(-0.35, 0.5, 0.79)), 0.0);
  result = vec4(min(paint.rgb * light, 1.0), 1) * min(cover + 0.4 * pow(1.0 - abs(facing.z), 2.5), 1.0);
  if (isCut && cover == 1.0 && !gl_FrontFacing) result = vec4(0.42, 0.45, 0.5, 1);
}`;

/** Return the named arrays in a file of the safetensors format. @param {ArrayBuffer} bytes */
export function unpacked(bytes) {
  const start = 8 + new DataView(bytes).getUint32(0, true);
  /** @type {Record<string, { dtype: keyof typeof TYPES, shape: number[], data_offsets: number[] }>} */
  const header = JSON.parse(new TextDecoder().decode(bytes.slice(8, start)));
  /** @type {Arrays} */
  const arrays = {};
  for (const [name, { dtype, shape, data_offsets: ends }] of Object.entries(header)) {
    arrays[name] = { values: new TYPES[dtype](bytes.slice(start + ends[0], start + ends[1])), shape };
  }
  return arrays;
}

/** @param {Numbers} places @param {Numbers} faces */
function normalsOf(places, faces) {
  const normals = new Float32Array(places.length);
  for (let face = 0; face < faces.length; face += 3) {
    const [a, b, c] = [3 * faces[face], 3 * faces[face + 1], 3 * faces[face + 2]];
    for (let axis = 0; axis < 3; axis++) {
      const [i, j] = [(axis + 1) % 3, (axis + 2) % 3];
      const area =
        (places[b + i] - places[a + i]) * (places[c + j] - places[a + j]) -
        (places[b + j] - places[a + j]) * (places[c + i] - places[a + i]);
      for (const corner of [a, b, c]) normals[corner + axis] += area;
    }
  }
  return normals.map((value, at) => value / (Math.hypot(...normals.subarray(at - (at % 3), at - (at % 3) + 3)) || 1));
}

/** @template {keyof HTMLElementTagNameMap} Tag @param {Tag} tag @param {string} style @param {(Node | string)[]} children */
function styled(tag, style, ...children) {
  const element = document.createElement(tag);
  element.style.cssText = style;
  element.append(...children);
  return element;
}

export class Viewer {
  /**
   * @param {HTMLElement} element It is filled.
   * @param {{ axes: string[], bar: { items: string[][], columns: string[] } | null }} settings
   * @param {(number: number) => void} onPick Told of a click on a defect.
   */
  constructor(element, { axes, bar }, onPick) {
    this.axes = axes;
    const whole = "position: absolute; width: 100%; height: 100%; background: none; cursor: grab; touch-action: pan-y";
    this.canvas = styled("canvas", whole);
    this.overlay = styled("canvas", whole);
    this.modes = { deviation: styled("input", ""), cut: styled("input", "") };
    const switches = Object.entries({ Deviation: bar && this.modes.deviation, "Cut open": this.modes.cut }).flatMap(
      ([name, box]) =>
        box ? styled("label", "margin-right: 10px", Object.assign(box, { type: "checkbox" }), name) : [],
    );
    const [name, ...values] = bar?.items[0] ?? [""];
    const steps = values.map((one, at) =>
      styled("span", `padding: 0 4px; border-top: 8px solid ${bar?.columns[at]}`, one),
    );
    const plate = "position: absolute; right: 6px; font-size: 11px";
    this.bar = styled(
      "div",
      `${plate}; bottom: 6px; text-align: right`,
      name,
      styled("div", "display: flex", ...steps),
    );
    this.bar.className = "colour-bar";
    element.style.position = "relative";
    element.append(this.canvas, this.overlay, styled("div", `${plate}; top: 4px`, ...switches), this.bar);
    this.angles = { yaw: 0.6, pitch: 0.45 };
    this.magnified = 1;
    this.frame = { middle: [0, 0, 0], size: 1 };
    /** The place that is marked, at which the cut opens. @type {number[] | null} */
    this.place = null;
    this.number = 0;
    /** Until the user sets the modes, they follow what is chosen. */
    this.isSetByHand = false;
    /** @type {{ part?: Solid, shapes?: Solid, balls?: Solid, chosen?: Solid }} */
    this.solids = {};
    /** @type {{ part?: Arrays, marks?: Arrays }} */
    this.arrays = {};
    this.frameId = 0;
    this.gl = this.canvas.getContext("webgl2", { preserveDrawingBuffer: true });
    this.program = this.gl && this.compiled(this.gl);
    if (!this.gl) element.replaceChildren("This browser has WebGL turned off, so there is no 3D view.");
    if (!this.gl) element.style.cssText = "height: auto; padding: 12px";
    new ResizeObserver(() => this.redraw()).observe(this.canvas);
    this.listen(onPick);
  }

  /** @param {WebGL2RenderingContext} gl */
  compiled(gl) {
    const program = gl.createProgram();
    [VERTEX, FRAGMENT].forEach((source, at) => {
      const shader = /** @type {WebGLShader} */ (gl.createShader(at ? gl.FRAGMENT_SHADER : gl.VERTEX_SHADER));
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(program, shader);
    });
    gl.linkProgram(program);
    gl.useProgram(program);
    gl.enable(gl.DEPTH_TEST);
    gl.enable(gl.BLEND);
    gl.blendFunc(gl.ONE, gl.ONE_MINUS_SRC_ALPHA);
    return program;
  }

  /** @param {(number: number) => void} onPick */
  listen(onPick) {
    const TREMOR = 4; // pixels that a hand moves in a click
    const { overlay, modes } = this;
    let travel = 0;
    overlay.onpointerdown = (start) => {
      travel = 0;
      overlay.setPointerCapture(start.pointerId);
    };
    overlay.onpointermove = ({ pointerId, movementX, movementY }) => {
      if (!overlay.hasPointerCapture(pointerId)) return;
      travel += Math.hypot(movementX, movementY);
      this.turn(movementX, movementY);
    };
    overlay.onclick = (click) => travel < TREMOR && this.picked(click) && onPick(this.picked(click));
    overlay.onwheel = (event) => {
      if (!event.ctrlKey && document.body.scrollHeight > innerHeight) return; // the wheel then scrolls the page
      event.preventDefault();
      this.zoom(2 ** (-Math.sign(event.deltaY) / 4));
    };
    for (const box of Object.values(modes)) {
      box.onchange = () => {
        if (box === modes.deviation && this.number) modes.cut.checked = box.checked; // or it would hide the fault
        this.isSetByHand = true;
        this.paint();
      };
    }
  }

  /** Send a mesh to the graphics card, or else balls. @param {Arrays} arrays @returns {Solid | undefined} */
  solid({ vertices, faces, numbers, places, diameters }) {
    const { gl } = this;
    if (!gl) return;
    const at = (vertices ?? places).values;
    const extras = faces
      ? normalsOf(at, faces.values)
      : Float32Array.from(at, (_, i) => diameters.values[Math.floor(i / 3)]);
    const array = gl.createVertexArray();
    gl.bindVertexArray(array);
    const [, , colours] = [at, extras, null].map((values, location) => {
      const buffer = gl.createBuffer();
      gl.bindBuffer(gl.ARRAY_BUFFER, buffer);
      gl.enableVertexAttribArray(location);
      gl.vertexAttribPointer(location, values ? 3 : 4, values ? gl.FLOAT : gl.UNSIGNED_BYTE, !values, 0, 0);
      if (values) gl.bufferData(gl.ARRAY_BUFFER, values, gl.STATIC_DRAW);
      return buffer;
    });
    gl.bindBuffer(gl.ELEMENT_ARRAY_BUFFER, gl.createBuffer());
    if (faces) gl.bufferData(gl.ELEMENT_ARRAY_BUFFER, faces.values, gl.STATIC_DRAW);
    const owners = numbers?.values ?? new Uint32Array(at.length / 3).map((_, row) => row + 1);
    return {
      array,
      colours,
      count: faces?.values.length ?? owners.length,
      places: at,
      numbers: owners,
      isMesh: !!faces,
    };
  }

  /** @param {Arrays} part @param {Arrays} shapes Those of some defects. The others are drawn as balls. */
  showPart(part, shapes) {
    const places = Float32Array.from(part.vertices.values);
    const along = [0, 1, 2].map((axis) => places.filter((_, at) => at % 3 === axis).sort());
    const middle = along.map((sorted) => (sorted[0] + sorted[sorted.length - 1]) / 2 || 0);
    let size = 1e-9;
    for (let at = 0; at < places.length; at += 3) {
      size = Math.max(size, 2 * Math.hypot(...middle.map((one, axis) => places[at + axis] - one)));
    }
    this.frame = { middle, size };
    this.arrays.part = part;
    Object.assign(this.solids, { part: this.solid(part), shapes: this.solid(shapes) });
  }

  /** @param {Arrays} marks The place, the diameter, the deviation and the colour of every defect. */
  showMarks(marks) {
    this.arrays.marks = marks;
    this.solids.balls = this.solid(marks);
    this.paint();
  }

  /** Single out a defect, or with 0 none. A fault of shape is cut open, in the colours of the deviation.
   * @param {number} number @param {number[] | null} place @param {Arrays} [shape] Its own, if it may have none yet. */
  choose(number, place, shape) {
    Object.assign(this, { number, place });
    this.solids.chosen = shape && this.solid(shape);
    if (!this.isSetByHand && this.arrays.part?.colours) {
      this.modes.cut.checked = this.modes.deviation.checked = Boolean(this.arrays.marks?.deviations.values[number - 1]);
    }
    this.paint();
  }

  /** Colour the part, and each called defect once: as the chosen one, as its own shape, or else as a ball. */
  paint() {
    const { gl, solids, arrays, number } = this;
    if (!gl || !arrays.marks || !solids.part) return;
    const left = new Uint32Array(Uint8Array.from(arrays.marks.colours.values).buffer);
    if (number) left[number - 1] = CHOSEN;
    for (const solid of [solids.chosen, solids.shapes, solids.balls, solids.part]) {
      if (!solid) continue;
      const deviation = this.modes.deviation.checked && arrays.part?.colours?.values;
      const own = Uint32Array.from(solid.numbers, (one) => (solid === solids.part ? METAL : left[one - 1]));
      gl.bindBuffer(gl.ARRAY_BUFFER, solid.colours);
      gl.bufferData(gl.ARRAY_BUFFER, (solid === solids.part && deviation) || own, gl.STATIC_DRAW);
      for (const one of solid.numbers) left[one - 1] = 0;
    }
    this.redraw();
  }

  /** @param {number} right @param {number} down Pixels of a drag. */
  turn(right, down) {
    const { yaw, pitch } = this.angles;
    this.angles = { yaw: yaw - right / 150, pitch: Math.min(Math.max(pitch + down / 150, -Math.PI / 2), Math.PI / 2) };
    this.redraw();
  }

  /** @param {number} factor */
  zoom(factor) {
    this.magnified = Math.min(Math.max(this.magnified * factor, 1), 200);
    this.redraw();
  }

  /** The view has no perspective. It closes in on the marked place as it is magnified, so it needs no pan. */
  camera() {
    const [sin, cos] = [Math.sin(this.angles.yaw), Math.cos(this.angles.yaw)];
    const [rise, run] = [Math.sin(this.angles.pitch), Math.cos(this.angles.pitch)];
    const turn = [
      [cos, sin, 0],
      [-sin * rise, cos * rise, run],
      [sin * run, -cos * run, rise],
    ];
    const [{ middle, size }, { clientWidth: width, clientHeight: height }] = [this.frame, this.canvas];
    const marked = this.place ?? middle;
    const target = middle.map((at, axis) => at + (marked[axis] - at) * (1 - 1 / this.magnified));
    const pixels = (this.magnified * Math.min(width, height)) / size;
    /** Return a place on the screen, and its nearness to the eye. @param {ArrayLike<number>} at */
    const project = (at) => {
      const [right, up, near] = turn.map((row) => row.reduce((sum, one, i) => sum + one * (at[i] - target[i]), 0));
      return { x: width / 2 + right * pixels, y: height / 2 - up * pixels, near };
    };
    return { turn, target, marked, pixels, project, width, height };
  }

  /** Return the foremost defect under a click, or else the nearest one beside it, or 0. @param {MouseEvent} click */
  picked({ offsetX, offsetY }) {
    const AIM = 12; // pixels by which a click may miss
    const { project } = this.camera();
    let best = { miss: AIM, near: 0, number: 0 };
    for (const solid of [this.solids.shapes, this.solids.balls]) {
      solid?.numbers.forEach((number, at) => {
        const { x, y, near } = project(solid.places.subarray(3 * at));
        const miss = Math.max(Math.hypot(x - offsetX, y - offsetY) - AIM / 3, 0);
        const isBetter = miss < best.miss || (miss === best.miss && near > best.near);
        if (isBetter && this.arrays.marks?.colours.values[4 * number - 1]) best = { miss, near, number };
      });
    }
    return best.number;
  }

  redraw() {
    cancelAnimationFrame(this.frameId);
    this.frameId = requestAnimationFrame(() => this.draw());
  }

  draw() {
    const { gl, program, solids, modes } = this;
    const { turn, target, marked, pixels, width, height } = this.camera();
    if (!gl || !program || !solids.part || !solids.balls || !width) return;
    this.bar.hidden = !modes.deviation.checked;
    for (const canvas of [this.canvas, this.overlay]) {
      Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    }
    const uniform = (/** @type {string} */ name) => gl.getUniformLocation(program, name);
    gl.viewport(0, 0, this.canvas.width, this.canvas.height);
    gl.depthMask(true);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    gl.uniformMatrix3fv(uniform("turn"), true, turn.flat());
    gl.uniform3fv(uniform("target"), target);
    gl.uniform3fv(uniform("cut"), marked);
    gl.uniform3f(uniform("stretch"), (2 * pixels) / width, (2 * pixels) / height, -0.5 / this.frame.size);
    gl.uniform1f(uniform("pixels"), pixels * devicePixelRatio);
    // Either the part is glass around solid defects, or they are glass in a solid part.
    const isSolid = modes.cut.checked || modes.deviation.checked;
    const defects = [solids.chosen, solids.shapes, solids.balls];
    for (const solid of isSolid ? [solids.part, ...defects] : [...defects, solids.part]) {
      if (!solid) continue;
      const cover = isSolid === (solid === solids.part) ? 1 : isSolid ? 0.4 : 0.07;
      gl.bindVertexArray(solid.array);
      gl.depthMask(cover === 1);
      gl.uniform1f(uniform("cover"), cover);
      gl.uniform1i(uniform("isMesh"), Number(solid.isMesh));
      gl.uniform1i(uniform("isCut"), Number(modes.cut.checked));
      if (solid.isMesh) gl.drawElements(gl.TRIANGLES, solid.count, gl.UNSIGNED_INT, 0);
      else gl.drawArrays(gl.POINTS, 0, solid.count);
    }
    this.annotate();
  }

  /** Draw the axes around the marked place, and name them in a corner. */
  annotate() {
    const { turn, marked, pixels, project, height } = this.camera();
    const pen = /** @type {CanvasRenderingContext2D} */ (this.overlay.getContext("2d"));
    const { x, y } = project(marked);
    const ring = 10 + 0.8 * pixels * (this.arrays.marks?.diameters.values[this.number - 1] ?? 0);
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font: "bold 12px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
    this.axes.forEach((name, axis) => {
      const [dx, dy] = [turn[0][axis], -turn[1][axis]];
      const arms = (this.place ? [1, -1] : []).map(
        (way) => `M${x + way * ring * dx} ${y + way * ring * dy}l${way * 14 * dx} ${way * 14 * dy}`,
      );
      Object.assign(pen, { strokeStyle: AXES[axis], fillStyle: AXES[axis], lineWidth: 2 });
      pen.stroke(new Path2D(`M40 ${height - 36}l${22 * dx} ${22 * dy}${arms.join("")}`));
      pen.fillText(name, 40 + 31 * dx, height - 36 + 31 * dy);
    });
  }
}
