import { act, query, url, useLive, useSession } from "../api.js";
import { plural } from "../format.js";
import { html } from "../lib.js";
import { Action, Card, Editor, Heading, Loaded, Paged, User, Verbatim, When } from "../ui.js";

function Body({ path, editable }) {
  return html`<${Loaded} live=${useLive(path, 0)}>
    ${({ body }) =>
      editable
        ? html`<${Editor} label="The event, which you may correct" name="body" text=${body} />`
        : html`<${Verbatim} value=${body} />`}
  <//>`;
}

function Letter({ letter: { id, user, direction, channel, at, cause } }) {
  const path = url`/users/${user}/dead-letters/${id}`;
  const isEvent = direction === "in";
  const noun = isEvent ? "event" : "message";
  const retry = ({ body }) => act("POST", `${path}/retry`, { body }).then(() => "Retried");
  const drop = () => act("DELETE", path).then(() => "Dropped");
  return html`<article class="item" data-row tabindex="-1">
    <header>
      <div>
        <h3>${isEvent ? "An event for" : `A message by ${channel} to`} <${User} id=${user} /></h3>
        <small class="dim"><${When} time=${at} /></small>
      </div>
      <div class="row">
        <${Action} label="Drop" kind="danger" title="Drop this ${noun} for good?" run=${drop}><${Body} path=${path} /><//>
        <${Action} label="Retry" title="Retry this ${noun}?" run=${retry}><${Body} path=${path} editable=${isEvent} /><//>
      </div>
    </header>
    <${Verbatim} value=${cause} />
  </article>`;
}

export const Letters = ({ user }) =>
  html`<${Card}>
    <${Paged} path=${query("/dead-letters", { user })} icon="letter" empty="There are no dead letters.">
      ${(letters) => letters.map((each) => html`<${Letter} key="${each.user} ${each.id}" letter=${each} />`)}
    <//>
  <//>`;

export function LettersPage() {
  const total = useSession().agent.dead_letters;
  async function retryAll() {
    const { done, kept } = await act("POST", "/dead-letters/retry");
    return `Retried ${done}${kept ? `; ${kept} cannot be, and stay` : ""}`;
  }
  return html`<${Heading} title="Dead letters" about="Events that could not be handled and messages that could not be sent, oldest first.">
      ${
        total > 1 &&
        html`<${Action} label="Retry all" title="Retry ${plural(total, "dead letter")}?" run=${retryAll}>
        <p>Events go to their inboxes again, and messages to their queues.</p>
      <//>`
      }
    <//>
    <${Letters} />`;
}
