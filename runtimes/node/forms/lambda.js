// AWS Lambda's form: the handler takes an API Gateway event and a context, and returns { statusCode, headers, body }.
'use strict';

const { isUtf8 } = require('node:buffer');
const v8 = require('node:v8');
const { BodyError, readBody, readRawBody } = require('../body');
const { newCallback, sendReturned, watchForResponse } = require('./fission');
const { hasStatusCode, isLambdaResult, sendLambdaResult } = require('./lambdaresult');
const { guardCallback, guardEvent, isData, readSecondArgumentUse, refuseNodeStyle, warnIfSilent } = require('./mistakes');

/** @typedef {InstanceType<typeof import('../request').Request>} Request */
/** @typedef {InstanceType<typeof import('../response').Response>} Response */
/** @typedef {import('../load').LoadRequest} LoadRequest */
/** @typedef {(error?: unknown, result?: unknown) => void} LambdaCallback */

const HEAP_LIMIT_MIB = String(Math.round(v8.getHeapStatistics().heap_size_limit / 2 ** 20));

/**
 * Reports whether a handler responds through Lambda's callback, or through the methods of its context.
 * @param {Function} handler
 */
function usesLambdaCallback(handler) {
  return handler.length >= 3 || (handler.length === 2 && /\b(context|ctx)\.(succeed|done)\b/.test(String(handler)));
}

/**
 * @param {Function} handler
 * @param {LoadRequest} loadRequest
 * @param {import('./mistakes').SecondArgumentUse} [use] It is given if the user has not named this form.
 * @returns {import('.').Form}
 */
function lambdaForm(handler, loadRequest, use) {
  const takesCallback = usesLambdaCallback(handler);

  /** @type {import('.').Serve} */
  async function serve(request, response, fail) {
    if (use) refuseNodeStyle(use, response);
    const event = await newEvent(request, response);
    const callback = newLambdaCallback(response, fail);
    const returned = handler(event, newContext(request, callback, loadRequest), callback);
    const result = await returned;
    // A handler that is not async may return anything while it waits to call back.
    const isAsync = typeof returned?.then === 'function';
    if (!takesCallback || hasStatusCode(result) || (isAsync && result !== undefined)) sendLambdaResult(response, result);
  }
  return { description: 'the Lambda handler', serve, respondsByPromise: !takesCallback };
}

/**
 * Returns the form for an export named `handler`, which is Lambda's name but is also a valid name in Fission's form.
 * The function gets arguments that serve both: the event also has request and response, and the context can also be called.
 * @param {Function} handler
 * @param {LoadRequest} loadRequest
 * @returns {import('.').Form}
 */
function lambdaOrFissionForm(handler, loadRequest) {
  const use = readSecondArgumentUse(handler);
  if (usesLambdaCallback(handler)) return lambdaForm(handler, loadRequest, use);
  const respondsByPromise = !use.mayCallBack;

  /** @type {import('.').Serve} */
  async function serve(request, response, fail) {
    refuseNodeStyle(use, response);
    const isResponding = watchForResponse(response);
    // A Lambda handler parses the body itself, so a body that cannot be parsed matters only if the function asks for the request.
    const parseError = await readBody(request, response).catch((error) => {
      if (!(error instanceof BodyError) || !request.rawBody) throw error;
      return error;
    });
    const event = await newEvent(request, response);
    let isFission = false;
    for (const [name, value] of Object.entries({ request, response })) {
      const get = () => {
        isFission = true;
        if (parseError) throw parseError;
        return value;
      };
      Object.defineProperty(event, name, { get, configurable: true });
    }
    const callback = newLambdaCallback(response, fail);
    const context = Object.assign(newCallback(response, fail), newContext(request, callback, loadRequest));

    const result = await handler(guardEvent(event, response), guardCallback(context, response), callback);
    if (isResponding()) return;
    const isEmptyResult = respondsByPromise && result === undefined && handler.length > 0;
    const isLambdaResponse = isFission ? isLambdaResult(result) : hasStatusCode(result) || isEmptyResult;
    if (isLambdaResponse) sendLambdaResult(response, result);
    else if (respondsByPromise || (!isFission && isData(result))) await sendReturned(request, response, result, handler.length >= 2);
    else warnIfSilent(response, result);
  }
  return { description: 'the function', serve, respondsByPromise, webSocketHandler: handler };
}

