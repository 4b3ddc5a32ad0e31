// Serves an app that has routes of its own, as if it were mounted at the route's prefix.
'use strict';

const http = require('node:http');
const { createRequire } = require('node:module');
const { trace } = require('./errors');
const { sendFailure } = require('./invoke');
const { refuse } = require('./websocket');

/** @typedef {import('./load').Order} Order */

/** A WebSocket's close frame, with the code 1001. */
const GOING_AWAY = Buffer.from([0x88, 2, 0x03, 0xe9]);

class App {
  /** @type {() => http.Server} */
  #server;
  /** @type {Set<import('node:stream').Duplex>} */
  #upgraded = new Set();

  /**
   * @param {any} app
   * @param {import('./load').LoadedApp['servers']} servers
   * @param {Order} order
   */
  constructor(app, servers, order) {
    let server = app;
    if (!(app instanceof http.Server)) server = new http.Server().addListener('request', listenerOf(app, order));
    // An app may make its server later, once it has reached its database.
    this.#server = () => servers.of(app) ?? server;
    for (const listener of server.listeners('request')) {
      if (listener.handle && listener.set) keepErrorsPrivate(listener, order);
    }
  }

  /**
   * @param {http.IncomingMessage} request
   * @param {http.ServerResponse} response
   */
  serve(request, response) {
    Object.setPrototypeOf(response, http.ServerResponse.prototype);
    try {
      this.#server().emit('request', mount(request), response);
    } catch (error) {
      // Thrown from here, it would have left its request's context by the time that it is reported.
      process.nextTick(() => {
        throw error;
      });
    }
  }

  /**
   * @param {http.IncomingMessage} request
   * @param {import('node:stream').Duplex} socket
   * @param {Buffer} head
   */
  upgrade(request, socket, head) {
    this.#upgraded.add(socket.once('close', () => this.#upgraded.delete(socket)));
    if (!this.#server().emit('upgrade', mount(request), socket, head)) refuse(socket);
  }

  /** Tells every WebSocket's client that the instance is going away. */
  close() {
    for (const socket of this.#upgraded) if (socket.writable) socket.end(GOING_AWAY);
  }
}

/**
 * @param {any} app
 * @param {Order} order
 * @returns {http.RequestListener}
 */
function listenerOf(app, order) {
  if (typeof app !== 'function') return app.callback(); // Koa
  const isRouter = typeof app.route === 'function' && !app.set;
  return isRouter ? createRequire(order.script ?? order.filepath)('express')().use(app) : app;
}

/**
 * Express shows an error's stack to any caller, unless NODE_ENV says otherwise.
 * @param {any} app
 * @param {Order} order
 */
function keepErrorsPrivate(app, order) {
  if (!process.env.NODE_ENV && app.get('env') === 'development') app.set('env', 'production');
  /** @type {(error: any, request: unknown, response: any, next: Function) => void} */
  const last = (error, _request, response, next) =>
    (error.status ?? error.statusCode) >= 400 ? next(error) : sendFailure(response, trace(error, order));
  app.use(last);
}

/**
 * Makes a request Node's own again, with what Express expects of a parent app.
 * @param {http.IncomingMessage} request
 */
function mount(request) {
  Object.setPrototypeOf(request, http.IncomingMessage.prototype);
  const prefix = request.headers['x-stoke-prefix'];
  return Object.assign(request, { baseUrl: prefix ?? '', originalUrl: prefix ? request.headers['x-fission-full-url'] : request.url });
}

module.exports = { App };
