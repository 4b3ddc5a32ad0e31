// Sends the result of an AWS Lambda handler, in either of API Gateway's formats.
'use strict';

const { isDecoded, removeEncoding } = require('../webresponse');

const RESULT_KEYS = ['statusCode', 'statusDescription', 'headers', 'multiValueHeaders', 'cookies', 'body', 'isBase64Encoded'];

/**
 * Reports whether a value can only be a Lambda handler's result: it has a statusCode, and no key that such a result lacks.
 * @param {any} value
 */
function isLambdaResult(value) {
  return hasStatusCode(value) && Object.keys(value).every((key) => RESULT_KEYS.includes(key));
}

/** @param {any} value */
function hasStatusCode(value) {
  return value?.statusCode !== undefined && /^\d{3}$/.test(String(value.statusCode));
}

/**
 * Sends a result. As in API Gateway, a value with no statusCode is the JSON body of a 200.
 * @param {import('node:http').ServerResponse} response
 * @param {any} value
 */
function sendLambdaResult(response, value) {
  if (response.headersSent) return;
  const result = value?.statusCode === undefined ? { statusCode: 200, body: value ?? 'null' } : value;
  if (!hasStatusCode(result)) throw new TypeError(`the handler returned the statusCode ${JSON.stringify(result.statusCode)}`);
  response.statusCode = Number(result.statusCode);
  response.setHeader('Content-Type', 'application/json');
  for (const [name, values] of Object.entries({ ...result.headers, ...result.multiValueHeaders })) {
    if (values !== undefined && values !== null && !/^(content-length|transfer-encoding|connection)$/i.test(name)) response.setHeader(name, [values].flat().map(String));
  }
  for (const cookie of result.cookies ?? []) response.appendHeader('Set-Cookie', cookie);

  let body = result.body ?? '';
  if (typeof body === 'string') body = Buffer.from(body, result.isBase64Encoded ? 'base64' : 'utf8');
  else if (!ArrayBuffer.isView(body)) body = Buffer.from(JSON.stringify(body));
  if (isDecoded(response.getHeader('Content-Encoding'), body)) removeEncoding(response);
  response.end(body);
}

module.exports = { hasStatusCode, isLambdaResult, sendLambdaResult };
