// Reads and parses request bodies, for the same content types that Fission's Node runtime parses.
'use strict';

const querystring = require('node:querystring');
const { promisify } = require('node:util');
const budget = require('./budget');

/** @typedef {InstanceType<typeof import('./request').Request>} Request */

/** The error for a request body that is malformed, incomplete or too large. It carries the HTTP status to send. */
class BodyError extends Error {
  /**
   * @param {number} status
   * @param {string} message
   * @param {boolean} [isTemporary] Whether the same body might be accepted if the caller tries again.
   */
  constructor(status, message, isTemporary = false) {
    super(message);
    this.status = status;
    this.isTemporary = isTemporary;
  }
}

const overLimitError = () => new BodyError(413, "the request's body is over BODY_PARSER_LIMIT");
const tooLargeForMemoryError = () => new BodyError(413, "the request's body needs more memory than the function has; raise --maxmemory, or send it chunked with a type that is not parsed");
const memoryInUseError = () => new BodyError(413, "the function's memory is in use; try again, or raise --maxmemory", true);
const stalledError = () => new BodyError(408, "the request's body stopped arriving, and other requests needed its memory");

/**
 * @typedef {object} Parser
 * @property {string[]} types The content types that the parser handles, as patterns for request.is().
 * @property {(bytes: Buffer, charset: string) => unknown} parse
 * @property {(bytes: Buffer) => number} cost Estimates how many bytes of memory parsing the body needs.
 */

/** @type {Parser[]} */
const PARSERS = [
  { types: ['json', '+json'], parse: parseJSON, cost: budget.estimateParsingCost },
  { types: ['urlencoded'], parse: parseForm, cost: budget.estimateParsingCost },
  { types: ['text/*'], parse: decode, cost: (bytes) => bytes.length * budget.TEXT_COST_FACTOR },
  { types: ['application/octet-stream'], parse: (bytes) => bytes, cost: () => 0 },
];

/**
 * Compressed bodies are measured one at a time, to limit memory use. This promise settles when the last queued measurement ends.
 * @type {Promise<unknown>}
 */
let lastMeasurement = Promise.resolve();

/**
 * @param {Buffer} bytes
 * @param {string} charset
 */
function decode(bytes, charset) {
  return new TextDecoder(charset).decode(bytes);
}

/** @type {Parser['parse']} */
function parseJSON(bytes, charset) {
  return bytes.length > 0 ? JSON.parse(decode(bytes, charset)) : {};
}

/** @type {Parser['parse']} */
function parseForm(bytes, charset) {
  return querystring.parse(decode(bytes, charset), '&', '=', { maxKeys: 0 });
}

/**
 * Returns the BODY_PARSER_LIMIT variable in bytes, or Infinity if it is unset or invalid.
 * The router enforces a separate limit on body size.
 */
function readParserLimit() {
  const match = /^([\d.]+)\s*([kmg]?)b?$/i.exec(process.env.BODY_PARSER_LIMIT ?? '');
  if (!match) return Infinity;
  const unit = 1024 ** ['', 'k', 'm', 'g'].indexOf(match[2].toLowerCase());
  return Math.floor(Number(match[1]) * unit);
}

/** @param {import('node:http').IncomingMessage} request */
function hasBody(request) {
  return 'transfer-encoding' in request.headers || 'content-length' in request.headers;
}

/**
 * Reads the request's whole body into request.rawBody, unless it has been read already, and returns it.
 * @param {Request} request
 * @param {import('node:http').ServerResponse} response
 * @param {number} [limit]
 */
async function readRawBody(request, response, limit = Infinity) {
  if (request.rawBody) return request.rawBody;
  response.once('finish', () => request.resume());
  request.rawBody = hasBody(request) ? await bufferBody(request, response, limit) : Buffer.alloc(0);
  return request.rawBody;
}

/**
 * Reads the request's body into request.rawBody, and parses it into request.body.
 * A chunked body whose content type has no parser is not read, so that the function can stream it.
 * @param {Request} request
 * @param {import('node:http').ServerResponse} response
 */
async function readBody(request, response) {
  if (!hasBody(request)) {
    request.rawBody = Buffer.alloc(0);
    return;
  }
  const parser = PARSERS.find(({ types }) => request.is(types));
  if ('transfer-encoding' in request.headers && !parser) return;

  const limit = parser ? readParserLimit() : Infinity;
  const bytes = await readRawBody(request, response, limit);
  if (!parser) return;
  const charset = /charset="?([\w-]+)/i.exec(request.headers['content-type'] ?? '')?.[1] ?? 'utf-8';
  const encoding = request.headers['content-encoding']?.toLowerCase() ?? 'identity';
  try {
    const isCompressed = encoding !== 'identity';
    const cost = isCompressed ? await measureCompressed(parser, bytes, encoding, limit) : parser.cost(bytes);
    if (cost > budget.MAX_UNCOUNTED_BYTES) await reserveForParsing(response, cost);
    const content = isCompressed ? await inflate(bytes, encoding, limit) : bytes;
    request.body = parser.parse(content, charset);
  } catch (error) {
    if (error instanceof BodyError) throw error;
    throw new BodyError(400, `the request's body cannot be parsed: ${/** @type {Error} */ (error).message}`);
  }
}

