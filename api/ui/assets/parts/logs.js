// <task-log alloc task stream live> follows the end of one of a task's logs.

import { LiveElement, pause } from "../core/activity.js";
import { Refusal, path, request } from "../core/api.js";
import { sentence } from "../core/format.js";

const firstBytes = 32 << 10;
const keptCharacters = 128 << 10;
const retryDelay = 2_000;
const paintDelay = 100;

/** Drops a terminal's colours and movements, and marks the other characters that could disguise the text. */
function printable(text) {
  return text.replace(/\x1b\[[0-?]*[ -/]*[@-~]|\r/g, "").replace(/[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, "\ufffd");
}

class TaskLog extends LiveElement {
  static observedAttributes = ["alloc", "task", "stream", "live"];

  #pending = "";
  #shown = 0;

  async follow(signal) {
    this.dataset.note = "Loading…";
    for (;;) {
      try {
        await this.#tail(signal);
        if (!this.hasAttribute("live")) return;
      } catch (error) {
        signal.throwIfAborted();
        this.dataset.note = error instanceof Refusal ? sentence(error.message) : "The log was cut off. Trying again…";
        if (error.status < 500 && !this.hasAttribute("live")) return;
      }
      await pause(retryDelay, signal);
    }
  }

  async #tail(signal) {
    const response = await request(path`/v1/client/fs/logs/${this.getAttribute("alloc")}`, {
      task: this.getAttribute("task"), type: this.getAttribute("stream"),
      plain: true, follow: true, origin: "end", offset: firstBytes,
    }, { signal });
    this.replaceChildren();
    [this.#pending, this.#shown] = ["", 0];
    this.dataset.note = `Nothing on ${this.getAttribute("stream")}${this.hasAttribute("live") ? " yet" : ""}.`;
    const chunks = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let chunk; !(chunk = await chunks.read()).done; ) {
      // A task may write faster than a page can paint, so only the end of each burst is.
      if (!this.#pending) setTimeout(() => this.#paint(), paintDelay);
      this.#pending = (this.#pending + chunk.value).slice(-keptCharacters);
    }
  }

  #paint() {
    if (!this.#pending) return;
    const following = this.scrollHeight - this.scrollTop - this.clientHeight < 24;
    const text = printable(this.#pending);
    this.append(text);
    this.#shown += text.length;
    this.#pending = "";
    while (this.#shown > keptCharacters) {
      const oldest = this.firstChild;
      const excess = Math.min(oldest.length, this.#shown - keptCharacters);
      oldest.deleteData(0, excess);
      if (oldest.length === 0) oldest.remove();
      this.#shown -= excess;
    }
    delete this.dataset.note;
    if (following) this.scrollTop = this.scrollHeight;
  }
}

customElements.define("task-log", TaskLog);
