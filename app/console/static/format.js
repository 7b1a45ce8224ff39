// Numbers, times and outcomes in words.

let skew = 0;
/** Times are told against the agent's clock, which need not be this computer's. */
export const setClock = (time) => (skew = Date.parse(time) - Date.now());
export const now = () => Date.now() + skew;

const NONE = "–";
export const count = (n) => n.toLocaleString("en");
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const words = (name) => name.replaceAll("_", " ");
export const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);

export const percent = (share) =>
  share == null ? NONE : `${(share * 100).toFixed(share > 0 && share < 0.1 ? 1 : 0)}%`;

export function usd(amount) {
  if (amount == null) return NONE;
  const digits = amount > 0 && amount < 0.1 ? 4 : 2;
  const options = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  return `$${amount.toLocaleString("en", options)}`;
}

export function span(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 59_500) return `${(ms / 1000).toFixed(ms < 9950 ? 1 : 0)} s`;
  const minutes = Math.round(ms / 60_000);
  if (minutes < 60) return `${minutes} min`;
  if (minutes >= 48 * 60) return `${Math.round(minutes / (24 * 60))} days`;
  return `${Math.floor(minutes / 60)} h${minutes % 60 ? ` ${minutes % 60} min` : ""}`;
}

export function relative(time) {
  const ahead = new Date(time) - now();
  if (Math.abs(ahead) < 10_000) return "just now";
  const length = span(Math.abs(ahead)).replace(/(?<=\d\d h) .*/, "");
  return ahead > 0 ? `in ${length}` : `${length} ago`;
}

const teller = (options) => (time, timeZone) =>
  new Date(time).toLocaleString("en-GB", { ...options, timeZone });
export const clock = teller({ timeStyle: "short" });
export const dated = teller({ day: "numeric", month: "short", hour: "2-digit", minute: "2-digit" });
export const exact = teller({ dateStyle: "medium", timeStyle: "long" });
export const longDate = teller({ dateStyle: "full" });

export const json = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

/** What woke the agent, in a line. */
export function worded({ kind, name, text }) {
  const label = (kind === "event" || kind === "answer") && (name || kind);
  return label
    ? `${label[0].toUpperCase()}${label.slice(1)}: ${text}`
    : text || name || "(an attachment)";
}

const REVIEWS = {
  waiting: "Not sent yet: waits for review",
  edited: "Edited by a reviewer",
  rejected: "Not sent: rejected by a reviewer",
};

/** What the agent said, with what a reviewer made of it. */
export const reviewed = ({ text, review }) => (review ? `[${REVIEWS[review]}] ${text}` : text);

/** One word for a POSIX shell. */
export const quoted = (text) =>
  /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;

const TONES = {
  message: "good",
  report: "good",
  request: "wait",
  silence: "quiet",
  triaged: "quiet",
  cancelled: "quiet",
};
/** A run with no outcome is under way. */
export const toneOf = (outcome) => (outcome ? (TONES[outcome] ?? "bad") : "busy");