/**
 * Returns how many bytes of memory it takes to inflate and parse a compressed body.
 * The inflated bytes are discarded, because the request may have to wait until that much memory is free.
 * @param {Parser} parser
 * @param {Buffer} bytes
 * @param {string} encoding
 * @param {number} limit
 */
function measureCompressed(parser, bytes, encoding, limit) {
  const measurement = lastMeasurement.then(async () => {
    const inflated = await inflate(bytes, encoding, limit);
    return parser.cost(inflated) + inflated.length;
  });
  lastMeasurement = measurement.catch(() => {});
  return measurement;
}

/**
 * Waits until `cost` bytes of the budget for parsed bodies are free, and reserves them until the response closes.
 * @param {import('node:http').ServerResponse} response
 * @param {number} cost
 */
async function reserveForParsing(response, cost) {
  if (cost > budget.parsed.size) throw tooLargeForMemoryError();
  await budget.parsed.reserveWhenFree(cost);
  if (response.destroyed) {
    budget.parsed.release(cost);
    throw new BodyError(400, 'the caller has gone');
  }
  response.once('close', () => budget.parsed.release(cost));
  if (!budget.makeRoom(cost)) throw memoryInUseError();
}

/** @param {number} size */
function isTooLargeToReceive(size) {
  return size > budget.MAX_UNCOUNTED_BYTES && size > budget.received.size;
}

/**
 * Reads the whole body into memory. It then pushes the bytes back into the request stream, so that the function can still pipe the request.
 * @param {Request} request
 * @param {import('node:http').ServerResponse} response
 * @param {number} limit
 * @returns {Promise<Buffer>}
 */
function bufferBody(request, response, limit) {
  const length = Number(request.headers['content-length']);
  if (length === 0) return Promise.resolve(Buffer.alloc(0));
  if (isTooLargeToReceive(length)) return Promise.reject(tooLargeForMemoryError());
  return new Promise((resolve, reject) => {
    // A large body of known length is copied into one preallocated buffer, because joining chunks would briefly hold the body twice.
    // The buffer's pages use no memory until they are written.
    let preallocated = length > budget.MAX_UNCOUNTED_BYTES ? Buffer.allocUnsafeSlow(length) : undefined;
    /** @type {Buffer[]} */
    const chunks = [];
    let size = 0;
    const reservation = new budget.BodyReservation(() => refuse(stalledError()));
    response.once('close', () => reservation.release());
    function stopReading() {
      request.off('readable', read).off('error', fail);
      reservation.markComplete();
    }
    /** @param {InstanceType<typeof BodyError>} error */
    function refuse(error) {
      stopReading();
      preallocated = undefined;
      chunks.length = 0;
      reject(error);
    }
    const fail = () => reject(new BodyError(400, "the request's body was cut short"));
    function read() {
      while (request.readableLength > 0) {
        const chunk = request.read();
        if (preallocated) chunk.copy(preallocated, size);
        else chunks.push(chunk);
        size += chunk.length;
      }
      if (size > limit) refuse(overLimitError());
      else if (isTooLargeToReceive(size)) refuse(tooLargeForMemoryError());
      else if (!reservation.growTo(size)) refuse(memoryInUseError());
      else if (request.complete) {
        stopReading();
        const bytes = preallocated ?? Buffer.concat(chunks.splice(0), size);
        if (size > 0) request.unshift(bytes); // this must happen in the current tick, before the stream emits 'end'
        resolve(bytes);
      }
    }
    // Reading past the end of the body would emit 'end' before the function can listen for that event.
    // Adding a 'readable' listener causes such a read on an empty body, unless a read is already pending. read(0) makes a read pending.
    request.read(0);
    request.on('readable', read).on('error', fail);
  });
}

/**
 * Decompresses a body. It throws a BodyError if the result would exceed the limit or the memory budget.
 * @param {Buffer} bytes
 * @param {string} encoding
 * @param {number} limit
 * @returns {Promise<Buffer>}
 */
async function inflate(bytes, encoding, limit) {
  const zlib = require('node:zlib');
  if (!['br', 'gzip', 'deflate'].includes(encoding)) throw new Error(`unknown Content-Encoding ${encoding}`);
  const decompress = encoding === 'br' ? promisify(zlib.brotliDecompress) : promisify(zlib.unzip);
  const maxInflatedBytes = Math.floor(budget.parsed.size / (budget.TEXT_COST_FACTOR + 1));
  try {
    return await decompress(bytes, { maxOutputLength: Math.max(Math.min(limit, maxInflatedBytes), 1) });
  } catch (error) {
    if (/** @type {NodeJS.ErrnoException} */ (error).code !== 'ERR_BUFFER_TOO_LARGE') throw error;
    throw limit < maxInflatedBytes ? overLimitError() : tooLargeForMemoryError();
  }
}

module.exports = { BodyError, hasBody, readBody, readRawBody };
