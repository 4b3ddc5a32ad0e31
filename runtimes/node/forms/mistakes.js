// Notices a function that is called in the wrong form, which its exports alone could not show.
// Such a function would hang or answer wrongly. It gets a 500 instead, and its log names the flag to use.
'use strict';

const { logAndSendServerError } = require('../failures');

/** @typedef {InstanceType<typeof import('../request').Request>} Request */
/** @typedef {InstanceType<typeof import('../response').Response>} Response */

/** The error that ends a call in the wrong form. Its response has been sent already, in case the function catches it. */
class StyleError extends Error {}

const ADVICE = {
  node: '--style node, for a function of (req, res)',
  fetch: '--style fetch, for a function that takes a Request',
  lambda: '--style lambda, for an AWS Lambda handler',
};

/** @typedef {Record<string, (keyof typeof ADVICE)[]>} StylesByProperty */

/** @type {StylesByProperty} The styles in which the first argument has each property. */
const FIRST_ARGUMENT = { headers: ['node', 'fetch', 'lambda'], body: ['node', 'fetch', 'lambda'], url: ['node', 'fetch'], method: ['node', 'fetch'], path: ['node', 'lambda'] };
for (const name of ['query', 'on', 'pipe']) FIRST_ARGUMENT[name] = ['node'];
for (const name of ['json', 'text', 'formData', 'arrayBuffer']) FIRST_ARGUMENT[name] = ['fetch'];
for (const name of ['httpMethod', 'rawPath', 'rawQueryString', 'routeKey', 'requestContext', 'queryStringParameters', 'pathParameters', 'isBase64Encoded']) {
  FIRST_ARGUMENT[name] = ['lambda'];
}

/** @type {StylesByProperty} The styles in which the second argument has each property. */
const SECOND_ARGUMENT = {};
for (const name of ['end', 'write', 'writeHead', 'setHeader', 'statusCode', 'status', 'sendStatus', 'send', 'json', 'set', 'type', 'redirect', 'on', 'once']) {
  SECOND_ARGUMENT[name] = ['node'];
}
for (const name of ['awsRequestId', 'functionName', 'getRemainingTimeInMillis', 'callbackWaitsForEmptyEventLoop', 'succeed', 'fail', 'done']) {
  SECOND_ARGUMENT[name] = ['lambda'];
}

/**
 * Fails a request because its function has used a property that only other styles have.
 * @param {Response} response
 * @param {string} property
 * @param {(keyof typeof ADVICE)[]} styles
 * @returns {never}
 */
function refuse(response, property, styles) {
  const advice = styles.map((style) => ADVICE[style]).join('; or ');
  const message = `The function uses "${property}" of an argument, which has no such property when Stoke cannot tell the function's style. Deploy it with ${advice}.`;
  if (!response.headersSent) logAndSendServerError(response, message);
  throw new StyleError(message);
}

/** The { request, response } of a function whose style is not known. A property of another style throws, unless the function has set it. */
class GuardedContext {
  /**
   * @param {Request} request
   * @param {Response} response
   */
  constructor(request, response) {
    this.request = request;
    this.response = response;
  }
}

/**
 * Defines a property that calls `get` when it is read, until the function sets the property.
 * @param {object} object
 * @param {string} name
 * @param {(this: any) => never} get
 */
function guardProperty(object, name, get) {
  Object.defineProperty(object, name, {
    configurable: true,
    get,
    set(value) {
      Object.defineProperty(this, name, { value, writable: true, enumerable: true, configurable: true });
    },
  });
}

for (const [name, styles] of Object.entries(FIRST_ARGUMENT)) {
  guardProperty(GuardedContext.prototype, name, function () {
    return refuse(this.response, name, styles);
  });
}

/**
 * Makes a Lambda event throw if it is used as the first argument of another style, and returns it.
 * @param {{headers: object}} event
 * @param {Response} response
 */
