// Intercepts listen() on the HTTP servers that a user's app creates, so that the call appears to succeed but opens no port.
// A real listen could collide: instances on one machine share its ports, and in a pod the runtime already uses a port.
'use strict';

const http = require('node:http');
const net = require('node:net');
const { EntryPointError } = require('./exports');

const netServerPrototype = /** @type {Record<'on' | 'listen', Function>} */ (net.Server.prototype);
const httpServerPrototype = /** @type {any} */ (http.Server.prototype);

/** Records the HTTP servers that the user's code creates, and keeps them from listening on fixed ports. */
class ServerInterceptor {
  /** @type {WeakMap<object, http.Server>} */
  #byListener = new WeakMap();
  /** @type {Map<http.Server, unknown[]>} The arguments of each server's intercepted listen() call. */
  #deferredListens = new Map();
  /** @type {Map<http.Server, number>} The port that each server has asked to listen on. It is 0 for any port, or for a socket path. */
  #ports = new Map();
  #onListen = () => {};

  /** Patches http.Server.prototype, so that every HTTP server is intercepted from now on. */
  constructor() {
    const servers = this;
    /** @type {(this: http.Server, event: string, listener: Function) => unknown} */
    httpServerPrototype.on = function (event, listener) {
      // Record the listener's server now, because Socket.IO later replaces the app with a different request listener.
      if (event === 'request' && !servers.findByListener(listener)) servers.#byListener.set(listener, this);
      return netServerPrototype.on.call(this, event, listener);
    };
    /** @type {(this: http.Server, ...args: any[]) => unknown} */
    httpServerPrototype.listen = function (...args) {
      const port = Number(args[0]?.port ?? args[0]) || 0;
      servers.#ports.set(this, port);
      servers.#onListen();
      // Listening on port 0 or on a socket path cannot collide with another port, so it is allowed.
      const isFixedPort = port > 0;
      if (!isFixedPort) return netServerPrototype.listen.apply(this, args);
      servers.#deferredListens.set(this, args.filter((arg) => typeof arg !== 'function'));
      return simulateListen(this, port, args.find((arg) => typeof arg === 'function'));
    };
  }

  /**
   * Returns the first server on which a request listener was registered, if there is such a server.
   * @param {object} listener
   */
  findByListener(listener) {
    return this.#byListener.get(listener);
  }

  /**
   * Waits until a server calls listen(), until the script has nothing left to do, or until the timeout.
   * @param {import('./load').AwaitIdle} awaitIdle
   * @param {number} [timeoutMs]
   */
  async awaitListen(awaitIdle, timeoutMs) {
    if (this.#ports.size > 0) return;
    const listened = new Promise((resolve) => {
      this.#onListen = () => setImmediate(resolve); // The script may start another server in the same tick.
      if (timeoutMs) setTimeout(resolve, timeoutMs).unref();
    });
    await Promise.race([listened, awaitIdle()]);
  }

  hasFixedPort() {
    return this.#deferredListens.size > 0;
  }

  /** Returns the server that listens on $PORT, if there is one. */
  serverOnPort() {
    for (const [server, port] of this.#ports) {
      if (port === Number(process.env.PORT)) return server;
    }
    return undefined;
  }

  /**
   * Returns the server that is to get the requests: the one on $PORT, or else the only one. It returns undefined if no server listens.
   * @returns {http.Server | undefined}
   */
  chooseServer() {
    const candidates = this.hasFixedPort() ? [...this.#deferredListens.keys()] : [...this.#ports.keys()];
    const chosen = this.serverOnPort();
    if (chosen || candidates.length <= 1) return chosen ?? candidates[0];
    const ports = candidates.map((server) => this.#ports.get(server)).join(', ');
    throw new EntryPointError(`the script listens on several ports (${ports}); say which of them takes requests with -e PORT=NUMBER`);
  }

  /**
   * Removes the patches, and makes the intercepted listen() calls for real.
   * It is called when the code is a plain function and not an app. A plain function may use its servers however it likes.
   */
  restore() {
    httpServerPrototype.on = netServerPrototype.on;
    httpServerPrototype.listen = netServerPrototype.listen;
    for (const [server, args] of this.#deferredListens) {
      const wasListening = server.listening;
      for (const member of ['listening', 'address', 'close']) Reflect.deleteProperty(server, member);
      if (wasListening) netServerPrototype.listen.apply(server, args);
    }
  }
}

/**
 * Makes a server behave as if it were listening on a port, without opening a socket.
 * @param {http.Server} server
 * @param {number} port
 * @param {() => void} [callback]
 */
function simulateListen(server, port, callback) {
  Object.defineProperty(server, 'listening', { value: true, configurable: true });
  server.address = () => ({ address: '127.0.0.1', family: 'IPv4', port });
  server.close = (onClose) => {
    Object.defineProperty(server, 'listening', { value: false });
    if (onClose) server.once('close', onClose);
    process.nextTick(() => server.emit('close'));
    return server;
  };
  if (callback) server.once('listening', callback);
  process.nextTick(() => server.emit('listening'));
  return server;
}

module.exports = { ServerInterceptor };
