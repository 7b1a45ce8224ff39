import { get, query, url, useLive } from "../api.js";
import { Icon } from "../icons.js";
import { html, useState } from "../lib.js";
import { runLink, userLink } from "../routes.js";
import { Dialog, Problem } from "../ui.js";

const RUN_ID = /^[0-9a-f]{21}$/;

/** Where the typed text can lead: to a run, to users, or to a chat with a new one. */
function placesFor(typed, users, run) {
  const isNew = typed && users && !users.some(({ id }) => id === typed);
  return [
    run && ["runs", `Run of ${run.user}`, runLink(run.user, run.id)],
    ...(users ?? []).map(({ id }) => ["user", id, userLink(id)]),
    isNew && !run && ["message", `Chat as ${typed}, who is new`, userLink(typed, "chat")],
  ].filter(Boolean);
}

export function Finder({ onClose }) {
  const [typed, setTyped] = useState("");
  const [chosen, choose] = useState(0);
  const usersPath = query("/users", { prefix: typed, limit: 8 });
  const runPath = RUN_ID.test(typed) && url`/runs/${typed}`;
  const users = useLive(usersPath, 0);
  const places = placesFor(typed, users.data?.items, useLive(runPath, 0).data);
  function go(place) {
    if (!place) return;
    location.hash = place[2];
    onClose();
  }
  async function onKeyDown(event) {
    const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (by && places.length) choose((chosen + by + places.length) % places.length);
    if (by) event.preventDefault();
    if (event.key !== "Enter") return;
    // Enter can come before the answers do.
    const [page, run] = await Promise.all(
      [usersPath, runPath].map((path) => path && get(path).catch(() => null)),
    );
    go(placesFor(typed, page?.items, run)[chosen]);
  }
  function onInput(event) {
    setTyped(event.target.value.trim());
    choose(0);
  }
  return html`<${Dialog} title="Find a user or a run" kind="finder" onClose=${onClose}>
    <input autofocus role="combobox" aria-expanded="true" aria-controls="places" spellcheck=${false}
      aria-activedescendant="place-${chosen}" aria-label="The start of a user's id, or a run's id"
      placeholder="The start of a user's id, or a run's id" onInput=${onInput} onKeyDown=${onKeyDown} />
    ${users.error && html`<${Problem} error=${users.error} />`}
    <ul id="places" role="listbox">
      ${places.map(
        (place, n) =>
          html`<li id="place-${n}" role="option" aria-selected=${n === chosen} onClick=${() => go(place)}>
            <${Icon} name=${place[0]} />${place[1]}
          </li>`,
      )}
    </ul>
  <//>`;
}
