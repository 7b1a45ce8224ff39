import { html } from "./lib.js";

const RING = "M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0";
const PATHS = {
  fleet: "M3 12h4l3-8 4 16 3-8h4",
  runs: "M7 5v14l12-7z",
  user: "M16 8a4 4 0 1 1-8 0 4 4 0 0 1 8 0M4 21a8 6 0 0 1 16 0",
  request: `${RING}M8.5 12.5l2.5 2.5 4.5-5.5`,
  timer: `${RING}M12 7v5l3 2`,
  schedule: "M4 6h16v14H4zM4 10h16M8 3v4M16 3v4",
  letter: "M3 13l3-8h12l3 8v6H3zM3 13h5l1 3h6l1-3h5",
  versions: "M12 3l9 5-9 5-9-5zM3 12.5l9 5 9-5M3 17l9 5 9-5",
  message: "M4 5h16v12H10l-4 4v-4H4z",
  event: "M13 3L5 14h6l-1 7 9-11h-6z",
  sent: "M21 3L3 10l7 4 4 7zM21 3L10 14",
  model: "M12 3l2.2 6.8L21 12l-6.8 2.2L12 21l-2.2-6.8L3 12l6.8-2.2z",
  tool: "M8 7l-5 5 5 5M16 7l5 5-5 5",
  note: `${RING}M12 11v5M12 8v.01`,
  alert: "M12 4l10 17H2zM12 10v5M12 18v.01",
  flag: "M5 21V4h13l-2 4 2 4H5",
  moon: "M20 14.5A8.5 8.5 0 1 1 9.5 4a7 7 0 0 0 10.5 10.5",
  theme: `${RING}M12 3v18M12 8l4-4M12 13l7-7M12 18l9-9`,
  search: "M17 10.5a6.5 6.5 0 1 1-13 0 6.5 6.5 0 0 1 13 0M15.5 15.5L21 21",
  keys: "M3 6h18v12H3zM7 10h.01M12 10h.01M17 10h.01M8 14h8",
  leave: "M10 4H5v16h5M15 8l4 4-4 4M19 12H9",
  file: "M6 3h8l5 5v13H6zM14 3v5h5",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  left: "M15 5l-7 7 7 7",
  right: "M9 5l7 7-7 7",
  close: "M6 6l12 12M18 6L6 18",
};
PATHS.answer = PATHS.request;
PATHS.job = PATHS.versions;

export const Icon = ({ name }) =>
  html`<svg class="icon" viewBox="0 0 24 24" aria-hidden="true"><path d=${PATHS[name]} /></svg>`;
