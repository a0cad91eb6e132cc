// The client of the node's HTTP API. A session is a cookie that scripts cannot read, together with a proof that other
// ports of this host cannot: a browser sends the cookie to them too.

/** Keeps the proof that a sign-in link has brought, and takes it out of the address. */
export function keepSession() {
  const proof = new URLSearchParams(location.hash.slice(1)).get("session");
  if (!proof) return;
  localStorage.setItem("session", proof);
  history.replaceState(null, "", location.pathname + location.search);
}

/** How long a node gets to answer a read, beyond the wait of a blocking query. */
const patience = 8_000;
/** How long it gets to answer a write. */
const writePatience = 15_000;

/** A request that the node answered with an error. */
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** A request that got no whole answer, or was given up. */
export class Silence extends Error {}

/** A template tag that escapes each value put into a path. */
export function path(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

/** Adds the parameters that have a value to a path. */
export function withQuery(base, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  return query.size ? `${base}?${query}` : base;
}

/** Sends a request, and returns the response once it has begun. */
export async function request(base, parameters, options) {
  const headers = { "X-Caravan-Session": localStorage.getItem("session") ?? "" };
  const response = await fetch(withQuery(base, parameters), { cache: "no-store", headers, ...options }).catch(silence);
  if (!response.ok) throw new Refusal(response.status, (await response.text().catch(silence)).trim());
  return response;
}

/** Returns a function that reads JSON, for as long as the signal lasts. */
export function reader(signal) {
  return async (base, parameters) => (await request(base, parameters, { signal: inTime(signal, 0) })).json().catch(silence);
}

/** A blocking query: reads JSON once it has changed since the index, or after the wait in milliseconds. */
export async function readChanged(base, index, wait, signal) {
  const response = await request(base, { index, wait: `${wait}ms` }, { signal: inTime(signal, wait) });
  return { value: await response.json().catch(silence), index: response.headers.get("X-Nomad-Index") };
}

/** Sends a write, and returns the text of the answer. It gives up after some milliseconds. */
export async function write(method, base, parameters, body = {}, limit = writePatience) {
  return (await request(base, parameters, { method, body: JSON.stringify(body), signal: AbortSignal.timeout(limit) })).text().catch(silence);
}

/** Has a node collect its garbage, or with dryRun only list it. It returns the items, and the bytes that were freed. */
export async function collect(node, dryRun) {
  const lines = await write("PUT", "/v1/caravan/gc", { node_id: node }, { DryRun: dryRun }, dryRun ? patience : 600_000);
  const events = lines.trim().split("\n").map((line) => JSON.parse(line));
  const { Done, Error } = events.at(-1);
  if (!Done) throw new Refusal(409, Error);
  return { items: events.flatMap((event) => event.Item ?? []), freed: Done.FreedBytes };
}

function silence(cause) {
  throw new Silence("the node does not answer", { cause });
}

function inTime(signal, wait) {
  return AbortSignal.any([signal, AbortSignal.timeout(wait + patience)]);
}
