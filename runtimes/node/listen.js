// Intercepts listen() on the HTTP servers that a user's app creates, so that the call appears to succeed but opens no port.
// A real listen could collide: instances on one machine share its ports, and in a pod the runtime already uses a port.
'use strict';

const http = require('node:http');
const net = require('node:net');

const netServerPrototype = /** @type {Record<'on' | 'listen', Function>} */ (net.Server.prototype);
const httpServerPrototype = /** @type {any} */ (http.Server.prototype);

/** Records the HTTP servers that the user's code creates, and keeps them from listening on fixed ports. */
class ServerInterceptor {
  /** @type {WeakMap<object, http.Server>} */
  #byListener = new WeakMap();
  /** @type {Map<http.Server, unknown[]>} The arguments of each server's intercepted listen() call. */
  #deferredListens = new Map();
  /** @type {http.Server | undefined} */
  #firstServer;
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
      servers.#firstServer ??= this;
      servers.#onListen();
      const port = Number(args[0]?.port ?? args[0]);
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
   * Waits for the first server to call listen(), and returns that server. It returns undefined after the timeout.
   * @param {number} timeoutMs
   * @returns {Promise<http.Server | undefined>}
   */
  async waitForFirstServer(timeoutMs) {
    if (this.#firstServer) return this.#firstServer;
    await new Promise((resolve) => {
      this.#onListen = () => resolve(undefined);
      setTimeout(resolve, timeoutMs).unref();
    });
    return this.#firstServer;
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
