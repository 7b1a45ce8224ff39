// What the views are made of.
import { query, signal, useLive, useSession } from "./api.js";
import { exact, json, relative, toneOf, words } from "./format.js";
import { Icon } from "./icons.js";
import { html, useEffect, useLayoutEffect, useRef, useState } from "./lib.js";
import { userLink } from "./routes.js";

const PAGE = 50;
const FOLDED_CHARACTERS = 700;
const FOLDED_LINES = 10;

export const toast = (text) => signal("toast", text);

export function Heading({ title, about, above, children }) {
  const { agent } = useSession();
  useEffect(() => void (document.title = `${title} · ${agent.id} · Reveil`), [title]);
  return html`<header class="heading">
    <div>
      ${above && html`<p class="crumbs">${above}</p>`}
      <h1>${title}</h1>
      ${about && html`<p class="about">${about}</p>`}
    </div>
    <div class="row">${children}</div>
  </header>`;
}

export const Card = ({ title, aside, children }) =>
  html`<section class="card" aria-label=${title}>
    ${title && html`<header><h2>${title}</h2>${aside}</header>`} ${children}
  </section>`;

export const Stat = ({ label, value, tone, children }) =>
  html`<div class="stat" role="group" aria-label=${label}>
    <span>${label}</span><strong class=${tone}>${value}</strong><small>${children}</small>
  </div>`;

export const Badge = ({ tone = "quiet", children }) =>
  html`<span class="badge ${tone}">${children}</span>`;

export const Outcome = ({ of }) => html`<${Badge} tone=${toneOf(of)}>${words(of ?? "running")}<//>`;

export const When = ({ time }) =>
  html`<time datetime=${new Date(time).toISOString()} title=${exact(time)}>${relative(time)}</time>`;

export const User = ({ id }) => html`<a class="user" href=${userLink(id)}>${id}</a>`;

export const Empty = ({ icon, children }) =>
  html`<div class="empty"><${Icon} name=${icon} /><p>${children}</p></div>`;

export const Problem = ({ error }) =>
  html`<p class="problem" role="alert"><${Icon} name="alert" /><span>${error.message}</span></p>`;

/** Links that choose one of a few: `[label, href, chosen]`. */
export const Choices = ({ label, kind = "segments", options }) =>
  html`<nav class=${kind} aria-label=${label}>
    ${options.map(
      ([text, href, chosen]) =>
        html`<a key=${text} href=${href} aria-current=${chosen ? "page" : null}>${text}</a>`,
    )}
  </nav>`;

/** What `useLive` gave, once it is there. */
export function Loaded({ live: { data, error }, children: show }) {
  if (data) return html`${error && html`<${Problem} error=${error} />`}${show(data)}`;
  return error
    ? html`<${Problem} error=${error} />`
    : html`<div class="loading" role="status" aria-label="Loading" />`;
}

/** A listing, one live page at a time. */
export const Paged = (props) => html`<${Pages} key=${props.path} ...${props} />`;

