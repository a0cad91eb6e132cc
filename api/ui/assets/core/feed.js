// One blocking query for the cluster's status is the page's pulse: each time that it returns, the view that is
// open reads its own data again.

import { pause } from "./activity.js";
import { Refusal, Silence, readChanged, reader } from "./api.js";

/** The longest that the query waits, so that a silent node is told from a quiet cluster. */
const heartbeat = 5_000;
const retryDelay = 2_000;
/** However busy the cluster, the page rests this long between updates, and four times as long as one took. */
const leastRest = 300;

/**
 * Calls show with what is new, until the signal or the session ends:
 *   { self, status, heard, data }      all is well
 *   { self, status, heard, refusal }   the view cannot be loaded
 *   { silent: true }                   the node does not answer
 *   { denial }                         there is no session
 */
export async function feed(load, show, signal) {
  const read = reader(signal);
  for (let index, self; ; ) {
    try {
      const [caller, changed] = await Promise.all([
        self ?? read("/v1/caravan/self"),
        readChanged("/v1/caravan/status", index, heartbeat, signal),
      ]);
      [self, index] = [caller, changed.index];
      const began = performance.now();
      const outcome = await load(read, changed.value).then((data) => ({ data, refusal: null }), refused);
      signal.throwIfAborted();
      show({ self, status: changed.value, heard: Date.now(), silent: false, denial: null, ...outcome });
      await pause(Math.max(leastRest, 4 * (performance.now() - began)), signal);
    } catch (error) {
      signal.throwIfAborted();
      if (error.status === 403) return show({ denial: error });
      if (!(error instanceof Refusal || error instanceof Silence)) reportError(error);
      index = null;
      show({ silent: true });
      await pause(retryDelay, signal);
    }
  }
}

function refused(error) {
  if (error instanceof Refusal && error.status !== 403) return { data: null, refusal: error };
  throw error;
}
