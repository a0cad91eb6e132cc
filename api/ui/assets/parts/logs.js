// <task-log alloc task stream live started> follows the end of one of a task's logs. Another log needs another element.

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
  static observedAttributes = ["live", "started"];

  #pending = "";
  #shown = 0;
  #outdated = false;
  #ended = false;

  /** An open stream outlasts restarts and brings the task's last lines, so only a task that comes back needs another. */
  attributeChangedCallback() {
    if (this.#ended && this.hasAttribute("live")) super.attributeChangedCallback();
  }

  async follow(signal) {
    if (!this.#shown) this.dataset.note = "Loading…";
    for (this.#ended = false; ; await pause(retryDelay, signal)) {
      try {
        await this.#tail(signal);
        break;
      } catch (error) {
        signal.throwIfAborted();
        this.dataset.note = error instanceof Refusal ? sentence(error.message) : "The log was cut off. Trying again…";
        if (error.status < 500 && !this.hasAttribute("live")) break;
      }
    }
    this.#ended = true;
  }

  async #tail(signal) {
    const response = await request(path`/v1/client/fs/logs/${this.getAttribute("alloc")}`, {
      task: this.getAttribute("task"), type: this.getAttribute("stream"),
      plain: true, follow: true, origin: "end", offset: firstBytes,
    }, { signal });
    // What an earlier stream brought stays until this one's is painted, so that the reader's place does.
    [this.#pending, this.#outdated] = ["", true];
    if (!this.#shown) this.dataset.note = `Nothing on ${this.getAttribute("stream")}${this.hasAttribute("live") ? " yet" : ""}.`;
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
    if (this.#outdated) {
      this.replaceChildren();
      [this.#shown, this.#outdated] = [0, false];
    }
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
