// Shuts the runtime down gracefully on SIGTERM. Requests in flight and background work finish first, and then the function's SIGTERM handlers run.
'use strict';

const { finishBackgroundWork } = require('./background');

/**
 * How long the process may keep running after the function's SIGTERM handlers have finished.
 * This gives time to work that the handlers started but did not await.
 */
const LINGER_MS = 5000;

/** @type {(() => void) | undefined} */
let redirectedHandler;

/**
 * Makes SIGTERM call a handler, in place of shutting the runtime down.
 * @param {() => void} handler
 */
function redirectSigterm(handler) {
  redirectedHandler = handler;
}

/**
 * Installs the runtime's SIGTERM handler.
 * @param {import('node:http').Server<any, any>} server
 * @param {() => void} closeStreams Closes long-lived connections such as WebSockets, which would otherwise delay the shutdown forever.
 * @returns {() => void} A function that starts the same shutdown without a signal.
 */
function stopOnSignal(server, closeStreams) {
  let isStopping = false;
  function stop() {
    if (isStopping) return;
    isStopping = true;
    server.close(runSigtermHandlers);
    closeStreams();
    // Keep closing idle connections, because a connection that is busy now would stay open after its response.
    setInterval(() => server.closeIdleConnections(), 10).unref();
  }

  async function runSigtermHandlers() {
    await finishBackgroundWork();
    const handlers = process.listeners('SIGTERM').filter((handler) => handler !== stop);
    if (handlers.length === 0) process.exit();
    const results = await Promise.allSettled(handlers.map(async (handler) => handler('SIGTERM')));
    for (const result of results) {
      if (result.status === 'rejected') console.error(result.reason);
    }
    setTimeout(() => process.exit(), LINGER_MS).unref();
  }

  // Intercept the SIGTERM event.
  // Otherwise the function's handlers would run immediately, and most such handlers exit before requests can finish.
  const emit = /** @type {(...args: any[]) => any} */ (process.emit);
  process.emit = /** @type {typeof emit} */ (
    (event, ...args) => {
      if (event !== 'SIGTERM') return emit.call(process, event, ...args);
      (redirectedHandler ?? stop)();
      return true;
    }
  );
  process.on('SIGTERM', stop);
  return stop;
}

module.exports = { redirectSigterm, stopOnSignal };
