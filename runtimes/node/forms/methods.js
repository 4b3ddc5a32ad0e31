// The form of Next.js route handlers and Vercel functions: one export for each HTTP method, which takes a Request and returns a Response.
'use strict';

const METHODS = ['GET', 'HEAD', 'POST', 'PUT', 'PATCH', 'DELETE', 'OPTIONS'];

/**
 * @param {Record<string, any>} exports
 * @returns {import('.').Form}
 */
function methodsForm(exports) {
  const exported = METHODS.filter((method) => typeof exports[method] === 'function');
  const handlers = new Map(exported.map((method) => [method, exports[method]]));
  if (handlers.has('GET') && !handlers.has('HEAD')) handlers.set('HEAD', exports.GET);
  const headers = { Allow: METHODS.filter((method) => handlers.has(method) || method === 'OPTIONS').join(', ') };

  return require('./fetch').webForm(`the exports ${exported.join(', ')}`, (request, { params }) => {
    const handler = handlers.get(request.method);
    if (handler) return handler(request, { params });
    return request.method === 'OPTIONS' ? new Response(null, { status: 204, headers }) : new Response('Method Not Allowed', { status: 405, headers });
  });
}

module.exports = { METHODS, methodsForm };
