/** Asks the server for its figures, and puts them on the page. All that it sends is set as text, never as HTML. */

import { barChart, curveChart, timeChart } from "./charts.js";
import * as format from "./format.js";

/** @typedef {Record<string, string>} Info */
/**
 * @template T
 * @typedef {{value: T} | {error: string}} Part
 */
/** @typedef {{prefix: string, keys: number, bytes: number, "ttl-share": number, hits: number, evictions: number}} Prefix */
/**
 * @typedef {object} Insight
 * @property {Part<[number, number][]>} curve
 * @property {Part<string>} advice
 * @property {Part<{"within-seconds": number, keys: number}[]>} expiries
 * @property {Part<Prefix[]>} prefixes
 */

const INFO_MILLIS = 2000;
/** These hold every shard while they sample it, so they are asked for less often. */
const INSIGHT_MILLIS = 10_000;

/** @type {(id: string) => HTMLElement} */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @type {(id: string) => string} */
const typed = (id) => /** @type {HTMLInputElement} */ (byId(id)).value;
/** @type {(text: string) => string} */
const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
/** @type {(error: unknown) => string} */
const reason = (error) => (error instanceof Error ? error.message : String(error));

/** @type {(tag: string, content: string | Node, className?: string) => HTMLElement} */
function element(tag, content, className = "") {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(content);
  return made;
}

