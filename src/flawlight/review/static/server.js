/** Requests to the workbench's server. Paths are relative, because the token is in the page's own path. */

/** @typedef {Uint8Array | Uint16Array | Int16Array | Uint32Array | Float32Array} Numbers */
/** @typedef {Record<string, { values: Numbers, shape: number[] }>} Arrays */
/** @typedef {Record<string, string | number | boolean>} Query */

const TYPES = { U8: Uint8Array, U16: Uint16Array, I16: Int16Array, U32: Uint32Array, F32: Float32Array };
const RECORDING = ["decide", "apply-rules", "pdf"];
const NOT_RECORDED = "This decision was not recorded, unless the Record tab lists it after a restart.";

/** An error whose message is meant for the inspector. */
export class Refusal extends Error {}

/** @param {string} path @param {RequestInit} [options] */
async function send(path, options) {
  const response = await fetch(path, options).catch(() => {
    const loss = RECORDING.includes(path) ? NOT_RECORDED : "What the Record tab lists is saved.";
    throw new Refusal(`The server has stopped. ${loss} Run flawlight review again.`);
  });
  if (!response.ok) throw new Refusal(await response.text());
  return response;
}

/** @param {string} path @param {Query} query */
function get(path, query) {
  return send(`${path}?${new URLSearchParams(Object.entries(query).map(([key, one]) => [key, `${one}`]))}`);
}

/** @param {string} path @param {Query} [query] */
export async function getJson(path, query = {}) {
  return (await get(path, query)).json();
}

/** Fetch named arrays, which come in the safetensors format. @param {string} path @param {Query} [query] */
export async function getArrays(path, query = {}) {
  const bytes = await (await get(path, query)).arrayBuffer();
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

/** @param {string} path @param {object} body */
export function post(path, body) {
  const headers = { "Content-Type": "application/json" };
  return send(path, { method: "POST", headers, body: JSON.stringify(body) });
}

/** Return a chosen file as the server takes it. @param {File} file */
export async function uploaded(file) {
  const letters = Array.from(new Uint8Array(await file.arrayBuffer()), (byte) => String.fromCharCode(byte));
  return { name: file.name, content: btoa(letters.join("")) };
}

/**
 * Return a function that runs `work` once at a time. Calls that come meanwhile make it run once more.
 * @param {() => Promise<void>} work
 */
export function oneAtATime(work) {
  let wanted = false;
  /** @type {Promise<void> | null} */
  let running = null;
  async function drain() {
    while (wanted) {
      wanted = false;
      await work();
    }
  }
  return () => {
    wanted = true;
    running ??= drain().finally(() => {
      running = null;
    });
    return running;
  };
}
