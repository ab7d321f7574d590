/** Send files of any size to the station, piece by piece. */

import { send } from "./server.js";

const PIECE = 4 << 20; // bytes, which is half of what one request may hold

/**
 * Send some files, and return the id under which the station holds them, or nothing if there are none.
 * @param {File[]} files @param {(text: string) => void} tell Is told how far that has come.
 */
export async function sendFiles(files, tell) {
  const named = files.map((file) => ({ file, name: file.webkitRelativePath || file.name }));
  const shown = named.filter(({ name }) => !/(^|\/)\./.test(name)); // a file manager's own files are hidden
  const [upload, total] = [crypto.randomUUID(), shown.reduce((sum, { file }) => sum + file.size, 1)];
  let done = 0;
  for (const { file, name } of shown) {
    for (let offset = 0; offset < Math.max(file.size, 1); offset += PIECE) {
      const body = file.slice(offset, offset + PIECE);
      tell(`Sending ${file.name}: ${Math.floor((100 * done) / total)} % of all`);
      await send(`upload?${new URLSearchParams({ upload, name, offset: `${offset}` })}`, { method: "POST", body });
      done += body.size;
    }
  }
  tell("");
  return shown.length ? upload : "";
}
