// Implements Stoke.call, enqueue, publish, start and signal, which are clients of the API in docs/function-api.md.
'use strict';

const { checkOptions, encodeDuration, encodeText, encodeTime, show } = require('./arguments');
const { Client } = require('./client');
const { StokeError, invalidArgument } = require('./errors');
const { decodeJSON, encodeJSON } = require('./json');

/** @typedef {import('./parser').Reply} Reply */

const CALLEE = /^\w[\w.-]*(:[\w.-]+)?$/;
const JSON_TYPE = /^[^;]*[/+]json\s*(;|$)/i;
const MAX_ENCODED_ID_LENGTH = 1024;

/** @type {InstanceType<typeof Client> | undefined} */
let client;
let hasWarnedOfNoReader = false;

/**
 * @param {string} name
 * @param {unknown} [data]
 * @param {unknown} [options]
 */
async function call(name, data, options) {
  checkOptions(options, []);
  const path = functionPath(name);
  const action = `call ${name}`;
  // The router enforces the timeout of the function that is called.
  const reply = await post({ action, path, timeoutMs: 0 }, data);
  if (!hasJSON(reply)) return reply.body.toString();
  const value = decodeJSON(reply.body);
  if (value !== undefined) return value;
  throw new StokeError(`${name} has responded with a JSON content type, and a body that is not JSON`, { code: 'not_json', status: reply.status, body: reply.body.toString() });
}

/**
 * @param {string} name
 * @param {unknown} [data]
 * @param {Stoke.EnqueueOptions} [options]
 * @returns {Promise<string>}
 */
async function enqueue(name, data, options) {
  checkOptions(options, ['delay', 'at', 'id', 'key']);
  const { delay, at, id, key } = options ?? {};
  if (delay !== undefined && at !== undefined) throw invalidArgument('give either delay or at, not both');
  /** @type {Record<string, string>} */
  const headers = { 'X-Fission-Invoke-Mode': 'async' };
  if (delay !== undefined) headers['X-Stoke-Delay'] = encodeDuration(delay, 'delay');
  if (at !== undefined) headers['X-Stoke-Deliver-At'] = encodeTime(at, 'at');
  if (id !== undefined) headers['X-Fission-Dedup-Key'] = encodeId(id);
  if (key !== undefined) headers['X-Stoke-Ordering-Key'] = encodeText(key, 'key');
  const path = functionPath(name);
  const reply = await post({ action: `enqueue a call of ${name}`, path, headers }, data);
  return decodeJSON(reply.body).invocationId;
}

/**
 * @param {string} topic
 * @param {unknown} data
 * @param {unknown} [options]
 * @returns {Promise<string>}
 */
async function publish(topic, data, options) {
  checkOptions(options, []);
  // A trigger would label an empty message as JSON, and a Node function would then see {}.
  if (data === undefined) throw invalidArgument('a message needs data; pass null if there is nothing to send');
  const path = `/topics/${encodeText(topic, 'the topic')}`;
  const reply = await post({ action: `publish to ${JSON.stringify(topic)}`, path }, data);
  const { id, triggers } = decodeJSON(reply.body);
  if (!triggers && !hasWarnedOfNoReader) {
    hasWarnedOfNoReader = true;
    console.warn(`stoke: no trigger reads the topic ${topic}, so no function will get this message`);
  }
  return id;
}

/**
 * @param {string} name
 * @param {unknown} [input]
 * @param {Stoke.StartOptions} [options]
 * @returns {Promise<string>}
 */
async function start(name, input, options) {
  checkOptions(options, ['id']);
  let path = `/runs?workflow=${encodeText(name, "the workflow's name")}`;
  if (options?.id !== undefined) path += `&id=${encodeText(options.id, 'id')}`;
  const reply = await post({ action: `start ${name}`, path }, input);
  return decodeJSON(reply.body).id;
}

/**
 * @param {string} run
 * @param {string} event
 * @param {unknown} [data]
 * @param {unknown} [options]
 */
async function signal(run, event, data, options) {
  checkOptions(options, []);
  const path = `/runs/${encodeText(run, "the run's id")}/signal?event=${encodeText(event, "the event's name")}`;
  await post({ action: `send ${JSON.stringify(event)} to run ${run}`, path }, data);
}

/** @param {unknown} name */
function functionPath(name) {
  if (typeof name !== 'string' || !CALLEE.test(name)) throw invalidArgument(`${show(name)} is not a function's name; give NAME, NAME:VERSION or NAME:ALIAS`);
  return `/fission-function/${name}`;
}

/** @param {unknown} id */
function encodeId(id) {
  const encoded = encodeText(id, 'id');
  if (encoded.length > MAX_ENCODED_ID_LENGTH) throw invalidArgument(`id must be at most ${MAX_ENCODED_ID_LENGTH} bytes when it is percent-encoded, not ${encoded.length}`);
  return encoded;
}

/**
 * Sends data as JSON, or no body if the data is undefined. It throws unless the response's status is 2xx.
 * @param {Omit<import('./client').Request, 'method' | 'body'>} request
 * @param {unknown} data
 */
async function post(request, data) {
  const content = data === undefined ? {} : { body: encodeJSON(data, 'data'), headers: { ...request.headers, 'Content-Type': 'application/json' } };
  client ??= new Client('STOKE_INTERNAL_URL');
  const reply = await client.send({ ...request, ...content, method: 'POST' });
  if (reply.status >= 300) throw failure(request.action, reply);
  return reply;
}

/** @param {Reply} reply */
function hasJSON({ headers, body }) {
  return body.length > 0 && JSON_TYPE.test(headers.get('content-type') ?? '');
}

/**
 * Returns the error for a response whose status is not 2xx. The response is either Stoke's own or the function's.
 * @param {string} action
 * @param {Reply} reply
 */
function failure(action, reply) {
  const { status } = reply;
  const text = reply.body.toString();
  const value = hasJSON(reply) ? decodeJSON(reply.body) : undefined;
  const body = value === undefined ? text : value;
  if (reply.headers.has('x-fission-component') && value?.reason) return new StokeError(`cannot ${action}: ${value.message}`, { status, code: value.reason, body });
  return new StokeError(`cannot ${action}: the response is ${status} ${text.slice(0, 200)}`.trimEnd(), { status, code: 'function_error', body });
}

module.exports = { call, enqueue, publish, signal, start };
