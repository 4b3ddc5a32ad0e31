// Handles uncaught exceptions and unhandled rejections, so that one request's error does not fail the instance's other requests.
// After an uncaught exception the instance retires: it finishes its requests in flight, and asks the router to send no more.
'use strict';

const { formatStackTrace } = require('./errors');
const { sendServerError } = require('./failures');
const { currentResponse } = require('./requestlog');

/**
 * This response header makes the router stop sending requests to this instance.
 * The value REFUSED also means that the function never saw this request.
 */
const RETIRING_HEADER = 'X-Stoke-Retiring';
const REFUSED = 'refused';
/** The router keeps a copy of a request body up to this size, so it can retry such a request on another instance. */
const MAX_RETRYABLE_BODY_BYTES = 32 << 10;
/**
 * How long a retiring instance waits for a chance to send RETIRING_HEADER in a response.
 * If no request arrives in that time, the instance stops itself.
 */
const NOTIFY_TIMEOUT_MS = 1000;
/**
 * How long an app or a callback-style function has to respond to a request after an unhandled rejection in that request.
 * The runtime then sends a 500.
 */
const RESPONSE_TIMEOUT_MS = 2000;

let isRetiring = false;
let isRouterNotified = false;
let openWebSockets = 0;

/**
 * Replaces Node's default handling of uncaught errors, which is to exit.
 * If the function has installed a listener for either event, the runtime leaves that event to the function.
 * @param {import('./load').LoadRequest} loadRequest
 * @param {boolean} respondsByPromise Whether the function responds by returning a value or a promise.
 *   It is false for an app or a callback-style function.
 * @param {() => void} stop Ends the process once its requests have finished.
 */
function handleUncaughtErrors(loadRequest, respondsByPromise, stop) {
  process.on('unhandledRejection', (reason) => {
    if (process.listenerCount('unhandledRejection') > 1) return;
    const details = `Unhandled promise rejection: ${formatStackTrace(reason, loadRequest)}`;
    console.error(details);
    // The rejected promise may be the result of an async route handler.
    // Express 4 ignores that result, so the request would never get a response.
    const response = currentResponse();
    if (!response || respondsByPromise) return;
    setTimeout(() => {
      if (!response.headersSent) sendServerError(response, details);
    }, RESPONSE_TIMEOUT_MS).unref();
  });

  process.on('uncaughtException', (error) => {
    if (process.listenerCount('uncaughtException') > 1) return;
    const details = `Uncaught exception: ${formatStackTrace(error, loadRequest)}`;
    console.error(details);
    isRetiring = true;
    process.exitCode = 1;
    const response = currentResponse();
    if (response) {
      isRouterNotified ||= !response.headersSent;
      sendServerError(response, details, { [RETIRING_HEADER]: 'true' });
    }
    // Stopping would close open WebSockets, so an instance that has any keeps running until a request lets it notify the router.
    setTimeout(() => {
      if (!isRouterNotified && openWebSockets === 0) stop();
    }, NOTIFY_TIMEOUT_MS).unref();
  });
}

/**
 * Refuses a request with 503 if the instance is retiring and the router can retry the request elsewhere. It reports whether it refused.
 * A retiring instance still serves a request that cannot be retried, and adds RETIRING_HEADER to the response.
 * @param {import('node:http').IncomingMessage} request
 * @param {import('node:http').ServerResponse} response
 */
function refuseIfRetiring(request, response) {
  if (!isRetiring) return false;
  isRouterNotified = true;
  const canBeRetried = !request.headers['transfer-encoding'] && Number(request.headers['content-length'] ?? 0) <= MAX_RETRYABLE_BODY_BYTES;
  response.setHeader(RETIRING_HEADER, canBeRetried ? REFUSED : 'true');
  if (canBeRetried) response.writeHead(503).end();
  return canBeRetried;
}

/**
 * Reports whether a WebSocket upgrade may proceed, and counts the WebSocket as open if so.
 * A retiring instance refuses the upgrade with 503, so that the router retries it on another instance.
 * @param {import('node:stream').Duplex} socket
 */
function admitWebSocket(socket) {
  if (isRetiring) {
    isRouterNotified = true;
    socket.on('error', () => {}).end(`HTTP/1.1 503 Service Unavailable\r\n${RETIRING_HEADER}: ${REFUSED}\r\nConnection: close\r\n\r\n`);
    return false;
  }
  openWebSockets++;
  socket.once('close', () => openWebSockets--);
  return true;
}

module.exports = { admitWebSocket, handleUncaughtErrors, refuseIfRetiring };
