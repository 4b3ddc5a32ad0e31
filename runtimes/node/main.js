// The Node runtime: an HTTP server that is given one function, and then sends
// every request to it. It needs nothing but Node 18 or later.
'use strict';

// V8 has sized its heap by now. While these flags are set, it rejects the code cache of Node's own modules, which then load slowly.
require('node:v8').setFlagsFromString('--max-old-space-size=0 --max-semi-space-size=0');

const http = require('node:http');
const path = require('node:path');
const { App } = require('./app');
const { collectYoungGarbage } = require('./garbage');
const { invoke } = require('./invoke');
const { load } = require('./load');
const { configureMarks, markLines, within } = require('./marks');
const { Request } = require('./request');
const { Response } = require('./response');
const { explainLoadFailure } = require('./errors');
const { stopOnSignal } = require('./shutdown');
const { admitWebSocket, catchUncaught, refuseIfRetiring } = require('./uncaught');
const { WebSockets } = require('./websocket');

/** @typedef {import('./load').Order} Order */
/** @typedef {import('./load').Loaded} Loaded */

/** How many connections may wait while the function holds the event loop. */
const BACKLOG = 4096;
const LOOPBACK = /^(::1$|(::ffff:)?127\.)/;

/** @type {Loaded | undefined} */
let loaded;
/** @type {InstanceType<typeof App> | undefined} What answers, if the code is an app and not a function. */
let app;
let claimed = false;
const webSockets = new WebSockets();

/**
 * Loads the function. Only the first call does.
 * @param {Order} order
 */
async function specialize(order) {
  if (claimed) return { status: 409, body: 'this runtime already has a function' };
  claimed = true;
  Object.assign(process.env, order.variables);
  configureMarks();
  try {
    const code = await load(order);
    if ('app' in code) app = new App(code.app, code.servers, order);
    else loaded = code;
    catchUncaught(order, Boolean(loaded && loaded.handler.length < 2), stop);
    return { status: 200 };
  } catch (error) {
    return { status: 500, headers: { 'Content-Type': 'text/plain' }, body: explainLoadFailure(error, order) };
  }
}

/** Runs the code that a load runs, so that it is compiled before a caller waits for it. */
async function rehearse() {
  const filepath = path.join(__dirname, 'sample.js');
  const sample = /** @type {Loaded} */ (await load({ filepath }));
  delete require.cache[filepath];
  setImmediate(collectYoungGarbage); // now, or a collection would interrupt the load while a caller waits
  return sample;
}

/**
 * What answers until there is a function: Fission's runtime protocol.
 * @type {Loaded}
 */
const protocol = {
  order: { filepath: __dirname },
  /** @param {import('./invoke').Context} context */
  async handler(context) {
    // In a pod, others can reach the port. A Unix socket's peer has no address.
    if (!LOOPBACK.test(context.request.socket.remoteAddress ?? '::1') && context.request.path !== '/healthz') {
      return { status: 403, body: 'only its own fetcher loads this runtime' };
    }
    switch (`${context.request.method} ${context.request.path}`) {
      case 'POST /v2/specialize':
        return specialize(/** @type {Order} */ (context.request.body));
      case 'POST /specialize':
        return specialize({ filepath: '/userfunc/user' });
      case 'POST /rehearse':
      case 'GET /rehearse':
        return (await rehearse()).handler(context);
      case 'GET /healthz':
        return { status: 200 };
      default:
        return { status: 503, body: 'this runtime has no function yet' };
    }
  },
};

// The router bounds sizes and times, and decides when a connection has been idle too long.
const server = http.createServer(
  { IncomingMessage: Request, ServerResponse: Response, maxHeaderSize: 2 << 20, requestTimeout: 0, headersTimeout: 0, keepAliveTimeout: 0 },
  (request, response) => {
    if (refuseIfRetiring(request, response)) return;
    within(request, response, () => (app ? app.serve(request, response) : invoke(loaded ?? protocol, request, response)));
  },
);
server.maxHeadersCount = 0;
server.on('upgrade', (request, socket, head) => {
  if (!admitWebSocket(socket)) return;
  within(request, undefined, () => (app ? app.upgrade(request, socket, head) : webSockets.accept(loaded, request, socket, head)));
});
markLines(process.stdout);
markLines(process.stderr);
const stop = stopOnSignal(server, () => (app ?? webSockets).close());

const fd = process.env.STOKE_LISTEN_FD;
delete process.env.STOKE_LISTEN_FD;
server.listen(fd ? { fd: Number(fd) } : { port: Number(process.env.PORT ?? 8888) }, BACKLOG);
