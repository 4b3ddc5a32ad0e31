// WebSocket connections, through the ws library that the function's package brings.
'use strict';

const { createRequire } = require('node:module');
const { trace } = require('./errors');

const MISSING = 'WebSocket handlers need the ws library: add "ws" to the dependencies in package.json, and deploy the directory';

class WebSockets {
  /** @type {import('ws').WebSocketServer | undefined} */
  #server;

  /**
   * Completes an upgrade, and calls the function with (ws, clients).
   * @param {import('./load').Loaded | undefined} loaded
   * @param {import('node:http').IncomingMessage} request
   * @param {import('node:stream').Duplex} socket
   * @param {Buffer} head
   */
  accept(loaded, request, socket, head) {
    const server = loaded && (this.#server ??= start(loaded.order));
    if (!server) {
      refuse(socket);
      return;
    }
    server.handleUpgrade(request, socket, head, async (ws) => {
      ws.on('error', (error) => console.error(trace(error, loaded.order)));
      try {
        await loaded.handler(ws, server.clients);
      } catch (error) {
        console.error(trace(error, loaded.order));
        ws.close(1011);
      }
    });
  }

  /** Tells every client that the instance is going away. */
  close() {
    for (const ws of this.#server?.clients ?? []) ws.close(1001);
  }
}

/**
 * @param {import('./load').Order} order
 * @returns {import('ws').WebSocketServer | undefined}
 */
function start(order) {
  try {
    const { Server } = createRequire(order.script ?? order.filepath)('ws');
    return new Server({ noServer: true });
  } catch (error) {
    console.error(/** @type {NodeJS.ErrnoException} */ (error).code === 'MODULE_NOT_FOUND' ? MISSING : trace(error, order));
    return undefined;
  }
}

/** @param {import('node:stream').Duplex} socket */
function refuse(socket) {
  socket.on('error', () => socket.destroy());
  socket.end('HTTP/1.1 501 Not Implemented\r\nConnection: close\r\nContent-Length: 0\r\n\r\n');
}

module.exports = { WebSockets, refuse };
