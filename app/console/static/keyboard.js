// Shortcuts. None changes anything, and none is heard while one types.

const CHORD_MS = 1500;

export const SHORTCUTS = [
  ["/", "Find a user or a run"],
  ["j k", "Next and previous row"],
  ["[ ]", "The day before and after"],
  ["?", "This list"],
];

function step(by) {
  const rows = [...document.querySelectorAll("main [data-row]")];
  const at = rows.findLastIndex((row) => row.contains(document.activeElement));
  rows[at < 0 ? 0 : at + by]?.focus();
}

/** An element with `data-key` is clicked by that key, or by a chord such as "g f". */
export function listenForKeys() {
  let chordUntil = 0;
  addEventListener("keydown", (event) => {
    const typing = event.target.closest("input, textarea, select");
    // AltGr, which many layouts need for brackets, counts as Ctrl with Alt.
    const modified = event.metaKey || (event.ctrlKey && !event.altKey);
    if (typing || modified || document.querySelector("dialog[open]")) return;
    const key = event.timeStamp < chordUntil ? `g ${event.key}` : event.key;
    chordUntil = key === "g" ? event.timeStamp + CHORD_MS : 0;
    const target = document.querySelector(`[data-key="${CSS.escape(key)}"]`);
    if (target) target.click();
    else if (key === "j" || key === "k") step(key === "j" ? 1 : -1);
    else return;
    event.preventDefault();
  });
}
