// Reads and parses request bodies, for the types that Fission's runtime parses.
'use strict';

const querystring = require('node:querystring');
const { promisify } = require('node:util');
const budget = require('./budget');

/** @typedef {InstanceType<typeof import('./request').Request>} Request */

/** A body that the caller got wrong, or that is too large. */
class BodyError extends Error {
  /**
   * @param {number} status
   * @param {string} message
   * @param {boolean} [isTemporary] Whether the same body may be taken later.
   */
  constructor(status, message, isTemporary = false) {
    super(message);
    this.status = status;
    this.isTemporary = isTemporary;
  }
}

const overLimit = () => new BodyError(413, "the request's body is over BODY_PARSER_LIMIT");
const unaffordable = () => new BodyError(413, "the request's body needs more memory than the function has; raise --maxmemory, or send it chunked with a type that is not parsed");
const crowdedOut = () => new BodyError(413, "the function's memory is in use; try again, or raise --maxmemory", true);
const stalled = () => new BodyError(408, "the request's body stopped arriving, and other requests needed its memory");

/**
 * @typedef {object} Parser
 * @property {string[]} types
 * @property {(bytes: Buffer, charset: string) => unknown} parse
 * @property {(bytes: Buffer) => number} cost The memory that parsing takes.
 */

/** @type {Parser[]} */
const PARSERS = [
  { types: ['json', '+json'], parse: (bytes, charset) => (bytes.length > 0 ? JSON.parse(decode(bytes, charset)) : {}), cost: budget.parsingCost },
  { types: ['urlencoded'], parse: (bytes, charset) => querystring.parse(decode(bytes, charset), '&', '=', { maxKeys: 0 }), cost: budget.parsingCost },
  { types: ['text/*'], parse: decode, cost: (bytes) => bytes.length * budget.TEXT_COST },
  { types: ['application/octet-stream'], parse: (bytes) => bytes, cost: () => 0 },
];

/**
 * Compressed bodies are measured one at a time. This is the last in that line.
 * @type {Promise<unknown>}
 */
let lastInLine = Promise.resolve();

/**
 * @param {Buffer} bytes
 * @param {string} charset
 */
function decode(bytes, charset) {
  return new TextDecoder(charset).decode(bytes);
}

/** BODY_PARSER_LIMIT in bytes. The router has a limit of its own. */
function parseLimit() {
  const size = /^([\d.]+)\s*([kmg]?)b?$/i.exec(process.env.BODY_PARSER_LIMIT ?? '');
  return size ? Math.floor(Number(size[1]) * 1024 ** ['', 'k', 'm', 'g'].indexOf(size[2].toLowerCase())) : Infinity;
}

/**
 * Sets request.rawBody and request.body. A body of unknown length and a type
 * that is not parsed is left for the function to read as it arrives.
 * @param {Request} request
 * @param {import('node:http').ServerResponse} response
 */
async function readBody(request, response) {
  const chunked = 'transfer-encoding' in request.headers;
  if (!chunked && !('content-length' in request.headers)) {
    request.rawBody = Buffer.alloc(0);
    return;
  }
  const parser = PARSERS.find(({ types }) => request.is(types));
  if (chunked && !parser) return;

  response.once('finish', () => request.resume());
  const limit = parser ? parseLimit() : Infinity;
  const bytes = (request.rawBody = await buffer(request, response, limit));
  if (!parser) return;
  const charset = /charset="?([\w-]+)/i.exec(request.headers['content-type'] ?? '')?.[1] ?? 'utf-8';
  const encoding = request.headers['content-encoding']?.toLowerCase() ?? 'identity';
  try {
    const isCompressed = encoding !== 'identity';
    const cost = isCompressed ? await measureCompressed(parser, bytes, encoding, limit) : parser.cost(bytes);
    if (cost > budget.NEGLIGIBLE) await reserveForParsing(response, cost);
    const plain = isCompressed ? await inflate(bytes, encoding, limit) : bytes;
    request.body = parser.parse(plain, charset);
  } catch (error) {
    throw error instanceof BodyError ? error : new BodyError(400, `the request's body cannot be parsed: ${/** @type {Error} */ (error).message}`);
  }
}

