// What happens on SIGTERM: requests finish, then the function's own handlers run.
'use strict';

/** How long work that a handler started, but did not return a promise for, may go on. */
const LINGER_MS = 5000;

/**
 * @param {import('node:http').Server<any, any>} server
 * @param {() => void} closeStreams Ends the connections that would never finish.
 * @returns {() => void} What stops the process as the signal would.
 */
function stopOnSignal(server, closeStreams) {
  let stopping = false;
  function stop() {
    if (stopping) return;
    stopping = true;
    server.close(runHandlers);
    closeStreams();
    // A connection that is busy now would stay open once its request is answered.
    setInterval(() => server.closeIdleConnections(), 10).unref();
  }

  async function runHandlers() {
    const handlers = process.listeners('SIGTERM').filter((handler) => handler !== stop);
    if (handlers.length === 0) process.exit();
    for (const result of await Promise.allSettled(handlers.map(async (handler) => handler('SIGTERM')))) {
      if (result.status === 'rejected') console.error(result.reason);
    }
    setTimeout(() => process.exit(), LINGER_MS).unref();
  }

  // The function's handlers would otherwise run at once, and most end the process.
  const emit = /** @type {(...args: any[]) => any} */ (process.emit);
  process.emit = /** @type {typeof emit} */ (
    (event, ...args) => (event === 'SIGTERM' ? (stop(), true) : emit.call(process, event, ...args))
  );
  process.on('SIGTERM', stop);
  return stop;
}

module.exports = { stopOnSignal };
