// Everything that asks the node for data runs as an Activity, so a hidden tab costs the node nothing and holds
// none of the six connections that a browser allows itself to one host.

/** Runs an async function while it is started and the tab is visible. Its signal says when to give up. */
export class Activity {
  #work;
  #current;

  constructor(work) {
    this.#work = work;
  }

  /** Runs the function afresh, now and each time that the tab is shown again. */
  start = () => {
    this.#current?.abort();
    document.addEventListener("visibilitychange", this.start);
    if (document.hidden) return;
    const { signal } = (this.#current = new AbortController());
    this.#work(signal).catch((error) => signal.aborted || reportError(error));
  };

  stop() {
    this.#current?.abort();
    document.removeEventListener("visibilitychange", this.start);
  }
}

/** Waits for some milliseconds, and throws if the signal has ended by then. */
export async function pause(duration, signal) {
  await new Promise((resolve) => setTimeout(resolve, duration));
  signal.throwIfAborted();
}

/** A custom element whose follow method runs while it is on the page, and again when an observed attribute changes. */
export class LiveElement extends HTMLElement {
  #activity = new Activity((signal) => this.follow(signal));

  connectedCallback() {
    this.#activity.start();
  }

  disconnectedCallback() {
    this.#activity.stop();
  }

  attributeChangedCallback() {
    if (this.isConnected) this.#activity.start();
  }
}
