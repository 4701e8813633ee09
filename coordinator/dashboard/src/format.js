// Numbers and times, for people. What is not known is a dash, and never a zero.

/** @typedef {number | null | undefined} Figure */

export const UNKNOWN = "–";

const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/**
 * @param {(value: number) => string} format
 * @returns {(value: Figure) => string}
 */
function ifKnown(format) {
  return (value) => (value === null || value === undefined ? UNKNOWN : format(value));
}

export const exact = ifKnown((value) => whole.format(value));

export const count = ifKnown((value) => {
  if (value > 0 && value < 0.1) return "<0.1";
  return short.format(value < 10 ? Math.round(value * 10) / 10 : Math.round(value));
});

export const rate = ifKnown((value) => `${count(value)}/s`);

export const percent = ifKnown((share) => (share > 0 && share < 0.01 ? "<1%" : `${Math.round(share * 100)}%`));

export const bytes = ifKnown((value) => {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(value, 1)) / 10));
  return `${whole.format(Number((value / 1024 ** power).toPrecision(3)))} ${units[power]}`;
});

/** Takes milliseconds. */
export const duration = ifKnown((ms) => {
  /** @type {[number, string][]} */
  const units = [
    [86_400_000, "d"],
    [3_600_000, "h"],
    [60_000, "min"],
    [1000, "s"],
  ];
  const [size, unit] = units.find(([size]) => ms >= size) ?? [1, "ms"];
  return `${whole.format(ms / size < 10 ? Math.round((ms / size) * 10) / 10 : Math.round(ms / size))} ${unit}`;
});

/** An event time, in UTC like the timestamps of records. */
export const instant = ifKnown((ms) => {
  const date = new Date(ms);
  if (Number.isNaN(date.getTime())) return String(ms);
  return date.toISOString().replace("T", " ").replace(".000Z", "Z");
});

/** A wall time, on the reader's clock, with its date unless that is today. */
export const clock = ifKnown((ms) => {
  const date = new Date(ms);
  const time = date.toLocaleTimeString("en", { hourCycle: "h23" });
  if (date.toDateString() === new Date().toDateString()) return time;
  return `${date.toLocaleDateString("en", { month: "short", day: "numeric" })} ${time}`;
});

/**
 * @param {number} number
 * @param {string} noun
 */
export function counted(number, noun) {
  return `${exact(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {string} name As in `exactly_once`. */
export function words(name) {
  return name.replaceAll("_", " ");
}

/** @param {string} text */
export function capitalized(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** @param {number[]} numbers */
export function sum(numbers) {
  return numbers.reduce((total, number) => total + number, 0);
}
