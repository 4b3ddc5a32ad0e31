// The Node runtime is an HTTP server that loads one function and then passes every request to that function.
// It needs Node 18 or later, and no other dependency.
'use strict';

// Reset the heap size flags from NODE_OPTIONS. V8 has already sized its heap, so the limits stay in force.
// While the flags are set, V8 rejects the code cache of Node's built-in modules, and those modules load slowly.
require('node:v8').setFlagsFromString('--max-old-space-size=0 --max-semi-space-size=0');

const http = require('node:http');
const path = require('node:path');
const { App } = require('./app');
const { collectYoungGarbage } = require('./garbage');
const { invoke } = require('./invoke');
const { load } = require('./load');
const { configureRequestTracking, prefixLinesWithRequestId, runInRequestContext } = require('./requestlog');
const { Request } = require('./request');
const { Response } = require('./response');
const { reportLoadFailure } = require('./errors');
const { stopOnSignal } = require('./shutdown');
const { admitWebSocket, handleUncaughtErrors, refuseIfRetiring } = require('./uncaught');
const { WebSockets } = require('./websocket');

/** @typedef {import('./load').LoadRequest} LoadRequest */
/** @typedef {import('./load').LoadedFunction} LoadedFunction */

/** How many new connections the kernel queues while the function blocks the event loop. */
const BACKLOG = 4096;
const LOOPBACK = /^(::1$|(::ffff:)?127\.)/;

/** @type {LoadedFunction | undefined} */
let loadedFunction;
/** @type {InstanceType<typeof App> | undefined} The loaded app. It is set only if the code is an app, and not a plain function. */
let app;
let isClaimed = false;
const webSockets = new WebSockets();

/**
 * Loads the function, and returns the response to the load request. Every call after the first is refused with 409.
 * @param {LoadRequest} loadRequest
 */
async function specialize(loadRequest) {
  if (isClaimed) return { status: 409, body: 'this runtime already has a function' };
  isClaimed = true;
  Object.assign(process.env, loadRequest.variables);
  configureRequestTracking();
  try {
    const code = await load(loadRequest);
    if (process.env.STOKE_INSPECT) await require('./debugger').openDebugger(process.env.STOKE_INSPECT, loadRequest);
    if ('app' in code) app = new App(code.app, code.servers, loadRequest);
    else loadedFunction = code;
    const respondsByPromise = Boolean(loadedFunction && loadedFunction.handler.length < 2);
    handleUncaughtErrors(loadRequest, respondsByPromise, stop);
    return { status: 200 };
  } catch (error) {
    return { status: 500, headers: { 'Content-Type': 'text/plain' }, body: reportLoadFailure(error, loadRequest) };
  }
}

/** Loads the sample function as a warm-up. V8 then compiles the runtime's loading code before a real caller has to wait for it. */
async function loadSample() {
  const filepath = path.join(__dirname, 'sample.js');
  const sample = /** @type {LoadedFunction} */ (await load({ filepath }));
  delete require.cache[filepath];
  // Collect the warm-up's garbage now, so that a collection does not interrupt the real load while a caller waits.
  setImmediate(collectYoungGarbage);
  return sample;
}

/**
 * A built-in function that serves Fission's runtime protocol. It handles all requests until the user's code is loaded.
 * @type {LoadedFunction}
 */
const protocolFunction = {
  loadRequest: { filepath: __dirname },
  /** @param {import('./invoke').Context} context */
  async handler(context) {
    // On Kubernetes, other pods can reach this port, and they must not be able to load code.
    // A connection on a Unix socket has no remote address, and counts as local.
    const isLocal = LOOPBACK.test(context.request.socket.remoteAddress ?? '::1');
    if (!isLocal && context.request.path !== '/healthz') {
      return { status: 403, body: 'only its own fetcher loads this runtime' };
    }
    switch (`${context.request.method} ${context.request.path}`) {
      case 'POST /v2/specialize':
        return specialize(/** @type {LoadRequest} */ (context.request.body));
      case 'POST /specialize':
        return specialize({ filepath: '/userfunc/user' });
      case 'POST /rehearse':
      case 'GET /rehearse':
        return (await loadSample()).handler(context);
      case 'GET /healthz':
        return { status: 200 };
      default:
        return { status: 503, body: 'this runtime has no function yet' };
    }
  },
};

// This server's timeouts are turned off, because the router limits request sizes and durations, and closes idle connections.
const server = http.createServer(
  {
    IncomingMessage: Request,
    ServerResponse: Response,
    maxHeaderSize: 2 << 20,
    requestTimeout: 0,
    headersTimeout: 0,
    keepAliveTimeout: 0,
  },
  (request, response) => {
    if (refuseIfRetiring(request, response)) return;
    runInRequestContext(request, response, () => {
      if (app) app.serve(request, response);
      else invoke(loadedFunction ?? protocolFunction, request, response);
    });
  },
);
server.maxHeadersCount = 0;
server.on('upgrade', (request, socket, head) => {
  if (!admitWebSocket(socket)) return;
  runInRequestContext(request, undefined, () => {
    if (app) app.upgrade(request, socket, head);
    else webSockets.accept(loadedFunction, request, socket, head);
  });
});
prefixLinesWithRequestId(process.stdout);
prefixLinesWithRequestId(process.stderr);
const stop = stopOnSignal(server, () => (app ?? webSockets).close());

const listenFd = process.env.STOKE_LISTEN_FD;
delete process.env.STOKE_LISTEN_FD;
server.listen(listenFd ? { fd: Number(listenFd) } : { port: Number(process.env.PORT ?? 8888) }, BACKLOG);
