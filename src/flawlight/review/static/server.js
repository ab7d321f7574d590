/** Requests to the workbench's server. Paths are relative, because the token is in the page's own path. */

import { unpacked } from "./viewer.js";

/** @typedef {Record<string, string | number | boolean>} Query */

/** The earlier revision that this page shows, if it does not follow the latest. */
export const earlier = new URLSearchParams(location.search).get("revision") ?? "";

const RECORDING = ["decide", "apply-rules", "pdf"];
const NOT_RECORDED = "This decision was not recorded, unless the Record tab lists it after a restart.";

/** An error whose message is meant for the inspector. */
export class Refusal extends Error {}

/** @param {string} path @param {RequestInit} [options] */
export async function send(path, options) {
  const response = await fetch(path, options).catch(() => {
    const loss = RECORDING.includes(path) ? NOT_RECORDED : "What the Record tab lists is saved.";
    throw new Refusal(`The server has stopped. ${loss} Start Flawlight again, and open the address that it gives.`);
  });
  if (!response.ok) throw new Refusal(await response.text());
  return response;
}

/** @param {string} path @param {Query} query */
function get(path, query) {
  return send(
    `${path}?${new URLSearchParams(Object.entries({ earlier, ...query }).map(([key, one]) => [key, `${one}`]))}`,
  );
}

/** @param {string} path @param {Query} [query] */
export async function getJson(path, query = {}) {
  return (await get(path, query)).json();
}

/** Fetch named arrays, which come in the safetensors format. @param {string} path @param {Query} [query] */
export async function getArrays(path, query = {}) {
  return unpacked(await (await get(path, query)).arrayBuffer());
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

/**
 * Call `ask` again and again for as long as the page is open, and show any refusal.
 * @param {HTMLElement} failure @param {() => Promise<unknown>} ask Gives whether the server is busy.
 */
export async function keepAsking(failure, ask) {
  const [BUSY, IDLE] = [300, 1000]; // milliseconds between questions
  for (;;) {
    // A hidden tab does not ask, so that the server can close the parts that nobody is looking at.
    while (document.hidden) await new Promise((wake) => addEventListener("visibilitychange", wake, { once: true }));
    let pause = IDLE;
    try {
      if (await ask()) pause = BUSY;
      failure.textContent = "";
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      failure.textContent = error.message;
    }
    await new Promise((wake) => setTimeout(wake, pause));
  }
}