/** @type {<T>(path: string, query?: Record<string, string>) => Promise<T>} */
async function ask(path, query = {}) {
  // Not from the page's whole address, since fetch refuses one that holds a password.
  const address = new URL(
    `api/${path}?${new URLSearchParams(query)}`,
    location.origin + location.pathname,
  );
  const response = await fetch(address, { signal: AbortSignal.timeout(8000) });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

const addMemory = timeChart(byId("memory"), ["Used", "RSS", "Limit"], format.bytes);
const addHitRatio = timeChart(byId("hit-ratio"), ["Hits"], format.percent, 1);
const addRemovals = timeChart(byId("removals"), ["Expired", "Evicted"], format.count);
const addLag = timeChart(byId("lag"), ["Mean", "99% within"], format.millis);
const setCurve = curveChart(byId("curve"));
const setExpiries = barChart(byId("expiries"));

/**
 * The parts of a value such as `keys=1,expires=0`.
 * @type {(value: string) => [string, number][]}
 */
const parts = (value) =>
  value.split(",").map((part) => [part.split("=")[0], Number(part.split("=")[1])]);

/** @type {(info: Info) => void} */
function showTiles(info) {
  const [hits, misses, limit] = [info.keyspace_hits, info.keyspace_misses, info.maxmemory].map(
    Number,
  );
  const tallies = Object.entries(info).flatMap(([name, value]) =>
    /^db\d+$/.test(name) ? parts(value) : [],
  );
  /** @type {(name: string) => number} */
  const total = (name) =>
    tallies.reduce((sum, [part, value]) => sum + (part === name ? value : 0), 0);
  /** @type {(cause: string) => string} */
  const share = (cause) =>
    `${format.percent(Number(info[`keyspace_misses_${cause}`]) / misses)} ${cause}`;
  const texts = {
    server: `${info.ebb_version} · port ${info.tcp_port} · up ${format.seconds(Number(info.uptime_in_seconds))}`,
    used: format.bytes(Number(info.used_memory)),
    "used-note":
      limit > 0 ? `of ${format.bytes(limit)}, ${info.maxmemory_policy}` : "with no limit",
    hits: hits + misses > 0 ? format.percent(hits / (hits + misses)) : "–",
    "hits-note": misses > 0 ? `misses: ${share("evicted")}, ${share("expired")}` : "no misses yet",
    keys: format.count(total("keys")),
    "keys-note": `${format.percent(total("expires") / Math.max(total("keys"), 1))} with a TTL`,
    rate: format.count(Number(info.instantaneous_ops_per_sec)),
    "rate-note": `clients: ${info.connected_clients}`,
  };
  for (const [id, text] of Object.entries(texts)) byId(id).textContent = text;
}

/**
 * The lag that 99% of the keys which expired between two readings were within.
 * @type {(info: Info, before: Info) => number | null}
 */
function slowLag(info, before) {
  const earlier = parts(before.expired_lag_ms_histogram);
  const bins = parts(info.expired_lag_ms_histogram).map(([, keys], bin) => keys - earlier[bin][1]);
  let left = 0.99 * bins.reduce((sum, keys) => sum + keys, 0);
  for (const [bin, keys] of bins.entries()) {
    left -= keys;
    if (keys > 0 && left <= 0) return 2 ** bin;
  }
  return null;
}

/** @type {(info: Info, before: Info) => void} */
function showChanges(info, before) {
  /** @type {(field: string) => number} */
  const rise = (field) => Number(info[field]) - Number(before[field]);
  /** @type {(part: number, whole: number) => number | null} */
  const over = (part, whole) => (whole > 0 && part >= 0 ? part / whole : null);
  const [second, seconds] = [Number(info.server_time_usec) / 1e6, rise("server_time_usec") / 1e6];
  addHitRatio(second, [
    over(rise("keyspace_hits"), rise("keyspace_hits") + rise("keyspace_misses")),
  ]);
  addRemovals(second, [over(rise("expired_keys"), seconds), over(rise("evicted_keys"), seconds)]);
  addLag(second, [over(rise("expired_lag_ms_total"), rise("expired_keys")), slowLag(info, before)]);
}

/** @type {Info | undefined} */
let lastInfo;

async function refreshInfo() {
  /** @type {Info} */
  const info = await ask("info");
  showTiles(info);
  const sizes = [info.used_memory, info.used_memory_rss, info.maxmemory].map(
    (size) => Number(size) || null,
  );
  addMemory(Number(info.server_time_usec) / 1e6, sizes);
  // Counters start again with the server, and with CONFIG RESETSTAT.
  const isSameRun =
    lastInfo?.run_id === info.run_id &&
    Number(lastInfo.total_commands_processed) <= Number(info.total_commands_processed);
  if (lastInfo && isSameRun) showChanges(info, lastInfo);
  lastInfo = info;
}

/**
 * Shows a part, or in its place why there is none.
 * @type {<T>(id: string, part: Part<T>, show: (value: T) => void) => void}
 */
function showPart(id, part, show) {
  byId(id).hidden = "error" in part;
  byId(`${id}-note`).hidden = !("error" in part);
  if ("error" in part) byId(`${id}-note`).textContent = sentence(part.error);
  else show(part.value);
}

/** @type {(row: Prefix) => HTMLElement} */
function prefixRow(row) {
  const line = element(
    "tr",
    element("td", row.prefix ? element("code", row.prefix) : element("span", "no prefix", "note")),
  );
  const figures = [
    format.bytes(row.bytes),
    format.count(row.keys),
    format.percent(row["ttl-share"]),
    format.count(row.hits),
    format.count(row.evictions),
  ];
  line.append(...figures.map((figure) => element("td", figure)));
  return line;
}

async function refreshInsight() {
  /** @type {Insight} */
  const { curve, advice, expiries, prefixes } = await ask("insight", { depth: typed("depth") });
  showPart("curve", curve, setCurve);
  showPart("advice", advice, (text) => {
    const item = (/** @type {string} */ line) =>
      element("li", line, line.startsWith("Warning") ? "warning" : "");
    byId("advice").replaceChildren(...text.trim().split("\n").map(item));
  });
  showPart("expiries", expiries, (spans) => {
    const label = (/** @type {number} */ seconds) =>
      seconds < 0 ? "later" : format.seconds(seconds);
    setExpiries(spans.map((span) => ({ label: label(span["within-seconds"]), keys: span.keys })));
  });
  showPart("prefixes", prefixes, (rows) =>
    byId("prefixes").replaceChildren(...rows.map(prefixRow)),
  );
}

/** @type {Map<() => Promise<void>, string>} */
const troubles = new Map();

/** @type {(refresh: () => Promise<void>) => Promise<void>} */
async function attempt(refresh) {
  await refresh().then(
    () => troubles.delete(refresh),
    (error) => troubles.set(refresh, reason(error)),
  );
  const [trouble] = troubles.values();
  Object.assign(byId("trouble"), {
    hidden: !trouble,
    textContent: `These figures are not up to date. ${trouble}`,
  });
}

/** @type {(refresh: () => Promise<void>, millis: number) => Promise<void>} */
async function keepUp(refresh, millis) {
  await attempt(refresh);
  setTimeout(keepUp, troubles.has(refresh) ? INFO_MILLIS : millis, refresh, millis);
}

byId("depth").addEventListener("change", () => attempt(refreshInsight));
byId("why").addEventListener("submit", async (event) => {
  event.preventDefault();
  try {
    /** @type {{key: string, story: {state: string, summary: string}}} */
    const { key, story } = await ask("why", { key: typed("key"), db: typed("db") });
    byId("story").replaceChildren(
      element("code", key),
      element("strong", sentence(story.state)),
      element("span", story.summary),
    );
  } catch (error) {
    byId("story").textContent = reason(error);
  }
});
keepUp(refreshInfo, INFO_MILLIS);
keepUp(refreshInsight, INSIGHT_MILLIS);
