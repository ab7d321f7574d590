/** Shaded triangles and balls in WebGL, seen without perspective. */

/** @typedef {{ array: WebGLVertexArrayObject, colours: WebGLBuffer, count: number, isMesh: boolean }} Solid */

const VERTEX = `#version 300 es
layout(location = 0) in vec3 place;
layout(location = 1) in vec3 extra; // a mesh's normal, or a ball's diameter
layout(location = 2) in vec4 colour;
uniform mat3 turn;
uniform vec3 target, stretch;
uniform float pixels;
out vec3 normal;
out vec4 paint;
void main() {
  gl_Position = vec4(stretch * (turn * (place - target)), 1);
  gl_PointSize = max(extra.x * pixels, 2.0);
  normal = turn * extra;
  paint = colour;
}`;

const FRAGMENT = `#version 300 es
precision mediump float;
in vec3 normal;
in vec4 paint;
uniform bool isMesh, isGlass;
out vec4 result;
void main() {
  vec2 disc = (2.0 * gl_PointCoord - 1.0) * vec2(1, -1);
  if (paint.a == 0.0 || (!isMesh && dot(disc, disc) > 1.0)) discard;
  vec3 facing = isMesh ? normalize(normal) : vec3(disc, sqrt(1.0 - dot(disc, disc)));
  float light = 0.45 + 0.6 * max(dot(facing * sign(facing.z), vec3(-0.35, 0.5, 0.79)), 0.0);
  float cover = isGlass ? 0.07 + 0.4 * pow(1.0 - abs(facing.z), 2.5) : 1.0;
  result = vec4(min(paint.rgb * light, 1.0), 1) * cover;
}`;

/** @param {Float32Array} places @param {Uint32Array} faces */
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

export class Renderer {
  /** @param {WebGL2RenderingContext} gl */
  constructor(gl) {
    this.gl = gl;
    this.program = gl.createProgram();
    for (const [type, source] of new Map([
      [gl.VERTEX_SHADER, VERTEX],
      [gl.FRAGMENT_SHADER, FRAGMENT],
    ])) {
      const shader = /** @type {WebGLShader} */ (gl.createShader(type));
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(this.program, shader);
    }
    gl.linkProgram(this.program);
    gl.useProgram(this.program);
    gl.enable(gl.DEPTH_TEST);
    gl.enable(gl.BLEND);
    gl.blendFunc(gl.ONE, gl.ONE_MINUS_SRC_ALPHA);
  }

  /** @param {Float32Array} places @param {Uint32Array} faces @returns {Solid} */
  mesh(places, faces) {
    const { gl } = this;
    const solid = this.balls(places, normalsOf(places, faces));
    gl.bindBuffer(gl.ELEMENT_ARRAY_BUFFER, gl.createBuffer());
    gl.bufferData(gl.ELEMENT_ARRAY_BUFFER, faces, gl.STATIC_DRAW);
    return { ...solid, count: faces.length, isMesh: true };
  }

  /** @param {Float32Array} places @param {Float32Array} extras Three for each, of which the first is its diameter.
   * @returns {Solid} */
  balls(places, extras) {
    const { gl } = this;
    const array = gl.createVertexArray();
    gl.bindVertexArray(array);
    const [, , colours] = [places, extras, null].map((values, location) => {
      const buffer = gl.createBuffer();
      gl.bindBuffer(gl.ARRAY_BUFFER, buffer);
      gl.enableVertexAttribArray(location);
      gl.vertexAttribPointer(location, values ? 3 : 4, values ? gl.FLOAT : gl.UNSIGNED_BYTE, !values, 0, 0);
      if (values) gl.bufferData(gl.ARRAY_BUFFER, values, gl.STATIC_DRAW);
      return buffer;
    });
    return { array, colours, count: places.length / 3, isMesh: false };
  }

  /** @param {Solid} solid @param {ArrayBufferView} colours Four bytes for each vertex. A clear one is not drawn. */
  paint(solid, colours) {
    this.gl.bindBuffer(this.gl.ARRAY_BUFFER, solid.colours);
    this.gl.bufferData(this.gl.ARRAY_BUFFER, colours, this.gl.STATIC_DRAW);
  }

  /** @param {string} name */
  uniform(name) {
    return this.gl.getUniformLocation(this.program, name);
  }

  /** Start a picture.
   * @param {{ turn: number[][], target: number[], pixels: number, depth: number }} camera
   *   The directions right, up and towards the eye; the place in the middle; the pixels for a unit; and how far it sees.
   */
  begin({ turn, target, pixels, depth }) {
    const { gl } = this;
    const { width, height } = gl.canvas;
    gl.viewport(0, 0, width, height);
    gl.depthMask(true);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    gl.uniformMatrix3fv(this.uniform("turn"), true, turn.flat());
    gl.uniform3fv(this.uniform("target"), target);
    gl.uniform3f(this.uniform("stretch"), (2 * pixels) / width, (2 * pixels) / height, -1 / depth);
    gl.uniform1f(this.uniform("pixels"), pixels);
  }

  /** @param {Solid} solid @param {boolean} [isGlass] Whether what was drawn before shows through it. */
  draw({ array, count, isMesh }, isGlass = false) {
    const { gl } = this;
    gl.bindVertexArray(array);
    gl.depthMask(!isGlass);
    gl.uniform1i(this.uniform("isMesh"), Number(isMesh));
    gl.uniform1i(this.uniform("isGlass"), Number(isGlass));
    if (isMesh) gl.drawElements(gl.TRIANGLES, count, gl.UNSIGNED_INT, 0);
    else gl.drawArrays(gl.POINTS, 0, count);
  }
}