function Pages({ path, size = PAGE, icon, empty, children: show }) {
  const [cursors, setCursors] = useState([]);
  const live = useLive(query(path, { limit: size, after: cursors.at(-1) }));
  const next = live.data?.next;
  // Not `disabled`, which would take the keyboard's focus away while a page loads.
  const turn = (label, to) =>
    html`<button aria-disabled=${!to} onClick=${() => to && setCursors(to)}>${label}</button>`;
  return html`<${Loaded} live=${live}>
      ${({ items }) => (items.length ? show(items) : html`<${Empty} icon=${icon}>${next ? "None so far. The next page looks further." : empty}<//>`)}
    <//>
    ${
      (next || cursors.length > 0) &&
      html`<footer class="pager">
      <span>Page ${cursors.length + 1}</span>
      ${turn("Previous", cursors.length > 0 && cursors.slice(0, -1))}
      ${turn("Next", next && [...cursors, next])}
    </footer>`
    }`;
}

/** `columns` are `[title, cell, class]`. With `link`, the first cell's link covers its row. */
export function Table({ items, columns, link }) {
  const shown = columns.filter(Boolean);
  const row = (item) =>
    html`<tr key=${`${item.user} ${item.kind} ${item.id}`} data-row=${link ? null : ""} tabindex=${link ? null : -1}>
      ${shown.map(
        ([, cell, kind], place) =>
          html`<td class=${kind}>
            ${
              link && !place
                ? html`<a class="cover" data-row href=${link(item)}>${cell(item)}</a>`
                : cell(item)
            }
          </td>`,
      )}
    </tr>`;
  return html`<div class="table"><table>
    <thead><tr>${shown.map(([title, , kind]) => html`<th class=${kind}>${title}</th>`)}</tr></thead>
    <tbody>${items.map(row)}</tbody>
  </table></div>`;
}

/** Text or JSON as it is. What is long is folded, unless it must be read `whole`. */
export function Verbatim({ value, whole, prose }) {
  const [open, setOpen] = useState(whole);
  const text = json(value) ?? "";
  const start = text.slice(0, FOLDED_CHARACTERS).split("\n", FOLDED_LINES).join("\n");
  const folded = !open && start.length < text.trimEnd().length;
  return html`<pre class=${prose ? "prose" : "code"}>${folded ? `${start} … ` : text}${
    folded && html`<button class="link" onClick=${() => setOpen(true)}>Show all</button>`
  }</pre>`;
}

/** A call's arguments, by name. */
export const Arguments = ({ input, whole }) =>
  Object.keys(input).length > 0 &&
  html`<dl class="arguments">
    ${Object.entries(input).map(
      ([name, value]) =>
        html`<dt>${name}</dt><dd><${Verbatim} prose value=${value} whole=${whole} /></dd>`,
    )}
  </dl>`;

/** A field that has a value only once it was changed, since what is shown of a text can be lossy. */
export function Editor({ label, name, text }) {
  const [changed, setChanged] = useState(false);
  return html`<label>${label}
    <textarea rows="7" autofocus name=${changed ? name : null} defaultValue=${text} onInput=${() => setChanged(true)} />
  </label>`;
}

export function Command({ text }) {
  const code = useRef();
  async function copy() {
    getSelection().selectAllChildren(code.current);
    // There is no clipboard on plain HTTP, but for localhost.
    await navigator.clipboard?.writeText(text).then(() => toast("Copied"));
  }
  return html`<div class="command">
    <code ref=${code}>${text.split(/( )/).map((word) => (word === " " ? word : html`<span>${word}</span>`))}</code>
    <button class="plain" aria-label="Copy the command" onClick=${copy}><${Icon} name="copy" /></button>
  </div>`;
}

export function Dialog({ title, kind = "", onClose, children }) {
  const dialog = useRef();
  useLayoutEffect(() => dialog.current.showModal(), []);
  const close = () => dialog.current.close();
  return html`<dialog ref=${dialog} class=${kind} aria-label=${title} closedby="any" onClose=${onClose}>
    <header>
      <h2>${title}</h2>
      <button class="plain" aria-label="Close" onClick=${close}><${Icon} name="close" /></button>
    </header>
    ${children}
  </dialog>`;
}

/**
 * A button for the operator, which asks first: a live list can move under the pointer.
 * `run` gets the values of the form's fields, and returns what to tell.
 */
export function Action({ label, title, kind = "", run, children }) {
  const [state, setState] = useState(null);
  if (!useSession().mayAct) return null;
  async function submit(event) {
    event.preventDefault();
    if (state.busy) return;
    const form = event.currentTarget;
    setState({ busy: true });
    try {
      toast(await run(Object.fromEntries(new FormData(form))));
      form.closest("dialog")?.close();
    } catch (error) {
      setState((open) => open && { error });
    }
  }
  return html`<button class=${kind === "danger" ? "" : kind} onClick=${() => setState({})}>${label}</button>
    ${
      state &&
      html`<${Dialog} title=${title} onClose=${() => setState(null)}>
      <form onSubmit=${submit}>
        ${children} ${state.error && html`<${Problem} error=${state.error} />`}
        <footer><button class=${kind || "primary"} aria-disabled=${state.busy}>${label}</button></footer>
      </form>
    <//>`
    }`;
}