/**
 * Returns the memory that inflating and parsing a body takes. It does not keep the inflated bytes, since the body may have to wait.
 * @param {Parser} parser
 * @param {Buffer} bytes
 * @param {string} encoding
 * @param {number} limit
 */
function measureCompressed(parser, bytes, encoding, limit) {
  const measuring = lastInLine.then(async () => {
    const plain = await inflate(bytes, encoding, limit);
    return parser.cost(plain) + plain.length;
  });
  lastInLine = measuring.catch(() => {});
  return measuring;
}

/**
 * Waits until the memory for a parsed body is free, and holds that until the response closes.
 * @param {import('node:http').ServerResponse} response
 * @param {number} cost
 */
async function reserveForParsing(response, cost) {
  if (cost > budget.parsed.size) throw unaffordable();
  await budget.parsed.takeWhenFree(cost);
  if (response.destroyed) {
    budget.parsed.give(cost);
    throw new BodyError(400, 'the caller has gone');
  }
  response.once('close', () => budget.parsed.give(cost));
  if (!budget.makeRoom(cost)) throw crowdedOut();
}

/** @param {number} size */
function isTooLargeToReceive(size) {
  return size > budget.NEGLIGIBLE && size > budget.received.size;
}

/**
 * Reads a whole body and puts it back, so that it can still be piped.
 * @param {Request} request
 * @param {import('node:http').ServerResponse} response
 * @param {number} limit
 * @returns {Promise<Buffer>}
 */
function buffer(request, response, limit) {
  const length = Number(request.headers['content-length']);
  if (length === 0) return Promise.resolve(Buffer.alloc(0));
  if (isTooLargeToReceive(length)) return Promise.reject(unaffordable());
  return new Promise((resolve, reject) => {
    // A large body of known length goes straight to its place, or it would be held twice. Pages take memory only once they are written.
    let whole = length > budget.NEGLIGIBLE ? Buffer.allocUnsafeSlow(length) : undefined;
    /** @type {Buffer[]} */
    const chunks = [];
    let size = 0;
    const allowance = new budget.Allowance(() => refuse(stalled()));
    response.once('close', () => allowance.release());
    function stop() {
      request.off('readable', read).off('error', fail);
      allowance.complete();
    }
    /** @param {InstanceType<typeof BodyError>} error */
    function refuse(error) {
      stop();
      whole = undefined;
      chunks.length = 0;
      reject(error);
    }
    const fail = () => reject(new BodyError(400, "the request's body was cut short"));
    function read() {
      for (let chunk; request.readableLength > 0; size += chunk.length) {
        chunk = request.read();
        if (whole) chunk.copy(whole, size);
        else chunks.push(chunk);
      }
      if (size > limit) refuse(overLimit());
      else if (isTooLargeToReceive(size)) refuse(unaffordable());
      else if (!allowance.growTo(size)) refuse(crowdedOut());
      else if (request.complete) {
        stop();
        const bytes = whole ?? Buffer.concat(chunks.splice(0), size);
        if (size > 0) request.unshift(bytes); // in this tick, before the stream can end
        resolve(bytes);
      }
    }
    // Reading past the end would end the stream before the function listens. A
    // 'readable' listener does just that to an empty body, unless a read is pending.
    request.read(0);
    request.on('readable', read).on('error', fail);
  });
}

/**
 * @param {Buffer} bytes
 * @param {string} encoding
 * @param {number} limit
 * @returns {Promise<Buffer>}
 */
async function inflate(bytes, encoding, limit) {
  const zlib = require('node:zlib');
  if (!['br', 'gzip', 'deflate'].includes(encoding)) throw new Error(`unknown Content-Encoding ${encoding}`);
  const decompress = encoding === 'br' ? promisify(zlib.brotliDecompress) : promisify(zlib.unzip);
  const affordable = Math.floor(budget.parsed.size / (budget.TEXT_COST + 1));
  try {
    return await decompress(bytes, { maxOutputLength: Math.max(Math.min(limit, affordable), 1) });
  } catch (error) {
    if (/** @type {NodeJS.ErrnoException} */ (error).code !== 'ERR_BUFFER_TOO_LARGE') throw error;
    throw limit < affordable ? overLimit() : unaffordable();
  }
}

module.exports = { BodyError, readBody };
