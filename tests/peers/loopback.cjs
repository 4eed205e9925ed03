// Preloaded into server-everything, which would listen on every interface and never says which
// port it was given.
const { Server } = require("node:net");

const listen = Server.prototype.listen;

Server.prototype.listen = function (port, onListening) {
  this.once("listening", () => console.error(`running on http://127.0.0.1:${this.address().port}`));
  return listen.call(this, Number(port), "127.0.0.1", onListening);
};
