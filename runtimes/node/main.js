// The Node runtime is an HTTP server that loads one function and then passes every request to that function.
// It needs Node 18 or later, and no other dependency.
'use strict';

// Reset the heap size flags from NODE_OPTIONS. V8 has already sized its heap, so the limits stay in force.
// While the flags are set, V8 rejects the code cache of Node's built-in modules, and those modules load slowly.
require('node:v8').setFlagsFromString('--max-old-space-size=0 --max-semi-space-size=0');

const { EventEmitter, once } = require('node:events');
const fs = require('node:fs');
const http = require('node:http');
const path = require('node:path');
const { App } = require('./app');
const { awaitBackgroundWork, installWaitUntil } = require('./background');
const { enterProject, preloadStokeGlobal, setVariables } = require('./environment');
const { chooseForm } = require('./forms');
const { collectYoungGarbage } = require('./garbage');
const { invoke } = require('./invoke');
const { load } = require('./load');
const { configureRequestTracking, prefixLinesWithRequestId, runInRequestContext } = require('./requestlog');
const { Request } = require('./request');
const { Response } = require('./response');
const { formatStackTrace, reportLoadFailure } = require('./errors');
const { stopOnSignal } = require('./shutdown');
const { admitWebSocket, handleUncaughtErrors, refuseIfRetiring } = require('./uncaught');
const { WebSockets } = require('./websocket');

/** @typedef {import('./load').LoadRequest} LoadRequest */
/** @typedef {import('./load').LoadedFunction} LoadedFunction */

/** How many new connections the kernel queues while the function blocks the event loop. */
const BACKLOG = 4096;
const BACKGROUND_WORK_HEADER = 'x-stoke-background-work';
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
 * @param {import('node:net').Socket} connection The connection on which the request has arrived.
 */
async function specialize(loadRequest, connection) {
  if (isClaimed) return { status: 409, body: 'this runtime already has a function' };
  if (!loadRequest.plan && (loadRequest.functionName || isDirectory(loadRequest.filepath))) return { status: 428, body: 'node' };
  isClaimed = true;
  loadRequest.plan ??= {};
  try {
    const replacement = prepareProcess(loadRequest);
    if (replacement) {
      await require('./replace').replaceWith(server, replacement, isDirectory(loadRequest.filepath) ? loadRequest.filepath : process.cwd());
      return { status: 307 };
    }
    const description = await loadCode(loadRequest, connection);
    return { status: 200, headers: { [BACKGROUND_WORK_HEADER]: 'true', ...loadedFunction?.headers }, body: description };
  } catch (error) {
    return { status: 500, headers: { 'Content-Type': 'text/plain' }, body: reportLoadFailure(error, loadRequest) };
  }
}

/**
 * Reports whether a path is a directory. It avoids fs.statSync, whose first call takes half a millisecond of a cold start.
 * @param {string} filepath
 */
function isDirectory(filepath) {
  return fs.existsSync(`${filepath}/.`);
}

/**
 * Sets up the function's environment. If another program must serve the function, it returns that program's command line.
 * @param {LoadRequest} loadRequest
 */
function prepareProcess(loadRequest) {
  const { plan, variables } = loadRequest;
  const needsRestart = setVariables(variables ?? {});
  const needsAgent = plan.command || plan.static;
  if (!needsAgent && (needsRestart || plan.interpreter)) return [plan.interpreter || process.execPath, __dirname];
  // Without this value, Express and other frameworks send stack traces to clients.
  if (plan.command) process.env.NODE_ENV ??= 'production';
  if (plan.command) preloadStokeGlobal();
  enterProject(loadRequest);
  return needsAgent ? [path.join(__dirname, '..', 'stoke-agent'), 'server'] : undefined;
}

/**
 * Loads the function's code into this process, and returns a description of what will serve its requests.
 * @param {LoadRequest} loadRequest
 * @param {import('node:net').Socket} connection
 */
