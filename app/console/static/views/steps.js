// A run's journal, entry by entry. The numbers are those that the command line takes.
import { parse, url, useLive } from "../api.js";
import { count, exact, json, plural, span, toneOf, usd, words } from "../format.js";
import { Icon } from "../icons.js";
import { html, useState } from "../lib.js";
import { Arguments, Badge, Dialog, Loaded, Verbatim } from "../ui.js";

const ANSWERS = ["replied", "consulted", "failed"];

/** The text in content of the Messages API. */
const resultText = (content) =>
  typeof content === "string"
    ? content
    : content
        .map(
          (block) => block.text ?? (block.content ? resultText(block.content) : `(${block.type})`),
        )
        .join("\n");

/** A tool's result without the runtime's tags around it, and laid out if it is JSON. */
export function unframed(content) {
  const text = resultText(content).replace(
    /^(?:<runtime>.*?<\/runtime> )?(?:<data>(.*)<\/data>$)?/s,
    "$1",
  );
  try {
    return /^[[{]/.test(text) ? json(parse(text)) : text;
  } catch {
    return text;
  }
}

function Block({ block, whole }) {
  switch (block.type) {
    case "text":
      return html`<${Verbatim} prose value=${block.text} whole=${whole} />`;
    case "thinking":
      return (
        block.thinking &&
        html`<details><summary>Thinking</summary><${Verbatim} prose whole value=${block.thinking} /></details>`
      );
    case "tool_use":
      return html`<p class="dim">Calls <code>${block.name}</code></p>${whole && html`<${Arguments} input=${block.input} />`}`;
    case "tool_result":
      return html`<${Verbatim} value=${resultText(block.content ?? "")} />`;
    case "image":
    case "document":
      return html`<p class="dim">(${block.type})</p>`;
    default:
      return html`<${Verbatim} value=${block} />`;
  }
}

const Blocks = ({ content, whole }) =>
  (typeof content === "string" ? [{ type: "text", text: content }] : content).map(
    (block) => html`<${Block} block=${block} whole=${whole} />`,
  );

function Prompt({ prompt }) {
  const tools = prompt.tools ?? [];
  return html`<p class="dim">${prompt.model} · up to ${count(prompt.max_tokens)} tokens out</p>
    <article class="turn"><h3>System</h3><${Blocks} content=${prompt.system} whole /></article>
    <article class="turn"><h3>${plural(tools.length, "tool")}</h3>
      <div class="tools">${tools.map(
        (tool) =>
          html`<details><summary><code>${tool.name}</code></summary><${Verbatim} whole value=${tool} /></details>`,
      )}</div>
    </article>
    ${prompt.messages.map(
      ({ role, content }) =>
        html`<article class="turn ${role}"><h3>${role}</h3><${Blocks} content=${content} whole /></article>`,
    )}
    <details><summary>As JSON</summary><${Verbatim} whole value=${prompt} /></details>`;
}

function Seen({ run, number }) {
  const [open, setOpen] = useState(false);
  const live = useLive(open && url`/runs/${run.id}/steps/${number}/prompt?user=${run.user}`, 0);
  return html`<button class="link" onClick=${() => setOpen(true)}>What the model saw</button>
    ${
      open &&
      html`<${Dialog} kind="drawer" title="What the model saw at step ${number}" onClose=${() => setOpen(false)}>
      <${Loaded} live=${live}>${(prompt) => html`<${Prompt} prompt=${prompt} />`}<//>
    <//>`
    }`;
}

function taken(item) {
  const { event } = item;
  if (event?.kind === "message") return ["A message", event.text ?? "(an attachment)"];
  if (event?.kind) return [`An event${event.source ? ` from ${event.source}` : ""}`, event.data];
  if (item.type === "fired") return ["A timer", item.note];
  if (item.type === "decided") return [`${item.tool} was ${item.verdict}`, item.text ?? item.input];
  return [`The job ${item.name}`, item.text ?? item.input];
}

function spending({ usage, nanos, ms = 0 }) {
  const {
    input_tokens = 0,
    output_tokens = 0,
    cache_read_input_tokens: read,
    cache_creation_input_tokens: written,
  } = usage ?? {};
  const tokens =
    usage &&
    `${count(input_tokens + (read ?? 0) + (written ?? 0))} in, ${count(output_tokens)} out`;
  return [tokens, span(ms), usd(nanos / 1e9)].filter(Boolean).join(" · ");
}

function modelCall(run, number) {
  const asked = run.steps[number - 1].fields;
  const { kind, fields } = run.steps[number] ?? {};
  const seen = !asked.aside && html`<${Seen} run=${run} number=${number} />`;
  const call = { icon: "model", tone: "accent", title: "Model call", seen };
  if (!ANSWERS.includes(kind))
    return { ...call, tone: "busy", about: `waiting for ${asked.model}` };
  const about = spending(fields);
  if (kind === "failed") {
    return {
      ...call,
      about,
      tone: "bad",
      title: "Model call failed",
      body: html`<${Verbatim} value=${fields.cause} />`,
    };
  }
  if (kind === "consulted") {
    return {
      ...call,
      about,
      tone: "quiet",
      title: `Model call for a ${fields.purpose}`,
      body: html`<${Verbatim} prose value=${fields.text} />`,
    };
  }
  const stop =
    !["end_turn", "tool_use"].includes(fields.stop) &&
    html`<${Badge} tone="wait">${words(fields.stop)}<//>`;
  return { ...call, about, body: html`${stop}<${Blocks} content=${fields.content} />` };
}

function toolCall(fields, calls, allowed) {
  const { name = "A tool", input = {} } = calls.get(fields.call) ?? {};
  const by = allowed[fields.call];
  return {
    icon: "tool",
    tone: fields.error ? "bad" : fields.request ? "wait" : "good",
    title: html`<code>${name}</code>${fields.error ? " failed" : fields.request ? " waits for an answer" : ""}`,
    about: [by && `allowed by ${by}`, fields.tainted && "untrusted text", span(fields.ms ?? 0)]
      .filter(Boolean)
      .join(" · "),
    body: html`<${Arguments} input=${input} /><${Verbatim} value=${unframed(fields.content)} />`,
  };
}

/** Each call's name and arguments by its id. An approved one has the id of its request. */
export function callsOf(steps) {
  const blocks = steps.flatMap(({ kind, fields }) => (kind === "replied" ? fields.content : []));
  const decided = steps
    .flatMap(({ fields }) => fields.items ?? [])
    .filter(({ type }) => type === "decided");
  return new Map([
    ...blocks.filter(({ type }) => type === "tool_use").map((block) => [block.id, block]),
    ...decided.map(({ request, tool, input }) => [request, { name: tool, input }]),
  ]);
}

/** How an entry is shown, or nothing if another one shows it. */
function described(run, number, calls, allowed) {
  const { kind, fields } = run.steps[number - 1];
  const prose = (value) => html`<${Verbatim} prose value=${value} />`;
  if (ANSWERS.includes(kind) && run.steps[number - 2]?.kind === "asked") return null;
  switch (kind) {
    case "started":
    case "armed":
      return null;
    case "heard": {
      const items = fields.items.map(taken);
      const body = items.map(
        ([what, value]) =>
          html`${items.length > 1 && html`<p class="dim">${what}</p>`}${prose(value)}`,
      );
      return {
        icon: "event",
        title: items.length === 1 ? items[0][0] : plural(items.length, "event"),
        about: exact(fields.at),
        body,
      };
    }
    case "asked":
      return modelCall(run, number);
    case "returned":
      return toolCall(fields, calls, allowed);
    case "sent":
      return {
        icon: "sent",
        tone: "good",
        title: fields.code ? "Notice sent" : "Sent",
        about: fields.code,
        body: prose(fields.text),
      };
    case "noted":
      return {
        icon: "note",
        title: "The runtime told the model",
        about: fields.why,
        body: prose(resultText(fields.content).replace(/<\/?runtime>/g, "")),
      };
    case "compacted":
      return { icon: "note", title: "The transcript was summed up", body: prose(fields.text) };
    case "delegated":
      return { icon: "job", title: "A job began", about: `with up to ${usd(fields.nanos / 1e9)}` };
    case "submitted":
      return fields.refusal
        ? {
            icon: "flag",
            tone: "bad",
            title: "The result was refused",
            body: prose(fields.refusal),
          }
        : { icon: "flag", tone: "good", title: "The result", body: prose(fields.result) };
    case "postponed":
      return {
        icon: "timer",
        tone: "wait",
        title: `Waits: ${words(fields.why)}`,
        about: `until ${exact(fields.until)}`,
      };
    case "ended":
      return {
        icon: "flag",
        tone: toneOf(fields.outcome),
        title: `Ended in ${words(fields.outcome)}`,
        about: exact(fields.at),
      };
    default:
      return {
        icon: "note",
        title: words(kind),
        body: html`<${Verbatim} value=${json(fields)} />`,
      };
  }
}

export function Steps({ run }) {
  const calls = callsOf(run.steps);
  const allowed = Object.assign({}, ...run.steps.map(({ fields }) => fields.calls));
  const step = (_, place) => {
    const shown = described(run, place + 1, calls, allowed);
    return (
      shown &&
      html`<li key=${place} data-row tabindex="-1">
      <small class="dim">${place + 1}</small>
      <span class="disc ${shown.tone ?? "quiet"}"><${Icon} name=${shown.icon} /></span>
      <div>
        <header><h3>${shown.title}</h3>${shown.seen}<small class="dim">${shown.about}</small></header>
        ${shown.body}
      </div>
    </li>`
    );
  };
  return html`<ol class="steps">${run.steps.map(step)}</ol>`;
}
