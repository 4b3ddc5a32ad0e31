// Node's form: the function takes (req, res), and writes its response to res. Both have the members that Express adds.
'use strict';

const { readBody } = require('../body');

/**
 * @param {Function} handler
 * @returns {import('.').Form}
 */
function nodeForm(handler) {
  /** @type {import('.').Serve} */
  async function serve(request, response, fail) {
    await readBody(request, response);
    // Middleware takes a third argument, and calls it for a request that it does not answer.
    const next = (/** @type {unknown} */ error) => (error ? fail(error) : response.sendStatus(404));
    await handler(request, response, next);
  }
  return { description: 'the (req, res) handler', serve, respondsByPromise: false };
}

module.exports = { nodeForm };
