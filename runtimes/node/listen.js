// Keeps an app's own servers off the network. Instances share a machine's
// ports, and in a pod the runtime has one, so listen() only seems to succeed.
'use strict';

const http = require('node:http');
const net = require('node:net');

const real = /** @type {Record<'on' | 'listen', Function>} */ (net.Server.prototype);
const patched = /** @type {any} */ (http.Server.prototype);

class Servers {
  /** @type {WeakMap<object, http.Server>} */
  #byListener = new WeakMap();
  /** @type {Map<http.Server, unknown[]>} Where each asked to listen. */
  #held = new Map();
  /** @type {http.Server | undefined} */
  #first;
  #onListen = () => {};

  /** Watches every HTTP server that is made from now on. */
  constructor() {
    const servers = this;
    /** @type {(this: http.Server, event: string, listener: Function) => unknown} */
    patched.on = function (event, listener) {
      // Noted now, since Socket.IO will swap the app for a listener of its own.
      if (event === 'request' && !servers.of(listener)) servers.#byListener.set(listener, this);
      return real.on.call(this, event, listener);
    };
    /** @type {(this: http.Server, ...args: any[]) => unknown} */
    patched.listen = function (...args) {
      servers.#first ??= this;
      servers.#onListen();
      const port = Number(args[0]?.port ?? args[0]);
      if (!(port > 0)) return real.listen.apply(this, args); // any free port, or a path
      servers.#held.set(this, args.filter((arg) => typeof arg !== 'function'));
      return pretend(this, port, args.find((arg) => typeof arg === 'function'));
    };
  }

  /**
   * The server that was made for a request listener.
   * @param {object} listener
   */
  of(listener) {
    return this.#byListener.get(listener);
  }

  /**
   * The first server to listen, if one does in time.
   * @param {number} milliseconds
   * @returns {Promise<http.Server | undefined>}
   */
  async first(milliseconds) {
    if (this.#first) return this.#first;
    await new Promise((resolve) => {
      this.#onListen = () => resolve(undefined);
      setTimeout(resolve, milliseconds).unref();
    });
    return this.#first;
  }

  /** Stops watching, and lets servers listen after all: a plain function's are its own business. */
  release() {
    patched.on = real.on;
    patched.listen = real.listen;
    for (const [server, args] of this.#held) {
      const open = server.listening;
      for (const member of ['listening', 'address', 'close']) Reflect.deleteProperty(server, member);
      if (open) real.listen.apply(server, args);
    }
  }
}

/**
 * @param {http.Server} server
 * @param {number} port
 * @param {() => void} [callback]
 */
function pretend(server, port, callback) {
  Object.defineProperty(server, 'listening', { value: true, configurable: true });
  server.address = () => ({ address: '127.0.0.1', family: 'IPv4', port });
  server.close = (closed) => {
    Object.defineProperty(server, 'listening', { value: false });
    if (closed) server.once('close', closed);
    process.nextTick(() => server.emit('close'));
    return server;
  };
  if (callback) server.once('listening', callback);
  process.nextTick(() => server.emit('listening'));
  return server;
}

module.exports = { Servers };
