// A chat as the user. The journal is the record; the feed adds what is being written.
import { act, signal, url, useFeed, useLive, useSession } from "../api.js";
import { dated, reviewed, usd, worded, words } from "../format.js";
import { Icon } from "../icons.js";
import { html, useLayoutEffect, useRef, useState } from "../lib.js";
import { runLink } from "../routes.js";
import { Empty, Problem } from "../ui.js";
import { Request } from "./requests.js";

const RUNS = 30;
const NEAR_END = 60;

const Bubble = ({ kind, children }) => html`<div class="bubble ${kind}">${children}</div>`;

function Turn({ user, run }) {
  const line = ({ kind, name, text, review }) =>
    kind === "message" || kind === "sent"
      ? html`<${Bubble} kind=${kind === "message" ? "own" : name || review ? "notice" : "agent"}>${reviewed({ text, review }) || "(an attachment)"}<//>`
      : html`<p class="aside"><${Icon} name=${kind} /> ${worded({ kind, name, text })}</p>`;
  return html`${run.lines.map(line)}
    ${
      run.outcome &&
      html`<a class="receipt" href=${runLink(user, run.id)}>${dated(run.ended)} · ${words(run.outcome)} · ${usd(run.usd)}</a>`
    }`;
}

function Composer({ user, onSent }) {
  const [error, setError] = useState(null);
  const field = useRef();
  useLayoutEffect(() => field.current.focus(), []);
  async function submit(event) {
    event.preventDefault();
    const text = field.current.value;
    if (!text.trim()) return;
    field.current.value = "";
    try {
      onSent({
        ...(await act("POST", url`/users/${user}/events`, { kind: "message", text })),
        text,
      });
      setError(null);
    } catch (failure) {
      field.current.value = text + field.current.value;
      setError(failure);
    }
  }
  function onKeyDown(event) {
    if (event.key === "Escape") event.target.blur();
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) submit(event);
  }
  return html`<form class="composer" onSubmit=${submit}>
    ${error && html`<${Problem} error=${error} />`}
    <div class="row">
      <textarea ref=${field} rows="1" aria-label="Message" placeholder="Write as ${user}" onKeyDown=${onKeyDown} />
      <button class="primary">Send</button>
    </div>
    <small class="dim">The agent takes this as ${user}'s own words, and they get its reply too.</small>
  </form>`;
}

export function Chat({ user }) {
  const { mayAct } = useSession();
  const live = useLive(url`/users/${user}/latest-runs?limit=${RUNS}`, 5000);
  const requests = useLive(url`/users/${user}/requests`, 5000).data?.items ?? [];
  const [sent, setSent] = useState([]);
  const [draft, setDraft] = useState({});
  useFeed(user, (item) => {
    if (item.thread) return;
    const { kind, run } = item;
    if (kind === "text")
      setDraft(({ text = "" }) => ({ run, text: (item.offset ? text : "") + item.text }));
    else if (kind === "tool") setDraft({ run, tool: item.state === "started" && item.tool });
    else signal("changed");
  });

  const runs = live.data ?? [];
  const taken = new Set(runs.flatMap((run) => run.lines.map((line) => line.event)));
  const waiting = sent.filter(({ id }) => !taken.has(id));
  if (waiting.length < sent.length) setSent(waiting);
  const writing =
    draft.run && !runs.some((run) => run.id === draft.run && run.outcome) ? draft : null;
  const busy = writing || waiting.length > 0 || runs.some((run) => !run.outcome);

  const log = useRef();
  const atEnd = useRef(true);
  useLayoutEffect(() => void (atEnd.current && log.current.scrollTo(0, log.current.scrollHeight)));
  const onScroll = ({ target }) =>
    (atEnd.current = target.scrollHeight - target.scrollTop - target.clientHeight < NEAR_END);
  function onSent(message) {
    atEnd.current = true;
    setSent((earlier) => [...earlier, message]);
  }
  const isNew = live.error?.status === 404;
  return html`<section class="card chat">
    <div class="log" role="log" aria-label="Conversation" tabindex="0" ref=${log} onScroll=${onScroll}>
      ${live.error && !isNew && html`<${Problem} error=${live.error} />`}
      ${(isNew || live.data?.length === 0) && !busy && html`<${Empty} icon="message">Nothing has been said yet.<//>`}
      ${runs.map((run) => html`<${Turn} key=${run.id} user=${user} run=${run} />`)}
      ${requests.map((request) => html`<${Request} key=${request.id} request=${request} />`)}
      ${waiting.map(({ id, text }) => html`<${Bubble} key=${id} kind="own">${text}<//>`)}
      ${busy && html`<${Bubble} kind="agent draft">${writing?.text || (writing?.tool ? `Calling ${writing.tool}…` : "…")}<//>`}
    </div>
    ${mayAct && html`<${Composer} user=${user} onSent=${onSent} />`}
  </section>`;
}
