// Chooses the form in which a function is called. Each form is in a file of its own.
'use strict';

const { isWorkflow } = require('../sdk/global');
const { fissionForm } = require('./fission');

/**
 * @typedef {object} Form A way to call a function for a request.
 * @property {string} description What the function is, in words for its author.
 * @property {Serve} serve
 * @property {boolean} respondsByPromise Whether the function responds only by returning a value or a promise.
 * @property {Function} [webSocketHandler] The function to call for each WebSocket, if the form has WebSockets.
 * @property {Record<string, string>} [headers] Headers for the response to the load request.
 */

/**
 * @callback Serve Calls the function, and sends its response.
 * @param {InstanceType<typeof import('../request').Request>} request
 * @param {InstanceType<typeof import('../response').Response>} response
 * @param {(error: unknown) => void} fail Reports an error that happens after Serve has returned.
 * @returns {Promise<void>}
 */

/** The style that an export has by its name. */
const STYLE_BY_NAME = /** @type {Record<string, string>} */ ({ fetch: 'fetch', handler: 'lambda-or-fission', lambdaHandler: 'lambda' });

/**
 * Returns the form of an export. The forms that few functions have are loaded only when they are needed.
 * @param {import('../exports').Export} exported
 * @param {import('../load').LoadRequest} loadRequest
 * @returns {Form}
 */
function chooseForm({ name, value, owner, isMethods }, loadRequest) {
  const { style } = loadRequest.plan;
  if (isWorkflow(value)) return require('./workflow').workflowForm(value, loadRequest);
  if (isMethods) return require('./methods').methodsForm(value);
  if (typeof value !== 'function') return require('./fetch').fetchForm(value.fetch.bind(value));

  switch (style || STYLE_BY_NAME[name]) {
    case 'fetch':
      return require('./fetch').fetchForm(value.bind(owner));
    case 'node':
      return require('./node').nodeForm(value);
    case 'lambda':
      return require('./lambda').lambdaForm(value, loadRequest);
    case 'lambda-or-fission':
      return require('./lambda').lambdaOrFissionForm(value, loadRequest);
    default:
      return fissionForm(value, style === 'fission');
  }
}

module.exports = { chooseForm };
