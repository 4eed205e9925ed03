// Preloaded into server-everything and the conformance suite, which would listen on every
// interface. The first never says which port it was given.
const dns = require("node:dns");
const { Server } = require("node:net");

const listen = Server.prototype.listen;
const lookup = dns.lookup;

Server.prototype.listen = function (port, onListening) {
  this.once("listening", () => console.error(`running on http://127.0.0.1:${this.address().port}`));
  // The suite reads its port at once, and Node would look even an address up only later.
  dns.lookup = (address, _options, found) => found(null, [{ address, family: 4 }]);
  listen.call(this, Number(port), "127.0.0.1", onListening);
  dns.lookup = lookup;
  return this;
};
