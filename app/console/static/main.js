// The shell: signing in, the sidebar, and the view of the place in the address.
import { Session, setToken, storedToken, useLive, useSignal } from "./api.js";
import { count, setClock } from "./format.js";
import { Icon } from "./icons.js";
import { SHORTCUTS, listenForKeys } from "./keyboard.js";
import { html, render, useEffect, useRef, useState } from "./lib.js";
import { currentPlace } from "./routes.js";
import { Dialog, Empty, Loaded } from "./ui.js";
import { Finder } from "./views/finder.js";
import { Fleet } from "./views/fleet.js";
import { LettersPage } from "./views/letters.js";
import { RequestsPage } from "./views/requests.js";
import { ReviewsPage } from "./views/reviews.js";
import { Run } from "./views/run.js";
import { RunsPage } from "./views/runs.js";
import { SignIn } from "./views/sign-in.js";
import { TimersPage } from "./views/timers.js";
import { UserPage } from "./views/user.js";
import { UsersPage } from "./views/users.js";
import { VersionsPage } from "./views/versions.js";

const TOAST_MS = 4000;
const THEME = "reveil.theme";

// `total` names a figure of the agent.
const SECTIONS = [
  { path: "", title: "Fleet", icon: "fleet", key: "f", View: Fleet },
  { path: "runs", title: "Runs", icon: "runs", key: "r", View: RunsPage },
  { path: "users", title: "Users", icon: "user", key: "u", View: UsersPage, total: "users" },
  {
    path: "requests",
    title: "Requests",
    icon: "request",
    key: "a",
    View: RequestsPage,
    total: "requests",
    tone: "wait",
  },
  { path: "timers", title: "Timers", icon: "timer", key: "t", View: TimersPage },
  {
    path: "dead-letters",
    title: "Dead letters",
    icon: "letter",
    key: "d",
    View: LettersPage,
    total: "dead_letters",
    tone: "bad",
  },
  { path: "versions", title: "Versions", icon: "versions", key: "v", View: VersionsPage },
  {
    path: "reviews",
    title: "Reviews",
    icon: "message",
    key: "w",
    View: ReviewsPage,
    total: "reviews",
    tone: "wait",
  },
];

function View({ place: { parts, parameters } }) {
  const [section, user, tab, run] = parts;
  if (section === "users" && run) return html`<${Run} key=${run} user=${user} id=${run} />`;
  if (section === "users" && user) {
    return html`<${UserPage} key=${user} user=${user} tab=${tab || "day"} parameters=${parameters} />`;
  }
  const found = SECTIONS.find(({ path }) => path === section);
  return found
    ? html`<${found.View} parameters=${parameters} />`
    : html`<${Empty} icon="search">The console has no such page.<//>`;
}

function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(THEME) ?? "";
}

/** To the other one. Back at the system's own, the console follows the system again. */
function switchTheme() {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  if (localStorage.getItem(THEME) === other) localStorage.removeItem(THEME);
  else localStorage.setItem(THEME, other);
  applyTheme();
}

function Sidebar({ agent, mayAct, lost, section, open }) {
  const link = ({ path, title, icon, key, total, tone = "" }) =>
    html`<a href="#/${path}" data-key="g ${key}" aria-current=${path === section ? "page" : null}>
      <${Icon} name=${icon} />${title}
      ${agent[total] > 0 && html`<span class="total ${tone}">${count(agent[total])}</span>`}
    </a>`;
  const tool = (label, icon, onClick, key) =>
    html`<button class="plain" title=${label} aria-label=${label} data-key=${key} onClick=${onClick}>
      <${Icon} name=${icon} />
    </button>`;
  return html`<aside class="sidebar">
    <div class="brand">
      <img src="console/icon.svg" alt="" />
      <div><strong>${agent.id}</strong><small>Reveil${mayAct ? "" : " · read-only"}</small></div>
    </div>
    <button class="find" data-key="/" onClick=${() => open("finder")}>
      <${Icon} name="search" />Find a user or run<kbd>/</kbd>
    </button>
    <nav aria-label="Sections">${SECTIONS.map(link)}</nav>
    <footer>
      <span class="pulse ${lost ? "bad" : "good"}" role="status">${lost ? "Reconnecting" : "Live"}</span>
      ${tool("Switch light and dark", "theme", switchTheme)}
      ${tool("Keyboard shortcuts", "keys", () => open("help"), "?")}
      ${tool("Sign out", "leave", () => setToken(null))}
    </footer>
  </aside>`;
}

const Help = ({ onClose }) =>
  html`<${Dialog} title="Keyboard shortcuts" onClose=${onClose}>
    <dl class="shortcuts">
      ${[...SECTIONS.map(({ key, title }) => [`g ${key}`, title]), ...SHORTCUTS].map(
        ([keys, what]) =>
          html`<dt>${what}</dt><dd>${keys.split(" ").map((key) => html`<kbd>${key}</kbd>`)}</dd>`,
      )}
    </dl>
  <//>`;

function Toast() {
  const [shown, show] = useState(null);
  useSignal("toast", ({ detail }) => show({ text: detail }));
  useEffect(() => {
    const timer = setTimeout(() => show(null), TOAST_MS);
    return () => clearTimeout(timer);
  }, [shown]);
  return html`<div class="toast" role="status">${shown && html`<p>${shown.text}</p>`}</div>`;
}

function Console() {
  const caller = useLive("/caller");
  const agent = useLive("/agent");
  const [place, setPlace] = useState(currentPlace);
  const [dialog, open] = useState(null);
  const main = useRef();
  useEffect(() => {
    const moved = () => setPlace(currentPlace());
    addEventListener("hashchange", moved);
    return () => removeEventListener("hashchange", moved);
  }, []);
  useEffect(() => {
    scrollTo(0, 0);
    if (document.activeElement === document.body) main.current?.focus({ preventScroll: true });
  }, [place.path]);
  // Once for each answer: an old one would hold the clock back.
  const told = useRef();
  if (caller.data && told.current !== caller.data) setClock((told.current = caller.data).now);
  if (!(caller.data && agent.data)) {
    return html`<main class="door"><${Loaded} live=${{ error: caller.error ?? agent.error }} /></main>`;
  }
  const session = { agent: agent.data, mayAct: caller.data.role === "operator" };
  const close = () => open(null);
  return html`<${Session.Provider} value=${session}>
    <button class="skip" onClick=${() => main.current.focus()}>Skip to the content</button>
    <${Sidebar} ...${session} lost=${agent.error} section=${place.parts[0]} open=${open} />
    <main ref=${main} tabindex="-1"><${View} place=${place} /></main>
    ${dialog === "finder" && html`<${Finder} onClose=${close} />`}
    ${dialog === "help" && html`<${Help} onClose=${close} />`}
    <${Toast} />
  <//>`;
}

function App() {
  const [token, set] = useState(storedToken);
  useSignal("token", () => set(storedToken()));
  return token ? html`<${Console} />` : html`<${SignIn} />`;
}

applyTheme();
listenForKeys();
render(html`<${App} />`, document.body);
