// The form of Cloudflare Workers, Deno, Bun and Hono: the function takes a Request, and returns a Response.
'use strict';

const { waitUntil } = require('../background');
const { hasBody } = require('../body');
const { EVENT_HEADER } = require('../failures');
const { isWebResponse, sendWebResponse } = require('../webresponse');

/** @typedef {InstanceType<typeof import('../request').Request>} NodeRequest */
/** @typedef {InstanceType<typeof import('../response').Response>} NodeResponse */

/** The third argument of a Worker's fetch method. */
const EXECUTION_CONTEXT = { waitUntil, passThroughOnException() {} };

/**
 * @param {(request: Request, env: object, context: object) => unknown} fetch
 * @returns {import('.').Form}
 */
function fetchForm(fetch) {
  return webForm('the fetch handler', (request) => fetch(request, process.env, EXECUTION_CONTEXT));
}

/**
 * Returns the form of any function that turns a Request into a Response.
 * @param {string} description
 * @param {(request: Request, nodeRequest: NodeRequest) => unknown} respond
 * @returns {import('.').Form}
 */
function webForm(description, respond) {
  /** @type {import('.').Serve} */
  async function serve(request, response) {
    const result = await respond(toWebRequest(request, response), request);
    if (result === undefined && request.headers[EVENT_HEADER]) response.sendStatus(204);
    else if (isWebResponse(result)) await sendWebResponse(response, result);
    else throw new TypeError(`the function returned ${result === null ? 'null' : typeof result}; return a Response`);
  }
  return { description, serve, respondsByPromise: true };
}

/**
 * @param {NodeRequest} request
 * @param {NodeResponse} response
 */
function toWebRequest(request, response) {
  const headers = new Headers();
  for (let i = 0; i < request.rawHeaders.length; i += 2) headers.append(request.rawHeaders[i], request.rawHeaders[i + 1]);
  const caller = new AbortController();
  response.once('close', () => {
    if (!response.writableFinished) caller.abort();
  });
  const mayHaveBody = request.method !== 'GET' && request.method !== 'HEAD' && hasBody(request);
  const url = `${request.protocol}://${request.headers.host || 'localhost'}${request.url}`;
  return new Request(url, { method: request.method, headers, signal: caller.signal, duplex: 'half', body: mayHaveBody ? toWebBody(request, response) : null });
}

/**
 * Returns the request's body as a web stream. The part that the function does not read is discarded, so that the connection can be used again.
 * @param {NodeRequest} request
 * @param {NodeResponse} response
 */
function toWebBody(request, response) {
  const chunks = request.iterator({ destroyOnReturn: false });
  response.once('finish', () => chunks.return?.().then(() => request.resume(), () => {}));
  /** @param {ReadableStreamDefaultController} controller */
  async function pull(controller) {
    const { done, value } = await chunks.next();
    if (done) controller.close();
    else controller.enqueue(value);
  }
  return new ReadableStream({ pull }, { highWaterMark: 0 });
}

module.exports = { fetchForm, webForm };
