// The form of a workflow: the engine's request is a session, with a message on each line of the request and of the response.
'use strict';

const { formatStackTrace } = require('../errors');
const { trackRaces } = require('../workflow/races');
const { Session } = require('../workflow/session');

/** This header marks the engine's requests. The router removes it from any other request. */
const WORKFLOW_HEADER = 'x-stoke-workflow';

/**
 * @param {Function} workflow
 * @param {import('../load').LoadRequest} loadRequest
 * @returns {import('.').Form}
 */
function workflowForm(workflow, loadRequest) {
  trackRaces();
  const formatStack = (/** @type {unknown} */ error) => formatStackTrace(error, loadRequest);

  /** @type {import('.').Serve} */
  async function serve(request, response) {
    if (!request.headers[WORKFLOW_HEADER]) {
      // The router does not know yet that this is a workflow. It gets the body back, and starts a run with it.
      response.writeHead(200, { [WORKFLOW_HEADER]: 'true' });
      request.pipe(response);
      return;
    }
    response.sendDate = false;
    const session = new Session(workflow, response, formatStack);
    forEachLine(request, (line) => session.receive(JSON.parse(line)));
    request.on('close', () => session.close());
  }
  return { description: 'the workflow', serve, respondsByPromise: true, headers: { [WORKFLOW_HEADER]: 'true' } };
}

/**
 * Calls use for each line of a stream. node:readline would also end a line at a character that JSON allows inside a string.
 * @param {import('node:stream').Readable} stream
 * @param {(line: string) => void} use
 */
function forEachLine(stream, use) {
  let partialLine = '';
  stream.setEncoding('utf8');
  stream.on('data', (/** @type {string} */ text) => {
    const lines = text.split('\n');
    lines[0] = partialLine + lines[0];
    partialLine = /** @type {string} */ (lines.pop());
    lines.forEach(use);
  });
}

module.exports = { workflowForm };
