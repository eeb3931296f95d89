// The lines of the open conversation. The API gives a page of them at a time, and a line that was shown stays.

import { call } from "./api.js";

export class Transcript {
  conversation; // undefined until it is loaded, and null if the proxy does not know it
  lines = [];
  earlier = false;
  #version;

  constructor(id) {
    this.id = id;
  }

  // Asks only if `version` has changed, or if there is none.
  async refresh(version) {
    if (version && version === this.#version) return;
    const latest = await call(["conversations", this.id]);
    if (latest) {
      let { lines, earlier } = latest;
      // The last turn gets its results with the next request. All before it are final.
      const open = this.lines.findLast((line) => line.kind === "step")?.at ?? this.lines[0]?.at;
      while (earlier && lines[0].at > open) {
        const page = await this.#before(lines[0].at);
        [lines, earlier] = [[...page.lines, ...lines], page.earlier];
      }
      const from = Math.min(open ?? -1, lines.at(-1)?.at ?? 0);
      if (!this.lines.length) this.earlier = earlier;
      this.lines = [...this.lines.filter((line) => line.at < from), ...lines.filter((line) => line.at >= from)];
    }
    [this.conversation, this.#version] = [latest, version];
  }

  async showEarlier() {
    const page = await this.#before(this.lines[0].at);
    this.lines = [...page.lines.filter((line) => line.at < this.lines[0].at), ...this.lines];
    this.earlier = page.earlier;
  }

  async #before(before) {
    return (await call(["conversations", this.id], { before })) ?? { lines: [], earlier: false };
  }
}
