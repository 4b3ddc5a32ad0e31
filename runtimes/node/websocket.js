// Serves WebSocket connections for a plain function. It uses the ws library, which must be in the function's package.
'use strict';

const { createRequire } = require('node:module');
const { formatStackTrace } = require('./errors');

const MISSING_LIBRARY_MESSAGE = 'WebSocket handlers need the ws library: add "ws" to the dependencies in package.json, and deploy the directory';

class WebSockets {
  /** @type {import('ws').WebSocketServer | undefined} */
  #server;

  /**
   * Completes the WebSocket handshake, and calls the function with the new WebSocket and the set of all connected clients.
   * @param {import('./load').LoadedFunction | undefined} loaded
   * @param {import('node:http').IncomingMessage} request
   * @param {import('node:stream').Duplex} socket
   * @param {Buffer} head
   */
  accept(loaded, request, socket, head) {
    const handler = loaded?.webSocketHandler;
    if (handler) this.#server ??= createServer(loaded.loadRequest);
    const server = this.#server;
    if (!handler || !server) {
      refuseUpgrade(socket);
      return;
    }
    server.handleUpgrade(request, socket, head, async (ws) => {
      ws.on('error', (error) => console.error(formatStackTrace(error, loaded.loadRequest)));
      try {
        await handler(ws, server.clients);
      } catch (error) {
        console.error(formatStackTrace(error, loaded.loadRequest));
        ws.close(1011);
      }
    });
  }

  /** Closes every open WebSocket with the status code 1001, "going away". */
  close() {
    for (const ws of this.#server?.clients ?? []) ws.close(1001);
  }
}

/**
 * Creates a WebSocket server with the function's copy of the ws library. If that fails, it logs why and returns undefined.
 * @param {import('./load').LoadRequest} loadRequest
 * @returns {import('ws').WebSocketServer | undefined}
 */
function createServer(loadRequest) {
  try {
    const { Server } = createRequire(loadRequest.script ?? loadRequest.filepath)('ws');
    return new Server({ noServer: true });
  } catch (error) {
    const isMissing = /** @type {NodeJS.ErrnoException} */ (error).code === 'MODULE_NOT_FOUND';
    console.error(isMissing ? MISSING_LIBRARY_MESSAGE : formatStackTrace(error, loadRequest));
    return undefined;
  }
}

/**
 * Responds to an upgrade request with 501, and closes the connection.
 * @param {import('node:stream').Duplex} socket
 */
function refuseUpgrade(socket) {
  socket.on('error', () => socket.destroy());
  socket.end('HTTP/1.1 501 Not Implemented\r\nConnection: close\r\nContent-Length: 0\r\n\r\n');
}

module.exports = { WebSockets, refuseUpgrade };
