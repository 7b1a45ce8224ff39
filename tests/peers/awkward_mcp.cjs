// A stdio MCP server with paged tools, odd names and schemas, and calls that kill or hang it.
// Each call is first written to the file that its argument names.
const fs = require("node:fs");

const tool = (name, schema = {}) => ({ name, inputSchema: { type: "object", ...schema } });
const pages = [
  [tool("whoami"), tool("files.read"), tool("files/read"), tool("x".repeat(100))],
  [tool("die"), tool("hang"), tool("structured")],
  [
    tool("either", { oneOf: [{ required: ["id"] }, { required: ["name"] }] }),
    tool("pair", { properties: { at: { type: "array", items: [{ type: "number" }] } } }),
    tool("odata", { properties: { $filter: { type: "string" } } }),
  ],
];

function answer({ method, params }) {
  if (method === "initialize") {
    const serverInfo = { name: "awkward", version: "1" };
    return { protocolVersion: "2025-06-18", capabilities: { tools: {} }, serverInfo };
  }
  if (method === "tools/list") {
    const cursors = [undefined, "", "third"];
    const page = cursors.indexOf(params?.cursor);
    return { tools: pages[page], nextCursor: cursors[page + 1] };
  }
  if (method !== "tools/call") return undefined;
  fs.appendFileSync(process.argv[2], params.name + "\n");
  if (params.name === "die") process.exit(1);
  if (params.name === "hang") Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
  if (params.name === "structured") return { content: [], structuredContent: { n: 1 } };
  const text = `${params.name} ${process.env.TOKEN} ${process.pid}`;
  return { content: [{ type: "text", text }] };
}

require("node:readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const request = JSON.parse(line);
  if (request.id === undefined) return;
  const result = answer(request);
  const body = result ? { result } : { error: { code: -32601, message: "Method not found" } };
  fs.writeSync(1, JSON.stringify({ jsonrpc: "2.0", id: request.id, ...body }) + "\n");
});
