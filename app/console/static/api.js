// The gateway's routes. The token stays in this tab, and leaves it only in a header.
import { createContext, useContext, useEffect, useState } from "./lib.js";

const TOKEN = `reveil.token ${location.pathname}`;
const POLL_MS = 2000;
const LONGEST_REST_MS = 15_000;
// These could make a call's arguments read as other than they are.
const REORDERING = /[\u202a-\u202e\u2066-\u2069]/g;

export const signals = new EventTarget();
export const signal = (name, detail) => signals.dispatchEvent(new CustomEvent(name, { detail }));

export const Session = createContext();
/** `{ agent, mayAct }` */
export const useSession = () => useContext(Session);

export const storedToken = () => sessionStorage.getItem(TOKEN);

export function setToken(token) {
  if (token) sessionStorage.setItem(TOKEN, token);
  else sessionStorage.removeItem(TOKEN);
  signal("token");
}

/** A template tag that percent-encodes each value. */
export const url = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

/** A path with those parameters that have a value. */
export function query(path, parameters) {
  const given = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  return given.size ? `${path}${path.includes("?") ? "&" : "?"}${given}` : path;
}

export const parse = (text) => JSON.parse(text, faithful);

function faithful(_, value, context) {
  if (typeof value === "string") return value.replace(REORDERING, "\ufffd");
  // A long id in a call's arguments would be shown rounded, and approved as it is.
  const isLong = Number.isInteger(value) && !Number.isSafeInteger(value);
  return isLong && context ? JSON.rawJSON(context.source) : value;
}

async function send(method, path, { body, signal: abort, token = storedToken() } = {}) {
  const response = await fetch(`v1${path}`, {
    method,
    signal: abort,
    headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
    body: body && JSON.stringify(body),
  }).catch(() => {
    throw new Error("the gateway does not answer");
  });
  if (response.ok) return response;
  if (response.status === 401 && token === storedToken()) setToken(null);
  const cause = (await response.json().catch(() => ({}))).error;
  const status = response.status;
  throw Object.assign(new Error(cause ?? `the gateway answered ${status}`), { status });
}

export const get = async (path, options) => parse(await (await send("GET", path, options)).text());

/** Change something, and load what is shown again. */
export async function act(method, path, body) {
  const answer = parse(await (await send(method, path, { body })).text());
  signal("changed");
  return answer;
}

export function useSignal(name, hear, dependencies = []) {
  useEffect(() => {
    signals.addEventListener(name, hear);
    return () => signals.removeEventListener(name, hear);
  }, dependencies);
}

/** `{ data, error }` of a path, loaded again `every` so often while the tab is in view. */
export function useLive(path, every = POLL_MS) {
  const [state, setState] = useState({});
  useEffect(() => {
    if (!path) return;
    let timer, abort;
    async function load() {
      stop();
      const { signal } = (abort = new AbortController());
      const began = performance.now();
      const found = await get(path, { signal }).then(
        (data) => ({ data }),
        (error) => ({ error }),
      );
      if (signal.aborted) return;
      // What was shown stays through an outage, but not once it is gone.
      const passing = found.error && !(found.error.status < 500);
      setState((old) => ({
        path,
        data: passing && old.path === path ? old.data : undefined,
        ...found,
      }));
      // What is slow to answer is asked for less often, so that open tabs are no load to speak of.
      const rest = Math.min(10 * (performance.now() - began), LONGEST_REST_MS);
      if (every || passing) timer = setTimeout(loadIfSeen, Math.max(every || POLL_MS, rest));
    }
    const loadIfSeen = () => document.hidden || load();
    function stop() {
      clearTimeout(timer);
      abort?.abort();
    }
    load();
    signals.addEventListener("changed", load);
    document.addEventListener("visibilitychange", loadIfSeen);
    return () => {
      stop();
      signals.removeEventListener("changed", load);
      document.removeEventListener("visibilitychange", loadIfSeen);
    };
  }, [path, every]);
  return state.path === path ? state : {};
}

/** Hear a user's feed. EventSource cannot send a header, so the stream is read here. */
export function useFeed(user, hear) {
  useEffect(() => {
    const abort = new AbortController();
    let timer;
    async function follow() {
      try {
        const response = await send("GET", url`/users/${user}/feed`, { signal: abort.signal });
        const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
        hear({ kind: "open" });
        for (let rest = "", part; !(part = await reader.read()).done;) {
          const lines = (rest + part.value).split("\n");
          rest = lines.pop();
          for (const line of lines) if (line.startsWith("data: ")) hear(parse(line.slice(6)));
        }
      } catch {
        // The shell shows an outage.
      }
      if (!abort.signal.aborted) timer = setTimeout(follow, POLL_MS);
    }
    follow();
    return () => {
      abort.abort();
      clearTimeout(timer);
    };
  }, [user]);
}
