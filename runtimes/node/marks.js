// Begins each line that a request prints with its id, in a mark that the platform takes off.
'use strict';

const { AsyncLocalStorage } = require('node:async_hooks');

/** @typedef {{mark: string, response?: import('node:http').ServerResponse}} Current The request that code runs for. */

/** @type {AsyncLocalStorage<Current>} */
const marks = new AsyncLocalStorage();
/** Before Node 24, to follow a request makes each of its promises dearer. */
let following = true;

/**
 * Runs what answers a request, and all that it starts, as that request's.
 * @param {import('node:http').IncomingMessage} request
 * @param {Current['response']} response
 * @param {() => unknown} answer
 */
function within(request, response, answer) {
  if (!following) return answer();
  const { headers } = request;
  const id = headers['x-fission-request-id'];
  const mark = id ? `\x1f[request ${id}] ` : ''; // a rehearsal has none, and warms this up too
  /** @type {Current} */
  const current = { mark, response };
  // A timer, a socket or a promise that outlives the request keeps `current`, and must not keep the request's body too.
  response?.on('close', () => (current.response = undefined));
  // What arrives later is announced by the connection, which is older than the request.
  if (headers.upgrade) adopt(request.socket, current);
  else if (headers['content-length'] || headers['transfer-encoding']) adopt(request, current);
  return marks.run(current, answer);
}

/**
 * @param {import('node:events').EventEmitter} emitter
 * @param {Current} current
 */
function adopt(emitter, current) {
  emitter.emit = (...args) => marks.run(current, () => Object.getPrototypeOf(emitter).emit.apply(emitter, args));
}

/** The response of the request that the running code belongs to, if that is known. */
function currentResponse() {
  return marks.getStore()?.response;
}

/** Stops following requests if the function's variables say so. */
function configureMarks() {
  following = process.env.STOKE_LOG_REQUEST_IDS !== 'false';
  if (!following) marks.disable();
}

/** @param {NodeJS.WriteStream} stream */
function markLines(stream) {
  const write = /** @type {(...args: any[]) => boolean} */ (stream.write);
  /** @type {string | undefined} The mark of a line that has not been ended. */
  let open;

  /**
   * @param {string} text
   * @param {string} mark
   */
  function marked(text, mark) {
    const start = open === mark ? '' : open === undefined ? mark : '\n' + mark;
    const ended = text.endsWith('\n');
    open = ended ? undefined : mark;
    return start + (ended ? text.slice(0, -1) : text).replaceAll('\n', () => '\n' + mark) + (ended ? '\n' : '');
  }

  stream.write = (/** @type {any[]} */ ...args) => {
    const [chunk] = args;
    const mark = marks.getStore()?.mark ?? '';
    const isText = typeof chunk === 'string';
    if (!(isText || chunk instanceof Uint8Array) || chunk.length === 0) return write.apply(stream, args);
    const [encoding, callback] = typeof args[1] === 'function' ? [undefined, args[1]] : [args[1], args[2]];
    if (isText && (!encoding || encoding === 'utf8')) return write.call(stream, marked(chunk, mark), encoding, callback);
    // Latin-1 keeps every byte, even of a character that is split between writes.
    return write.call(stream, marked(Buffer.from(/** @type {string} */ (chunk), encoding).toString('latin1'), mark), 'latin1', callback);
  };
}

module.exports = { within, currentResponse, configureMarks, markLines };
