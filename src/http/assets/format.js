/** Figures as people read them. */

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @type {(value: number) => string} */
export const count = (value) => compact.format(value);

/** @type {(share: number) => string} */
export const percent = (share) => `${Math.round(share * 1000) / 10}%`;

/** @type {(value: number) => string} */
export const millis = (value) => (value < 1000 ? `${count(value)} ms` : `${count(value / 1000)} s`);

/** @type {(value: number) => string} */
export function bytes(value) {
  const units = ["B", "KB", "MB", "GB", "TB", "PB", "EB"];
  const power = Math.floor(Math.log2(Math.max(value, 1)) / 10);
  const scaled = value / 1024 ** power;
  return `${scaled < 100 ? Number(scaled.toPrecision(3)) : Math.round(scaled)} ${units[power]}`;
}

/** @type {(value: number) => string} */
export function seconds(value) {
  /** @type {[number, string][]} */
  const units = [
    [86400, "d"],
    [3600, "h"],
    [60, "m"],
  ];
  const [length, unit] = units.find(([length]) => value >= length) ?? [1, "s"];
  return `${Math.floor(value / length)}${unit}`;
}