function guardEvent(event, response) {
  for (const [name, styles] of Object.entries(FIRST_ARGUMENT)) {
    // Lambda handlers look for a query, which some of API Gateway's events have.
    if (!(name in event) && name !== 'query') guardProperty(event, name, () => refuse(response, name, styles));
  }
  if (!('get' in event.headers)) guardProperty(event.headers, 'get', () => refuse(response, 'headers.get', ['fetch']));
  return event;
}

/**
 * Returns a callback that throws if it is used as the second argument of another style.
 * @template {object} T
 * @param {T} callback
 * @param {Response} response
 * @returns {T}
 */
function guardCallback(callback, response) {
  const check = (/** @type {string | symbol} */ name) => {
    const isForeign = typeof name === 'string' && Object.hasOwn(SECOND_ARGUMENT, name) && !(name in callback);
    if (isForeign) refuse(response, name, SECOND_ARGUMENT[name]);
  };
  return new Proxy(callback, {
    get: (target, name) => check(name) ?? Reflect.get(target, name),
    set: (target, name, value) => check(name) ?? Reflect.set(target, name, value),
  });
}

/**
 * @typedef {object} SecondArgumentUse What a function does with its second argument, as far as its source shows.
 * @property {boolean} mayCallBack Whether the function may call the argument.
 * @property {string[]} properties The properties that the function uses, if it does not call the argument.
 */

/**
 * @param {Function} handler
 * @returns {SecondArgumentUse}
 */
function readSecondArgumentUse(handler) {
  if (handler.length < 2) return { mayCallBack: false, properties: [] };
  const source = String(handler);
  const match = /^[^(]*\(\s*(?:\w+|\{[^{}]*\})\s*,\s*(\w+)\s*[,)]/.exec(source);
  const isDestructured = /^[^(]*\(\s*(?:\w+|\{[^{}]*\})\s*,\s*\{/.test(source);
  if (!match) return { mayCallBack: !isDestructured, properties: [] };
  const [signature, name] = match;
  const uses = [...source.slice(signature.length).matchAll(new RegExp(`(?<![.\\w])${name}\\b(?:\\s*\\??\\.(\\w+))?`, 'g'))];
  const isOnlyRead = uses.every(([, property]) => property && !['call', 'apply', 'bind'].includes(property));
  if (isOnlyRead) return { mayCallBack: false, properties: uses.map(([, property]) => property) };
  return { mayCallBack: !/^_?(context|ctx|env)$/.test(name), properties: [] };
}

/**
 * Fails a request before the call, if the function will use its second argument as a response. It might do that after it has returned.
 * @param {SecondArgumentUse} use
 * @param {Response} response
 */
function refuseNodeStyle({ properties }, response) {
  const property = properties.find((name) => Object.hasOwn(SECOND_ARGUMENT, name) && SECOND_ARGUMENT[name].includes('node'));
  if (property) refuse(response, property, ['node']);
}

/** How long a function may wait to call back before the log mentions --style. */
const SILENCE_MS = 5000;
let hasWarned = false;

/**
 * Reports whether a value could be a response's body. A timer or a stream, which a function may return by accident, could not.
 * @param {unknown} value
 */
function isData(value) {
  return typeof value === 'string' || Array.isArray(value) || (value instanceof Object && Object.getPrototypeOf(value) === Object.prototype);
}

/**
 * Logs advice, once, if a function that has returned sends no response for some time.
 * If the function has returned data, it has no intention of calling back, and so the request fails.
 * @param {Response} response
 * @param {unknown} [result] What the function has returned.
 */
function warnIfSilent(response, result) {
  if (hasWarned && !isData(result)) return;
  const timer = setTimeout(() => {
    if (response.headersSent) return;
    const advice = `The function has returned, and has not called its second argument for ${SILENCE_MS / 1000} seconds. If that is no callback, name the function's style with --style.`;
    if (isData(result)) logAndSendServerError(response, advice);
    else if (!hasWarned) console.error(advice);
    hasWarned = true;
  }, SILENCE_MS).unref();
  response.once('close', () => clearTimeout(timer));
}

module.exports = { GuardedContext, StyleError, guardCallback, guardEvent, isData, readSecondArgumentUse, refuseNodeStyle, warnIfSilent };
