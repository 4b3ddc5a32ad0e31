// Words errors for the function's author: with their file names, not ours.
'use strict';

const path = require('node:path');
const { pathToFileURL } = require('node:url');
const util = require('node:util');
const { EntryError } = require('./load');

/** @typedef {import('./load').Order} Order */

/** Matches the errors of a write to the function's code. Without namespaces that is EACCES, at a relative path. */
const READ_ONLY = /EROFS|EACCES: permission denied, \w+ '[^/]|unable to open database file|readonly database/;
const WHERE_TO_WRITE = "A function's directory is read-only. Write temporary files in os.tmpdir(), and keep lasting data in a database.";

/** @param {Order} order */
function isSingle({ filepath, script }) {
  return !script?.startsWith(filepath + path.sep);
}

/**
 * Replaces the paths at which the code was unpacked by the names it came with.
 * @param {string} text
 * @param {Order} order
 */
function withOwnNames(text, order) {
  const { filepath, script = filepath } = order;
  const single = isSingle(order);
  for (const location of new Set([single ? script : filepath, filepath])) {
    for (const spelling of [pathToFileURL(location).href, location]) {
      text = text.replaceAll(spelling + '/', '').replaceAll(spelling, () => (single && order.filename) || 'function');
    }
  }
  return text;
}

/**
 * An error's stack trace, without the frames of Node and of this runtime.
 * @param {unknown} error
 * @param {Order} order
 */
function trace(error, order) {
  const lines = (error instanceof Error ? util.inspect(error) : `Thrown: ${util.inspect(error)}`).split('\n');
  const ours = (/** @type {string} */ line) => /^\s+at /.test(line) && (line.includes('node:') || line.includes(__dirname));
  const kept = lines.flatMap((line) => (!ours(line) ? [line] : line.endsWith(' {') ? ['{'] : []));
  const text = withOwnNames(kept.join('\n'), order);
  return READ_ONLY.test(text) ? `${text}\n${WHERE_TO_WRITE}` : text;
}

/**
 * Finds the first line of the function's own code that a text mentions.
 * @param {string} text
 * @param {Order} order
 */
function findPlace(text, order) {
  const roots = [order.filepath, order.script ?? order.filepath].flatMap((root) => [pathToFileURL(root).href, root]);
  for (const line of text.split('\n')) {
    const root = roots.find((candidate) => line.includes(candidate));
    const place = root && /^.*?:\d+(?=:\d+\)?$|$)/.exec(line.slice(line.indexOf(root)));
    if (place) return withOwnNames(place[0], order);
  }
  return undefined;
}

/**
 * Node says where an ES module's syntax error is only when the error is fatal,
 * so another process is made to die of it. It dies before it runs any code.
 * @param {Order} order
 */
function provoke(order) {
  const { spawnSync } = require('node:child_process');
  const source = `import ${JSON.stringify(pathToFileURL(order.script ?? order.filepath).href)}`;
  return spawnSync(process.execPath, ['--input-type=module', '-e', source], { encoding: 'utf8', timeout: 5000 }).stderr ?? '';
}

/**
 * Logs why a load failed, and returns it as FILE:LINE: MESSAGE.
 * @param {unknown} error
 * @param {Order} order
 */
function explainLoadFailure(error, order) {
  if (error instanceof EntryError) return error.message;
  console.error(trace(error, order));
  if (!(error instanceof Error)) return trace(error, order);

  let place = findPlace(error.stack ?? '', order);
  if (!place && error instanceof SyntaxError && error.stack?.includes('modules/esm')) place = findPlace(provoke(order), order);
  let message = withOwnNames(`${error.name}: ${error.message.split('\n')[0]}`, order);
  const missing = /Cannot find (?:module|package) '((?:@[^/']+\/)?[^./'][^/']*)/.exec(error.message);
  if (missing) message += `; add "${missing[1]}" to the dependencies in package.json, and deploy the directory`;
  else if (isSingle(order) && message.includes("find module '.")) message += '; deploy the directory, not the one file';
  else if (error instanceof SyntaxError && error.stack?.includes('\n\ufffd\ufffd')) message += '; the file seems to be UTF-16: save it as UTF-8';
  else if (READ_ONLY.test(error.message)) message += `. ${WHERE_TO_WRITE}`;
  return place ? `${place}: ${message}` : message;
}

module.exports = { trace, explainLoadFailure };
