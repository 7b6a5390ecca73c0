// Preloaded into a process that must stay offline: an attempt is noted and fails before anything is sent.
const dns = require("node:dns");
const { appendFileSync } = require("node:fs");
const { Socket } = require("node:net");

function refuse(target) {
  appendFileSync(process.env.NETWORK_ATTEMPTS, `${target}\n`);
  throw new Error(`no network here, not even for ${target}`);
}

const { connect } = Socket.prototype;
Socket.prototype.connect = function (...args) {
  const [options] = args.flat();
  if (!options.path) refuse(`${options.host ?? options}${options.family ? ` IPv${options.family}` : ""}`);
  return connect.apply(this, args);
};
dns.lookup = refuse;
dns.promises.lookup = refuse;
