// The sample function that the runtime loads and calls during its warm-up.
'use strict';

/** @param {import('./forms/fission').Context} context */
module.exports = async ({ request }) => ({
  status: 200,
  headers: { 'X-Sample': String(request.get('Host')) },
  body: request.method === 'GET' ? 'ready' : { query: request.query },
});