/**
 * @param {Response} response
 * @param {(error: unknown) => void} fail
 * @returns {LambdaCallback}
 */
function newLambdaCallback(response, fail) {
  return (error, result) => {
    try {
      if (error) throw error;
      sendLambdaResult(response, result);
    } catch (failure) {
      fail(failure);
    }
  };
}

/**
 * Returns an event in API Gateway's format 2.0, which also has the fields of format 1.0.
 * @param {Request} request
 * @param {Response} response
 */
async function newEvent(request, response) {
  const bytes = await readRawBody(request, response);
  const isBase64Encoded = !isUtf8(bytes);
  const { method, path } = request;
  const rawQueryString = String(request.url).slice(path.length + 1);
  const query = Object.entries(request.query).map(([name, value]) => /** @type {const} */ ([name, [value].flat()]));
  const sourceIp = request.ip;
  const userAgent = request.headers['user-agent'] ?? '';
  return {
    version: '2.0',
    routeKey: '$default',
    rawPath: path,
    rawQueryString,
    cookies: request.headers.cookie?.split(/;\s*/) ?? [],
    headers: toEventHeaders(request),
    queryStringParameters: Object.fromEntries(query.map(([name, values]) => [name, values.join(',')])),
    pathParameters: request.params,
    body: bytes.length > 0 ? bytes.toString(isBase64Encoded ? 'base64' : 'utf8') : null,
    isBase64Encoded,
    requestContext: {
      requestId: request.headers['x-fission-request-id'],
      domainName: request.hostname,
      routeKey: '$default',
      stage: '$default',
      timeEpoch: Date.now(),
      http: { method, path, protocol: 'HTTP/1.1', sourceIp, userAgent },
      httpMethod: method,
      path,
      identity: { sourceIp, userAgent },
    },
    httpMethod: method,
    path,
    resource: path,
    multiValueHeaders: { ...request.headersDistinct },
    multiValueQueryStringParameters: Object.fromEntries(query),
  };
}

/**
 * Returns the headers by their names in lower case, as format 2.0 has them. Code for format 1.0 also finds them under the names that were sent.
 * @param {Request} request
 */
function toEventHeaders(request) {
  const headers = Object.fromEntries(Object.entries(request.headers).map(([name, value]) => [name, [value].flat().join(',')]));
  for (let i = 0; i < request.rawHeaders.length; i += 2) {
    const name = request.rawHeaders[i];
    if (!(name in headers)) Object.defineProperty(headers, name, { value: headers[name.toLowerCase()], writable: true, configurable: true });
  }
  return headers;
}

/**
 * @param {Request} request
 * @param {LambdaCallback} callback
 * @param {LoadRequest} loadRequest
 */
function newContext(request, callback, { FunctionMetadata, timeoutSeconds = 60 }) {
  const deadline = Date.now() + timeoutSeconds * 1000;
  const functionName = FunctionMetadata?.name ?? '';
  return {
    awsRequestId: request.headers['x-fission-request-id'],
    functionName,
    functionVersion: '$LATEST',
    invokedFunctionArn: `arn:aws:lambda:local:000000000000:function:${functionName}`,
    memoryLimitInMB: HEAP_LIMIT_MIB,
    logGroupName: functionName,
    logStreamName: process.env.HOSTNAME,
    callbackWaitsForEmptyEventLoop: false,
    getRemainingTimeInMillis: () => Math.max(0, deadline - Date.now()),
    done: callback,
    succeed: (/** @type {unknown} */ result) => callback(null, result),
    fail: (/** @type {unknown} */ error) => callback(error ?? new Error('the handler called context.fail')),
  };
}

module.exports = { lambdaForm, lambdaOrFissionForm };
