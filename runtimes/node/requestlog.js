// Tracks which request the running code belongs to, and prefixes each line of output with that request's ID.
// Stoke removes the prefix when it stores the line.
'use strict';

const { AsyncLocalStorage } = require('node:async_hooks');

/**
 * @typedef {object} RequestContext Identifies the request that the running code belongs to.
 * @property {string} prefix The prefix for the request's lines of output.
 * @property {import('node:http').ServerResponse} [response] The request's response, until the response closes.
 * @property {string} [step] The name of the workflow step that is running.
 */

/** @type {AsyncLocalStorage<RequestContext>} */
const contexts = new AsyncLocalStorage();
/** Request tracking can be turned off, because before Node 24 it makes every promise slower. */
let isTracking = true;

/**
 * Calls `handle` in the request's async context. Callbacks and promises that `handle` starts inherit the context.
 * @param {import('node:http').IncomingMessage} request
 * @param {RequestContext['response']} response
 * @param {() => unknown} handle
 */
function runInRequestContext(request, response, handle) {
  if (!isTracking) return handle();
  const { headers } = request;
  const id = headers['x-fission-request-id'];
  // A warm-up request has no ID. It still gets a context, so that this code is warmed up too.
  const prefix = id ? `\x1f[request ${id}] ` : '';
  /** @type {RequestContext} */
  const context = { prefix, response };
  // A timer, socket or promise that outlives the request keeps the context alive.
  // The context drops the response when it closes, so that the request's body can be garbage collected.
  response?.on('close', () => (context.response = undefined));
  // Events for data that arrives later run in the async context of the connection, which was created before the request.
  // They must be bound to the request's context explicitly.
  if (headers.upgrade) bindEmitter(request.socket, context);
  else if (headers['content-length'] || headers['transfer-encoding']) bindEmitter(request, context);
  return contexts.run(context, handle);
}

/**
 * Makes all of an emitter's listeners run in a request's context.
 * @param {import('node:events').EventEmitter} emitter
 * @param {RequestContext} context
 */
function bindEmitter(emitter, context) {
  emitter.emit = (...args) => contexts.run(context, () => Object.getPrototypeOf(emitter).emit.apply(emitter, args));
}

/**
 * Returns the response of the request that the running code belongs to.
 * It returns undefined if the request is unknown or its response has closed.
 */
function currentResponse() {
  return contexts.getStore()?.response;
}

/**
 * Calls `work` in the context of a workflow's step. The step's lines get the run's ID, a slash and the step's number.
 * @template T
 * @param {{number: number, name: string}} step
 * @param {() => T} work
 */
function runInStepContext({ number, name }, work) {
  const context = contexts.getStore();
  const prefix = context?.prefix ? `${context.prefix.slice(0, -'] '.length)}/${number}] ` : '';
  return contexts.run({ prefix, response: context?.response, step: name }, work);
}

/** Returns the name of the workflow step that the running code belongs to, or undefined. */
function currentStep() {
  return contexts.getStore()?.step;
}

/** Turns request tracking off if the function's STOKE_LOG_REQUEST_IDS variable is "false". */
function configureRequestTracking() {
  isTracking = process.env.STOKE_LOG_REQUEST_IDS !== 'false';
  if (!isTracking) contexts.disable();
}

/**
 * Replaces a stream's write method with a method that prefixes each line with the current request's ID.
 * @param {NodeJS.WriteStream} stream
 */
function prefixLinesWithRequestId(stream) {
  const write = /** @type {(...args: any[]) => boolean} */ (stream.write);
  /** @type {string | undefined} The prefix of the last line written, if that line has no newline yet. */
  let openLinePrefix;

  /**
   * Returns the text with the prefix at the start of each new line.
   * If another request left a line unfinished, the result starts with a newline that ends that line.
   * @param {string} text
   * @param {string} prefix
   */
  function addPrefix(text, prefix) {
    let start = '';
    if (openLinePrefix === undefined) start = prefix;
    else if (openLinePrefix !== prefix) start = '\n' + prefix;
    const endsLine = text.endsWith('\n');
    openLinePrefix = endsLine ? undefined : prefix;
    const lines = endsLine ? text.slice(0, -1) : text;
    return start + lines.replaceAll('\n', () => '\n' + prefix) + (endsLine ? '\n' : '');
  }

  stream.write = (/** @type {any[]} */ ...args) => {
    const [chunk] = args;
    const prefix = contexts.getStore()?.prefix ?? '';
    const isText = typeof chunk === 'string';
    if (!(isText || chunk instanceof Uint8Array) || chunk.length === 0) return write.apply(stream, args);
    const [encoding, callback] = typeof args[1] === 'function' ? [undefined, args[1]] : [args[1], args[2]];
    if (isText && (!encoding || encoding === 'utf8')) return write.call(stream, addPrefix(chunk, prefix), encoding, callback);
    // Latin-1 maps each byte to one character, so it preserves a multi-byte character that is split between two writes.
    const latin1 = Buffer.from(/** @type {string} */ (chunk), encoding).toString('latin1');
    return write.call(stream, addPrefix(latin1, prefix), 'latin1', callback);
  };
}

module.exports = { runInRequestContext, runInStepContext, currentResponse, currentStep, configureRequestTracking, prefixLinesWithRequestId };