async function loadCode(loadRequest, connection) {
  configureRequestTracking();
  installWaitUntil((error) => formatStackTrace(error, loadRequest));
  // Without the runtime's own sockets, the event loop empties exactly when the script has nothing left to do.
  const awaitIdle = async () => {
    server.unref();
    connection.unref();
    await once(process, 'beforeExit');
  };
  const code = await load(loadRequest, awaitIdle).finally(() => server.ref());
  if (process.env.STOKE_INSPECT) await require('./debugger').openDebugger(process.env.STOKE_INSPECT, loadRequest);
  if ('app' in code) app = new App(code.app, code.servers, loadRequest);
  else loadedFunction = code;
  server.emit = emitUnlessHidden;
  handleUncaughtErrors(loadRequest, Boolean(loadedFunction?.respondsByPromise), stop);
  return code.description;
}

/**
 * Emits an event of the runtime's server. Tracing libraries replace http.Server's emit to see each request.
 * They must not see the fetcher's requests, nor a request that an app's own server will emit again.
 * @param {string} event
 * @param {any[]} args
 */
function emitUnlessHidden(event, ...args) {
  const isHidden = app || (event === 'request' && args[0].headers[BACKGROUND_WORK_HEADER]);
  const owner = /** @type {EventEmitter} */ (isHidden ? EventEmitter.prototype : http.Server.prototype);
  return owner.emit.call(server, event, ...args);
}

/**
 * Loads the parts of Node, and of this runtime, that nearly every app needs.
 * It leaves out the Fetch API, because a library can tell whether that was loaded before it.
 */
async function loadCommonModules() {
  for (const name of ['node:crypto', 'node:https', 'node:http2', 'node:tty', './precompiled']) require(name);
  await import('node:path'); // This loads the loader of ES modules.
}

/** Loads the sample function as a warm-up. V8 then compiles the runtime's loading code before a real caller has to wait for it. */
async function loadSample() {
  await loadCommonModules();
  const filepath = path.join(__dirname, 'sample.js');
  const loadRequest = { filepath, plan: {} };
  prepareProcess(loadRequest);
  installWaitUntil(String);
  const sample = /** @type {LoadedFunction} */ (await load(loadRequest, async () => {}));
  delete require.cache[filepath];
  // Collect the warm-up's garbage now, so that a collection does not interrupt the real load while a caller waits.
  setImmediate(collectYoungGarbage);
  return sample;
}

/**
 * Serves Fission's runtime protocol. It handles all requests until the user's code is loaded.
 * @param {import('./forms/fission').Context} context
 */
async function serveProtocol({ request, response }) {
  // On Kubernetes, other pods can reach this port, and they must not be able to load code.
  // A connection on a Unix socket has no remote address, and counts as local.
  const isLocal = LOOPBACK.test(request.socket.remoteAddress ?? '::1');
  if (!isLocal && request.path !== '/healthz') return { status: 403, body: 'only its own fetcher loads this runtime' };
  switch (`${request.method} ${request.path}`) {
    case 'POST /v2/specialize':
      return specialize(/** @type {LoadRequest} */ (request.body), request.socket);
    case 'POST /specialize':
      return specialize(/** @type {LoadRequest} */ ({ filepath: '/userfunc/user' }), request.socket);
    case 'POST /rehearse':
    case 'GET /rehearse':
      return invoke(await loadSample(), request, response);
    case 'GET /healthz':
      return { status: 200, body: process.versions.node };
    default:
      return { status: 503, body: 'this runtime has no function yet' };
  }
}

const protocolRequest = { filepath: __dirname, plan: {} };
/** @type {LoadedFunction} */
const protocolFunction = { ...chooseForm({ name: '', value: serveProtocol }, protocolRequest), loadRequest: protocolRequest };

/**
 * Answers the fetcher's question about background work. The response ends when that work has ended.
 * @param {http.ServerResponse} response
 */
async function reportBackgroundWork(response) {
  response.flushHeaders();
  await awaitBackgroundWork();
  response.end();
}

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
    if (request.headers[BACKGROUND_WORK_HEADER]) {
      reportBackgroundWork(response);
      return;
    }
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
