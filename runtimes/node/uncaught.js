// Keeps an error that nothing caught from failing the other requests of the instance.
'use strict';

const { trace } = require('./errors');
const { answerFailure } = require('./invoke');
const { currentResponse } = require('./marks');

/** Tells the router to send this instance no more requests. With REFUSED, this request did not reach the function either. */
const RETIRING_HEADER = 'X-Stoke-Retiring';
const REFUSED = 'refused';
/** The router keeps a body of up to this size, and so can send its request to another instance. */
const MAX_RETRIED_BODY = 32 << 10;
/** How long the instance waits for a request on which to tell the router, before it stops by itself. */
const TELL_WITHIN_MS = 1000;
/** How long a request that has no promise to fail may stay unanswered after one of its promises was rejected. */
const ANSWER_WITHIN_MS = 2000;

let retiring = false;
let routerKnows = false;
let openWebSockets = 0;

/**
 * Takes over from Node, which would exit. The function's own handlers for these events are left to decide.
 * @param {import('./load').Order} order
 * @param {boolean} answersByPromise Whether the function's answer is the promise that it returns.
 * @param {() => void} stop Ends the process once its requests have finished.
 */
function catchUncaught(order, answersByPromise, stop) {
  process.on('unhandledRejection', (reason) => {
    if (process.listenerCount('unhandledRejection') > 1) return;
    const details = `Unhandled promise rejection: ${trace(reason, order)}`;
    console.error(details);
    // The promise may be an async handler's own, which Express 4 does not wait for.
    const response = currentResponse();
    if (response && !answersByPromise) setTimeout(() => response.headersSent || answerFailure(response, details), ANSWER_WITHIN_MS).unref();
  });

  process.on('uncaughtException', (error) => {
    if (process.listenerCount('uncaughtException') > 1) return;
    const details = `Uncaught exception: ${trace(error, order)}`;
    console.error(details);
    retiring = true;
    process.exitCode = 1;
    const response = currentResponse();
    if (response) {
      routerKnows ||= !response.headersSent;
      answerFailure(response, details, { [RETIRING_HEADER]: 'true' });
    }
    // Stopping would close WebSockets. While there are any, the instance waits for a request.
    const stopUnlessNeeded = () => routerKnows || openWebSockets > 0 || stop();
    setTimeout(stopUnlessNeeded, TELL_WITHIN_MS).unref();
  });
}

/**
 * Sends a request back to the router if the instance is retiring, and reports whether it did.
 * @param {import('node:http').IncomingMessage} request
 * @param {import('node:http').ServerResponse} response
 */
function refuseIfRetiring(request, response) {
  if (!retiring) return false;
  routerKnows = true;
  const canBeRetried = !request.headers['transfer-encoding'] && Number(request.headers['content-length'] ?? 0) <= MAX_RETRIED_BODY;
  response.setHeader(RETIRING_HEADER, canBeRetried ? REFUSED : 'true');
  if (canBeRetried) response.writeHead(503).end();
  return canBeRetried;
}

/**
 * Counts a new WebSocket, or sends its request back to the router if the instance is retiring. It reports whether it counted it.
 * @param {import('node:stream').Duplex} socket
 */
function admitWebSocket(socket) {
  if (retiring) {
    routerKnows = true;
    socket.on('error', () => {}).end(`HTTP/1.1 503 Service Unavailable\r\n${RETIRING_HEADER}: ${REFUSED}\r\nConnection: close\r\n\r\n`);
    return false;
  }
  openWebSockets++;
  socket.once('close', () => openWebSockets--);
  return true;
}

module.exports = { admitWebSocket, catchUncaught, refuseIfRetiring };
