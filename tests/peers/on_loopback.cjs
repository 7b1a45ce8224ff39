// The reference server listens on every interface, and has a tool that gives its environment.
const { Server } = require("node:net");

const listen = Server.prototype.listen;
Server.prototype.listen = function (port, ...rest) {
  return listen.call(this, Number(port), "127.0.0.1", ...rest);
};

// It also takes this global for granted, which Debian 12's Node.js 18 lacks.
globalThis.crypto ??= require("node:crypto").webcrypto;
