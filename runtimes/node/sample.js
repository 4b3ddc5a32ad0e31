// The function that a warm runtime rehearses with.
'use strict';

/** @param {import('./invoke').Context} context */
module.exports = async ({ request }) => ({
  status: 200,
  headers: { 'X-Sample': String(request.get('Host')) },
  body: request.method === 'GET' ? 'ready' : { query: request.query },
});
