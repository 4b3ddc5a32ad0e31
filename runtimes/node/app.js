// Serves an app that does its own routing, such as an Express or Koa app.
// The app behaves as if it were mounted at the Stoke route's prefix.
'use strict';

const http = require('node:http');
const { createRequire } = require('node:module');
const { formatStackTrace } = require('./errors');
const { logAndSendServerError } = require('./failures');
const { refuseUpgrade } = require('./websocket');

/** @typedef {import('./load').LoadRequest} LoadRequest */

/** A WebSocket close frame with the status code 1001, "going away". */
const GOING_AWAY_FRAME = Buffer.from([0x88, 2, 0x03, 0xe9]);

/** Passes requests to the HTTP server of a user's app. That server does not listen on a port. */
class App {
  /** @type {() => http.Server} */
  #findServer;
  /** @type {Set<import('node:stream').Duplex>} */
  #upgradedSockets = new Set();

  /**
   * @param {any} app
   * @param {import('./load').LoadedApp['servers']} servers
   * @param {LoadRequest} loadRequest
   */
  constructor(app, servers, loadRequest) {
    let server = app;
    if (!(app instanceof http.Server)) server = new http.Server().addListener('request', toRequestListener(app, loadRequest));
    // The server is looked up for each request, because an app may create its server after the load,
    // for example once it has connected to a database.
    // A script that has started a server for metrics may also start the server on $PORT later.
    this.#findServer = () => (app instanceof http.Server ? servers.serverOnPort() : servers.findByListener(app)) ?? server;
    for (const listener of server.listeners('request')) {
      const isExpressApp = listener.handle && listener.set;
      if (isExpressApp) hideExpressErrors(listener, loadRequest);
    }
  }

  /**
   * @param {http.IncomingMessage} request
   * @param {http.ServerResponse} response
   */
  serve(request, response) {
    Object.setPrototypeOf(response, http.ServerResponse.prototype);
    try {
      this.#findServer().emit('request', prepareRequestForApp(request), response);
    } catch (error) {
      // Rethrow in a new tick, which keeps the request's async context.
      // An error thrown directly would leave that context before the uncaughtException handler runs.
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
    socket.once('close', () => this.#upgradedSockets.delete(socket));
    this.#upgradedSockets.add(socket);
    const wasHandled = this.#findServer().emit('upgrade', prepareRequestForApp(request), socket, head);
    if (!wasHandled) refuseUpgrade(socket);
  }

  /** Sends a "going away" close frame on every open WebSocket, and ends each connection. */
  close() {
    for (const socket of this.#upgradedSockets) {
      if (socket.writable) socket.end(GOING_AWAY_FRAME);
    }
  }
}

/**
 * Returns a Node request listener for a Koa app, an Express app or an Express router.
 * @param {any} app
 * @param {LoadRequest} loadRequest
 * @returns {http.RequestListener}
 */
function toRequestListener(app, loadRequest) {
  if (typeof app !== 'function') return app.callback(); // only a Koa app is not a function
  const isRouter = typeof app.route === 'function' && !app.set;
  if (!isRouter) return app;
  const express = createRequire(loadRequest.script ?? loadRequest.filepath)('express');
  return express().use(app);
}

/**
 * Stops an Express app from sending stack traces to callers, which Express does by default when NODE_ENV is not set.
 * @param {any} app
 * @param {LoadRequest} loadRequest
 */
function hideExpressErrors(app, loadRequest) {
  if (!process.env.NODE_ENV && app.get('env') === 'development') app.set('env', 'production');
  /** @type {(error: any, request: unknown, response: any, next: Function) => void} */
  const handleError = (error, _request, response, next) => {
    const hasHttpStatus = (error.status ?? error.statusCode) >= 400;
    if (hasHttpStatus) next(error);
    else logAndSendServerError(response, formatStackTrace(error, loadRequest));
  };
  app.use(handleError);
}

/**
 * Turns the runtime's Request back into a plain http.IncomingMessage.
 * It also sets baseUrl and originalUrl, as a parent Express app would for an app that is mounted at a prefix.
 * @param {http.IncomingMessage} request
 */
function prepareRequestForApp(request) {
  Object.setPrototypeOf(request, http.IncomingMessage.prototype);
  const prefix = request.headers['x-stoke-prefix'];
  return Object.assign(request, {
    baseUrl: prefix ?? '',
    originalUrl: prefix ? request.headers['x-fission-full-url'] : request.url,
  });
}

module.exports = { App };
