// Opens Node's inspector for `stoke dev --inspect`, and tells that command where the inspector listens.
'use strict';

const { once } = require('node:events');
const fs = require('node:fs');
const inspector = require('node:inspector');
const net = require('node:net');

/**
 * Opens the inspector on a free loopback port, and announces it.
 * The connection for the announcement stays open, so that `stoke dev` notices when this process ends.
 * @param {string} announceAddress The HOST:PORT at which `stoke dev` receives announcements.
 * @param {import('./load').LoadRequest} loadRequest The request of a function that has been loaded.
 */
async function openDebugger(announceAddress, loadRequest) {
  const [host, port] = announceAddress.split(':');
  const connection = net.connect(Number(port), host);
  await once(connection, 'connect');
  connection.on('error', () => {}); // The connection fails only when `stoke dev` ends, and then this process is stopped too.
  connection.unref();

  if (!inspector.url()) inspector.open(0, '127.0.0.1');
  // While a debugger is attached, Node would wait for it to disconnect before it exits.
  process.on('exit', () => inspector.close());

  const url = new URL(/** @type {string} */ (inspector.url()));
  const isDirectory = fs.statSync(loadRequest.filepath).isDirectory();
  const code = isDirectory ? loadRequest.filepath : /** @type {string} */ (loadRequest.script);
  const announcement = {
    instance: process.env.STOKE_INSTANCE,
    address: url.host,
    urlPath: url.pathname,
    // Node resolves symbolic links in the paths of modules.
    code: fs.realpathSync(code),
    isDirectory,
  };
  connection.write(JSON.stringify(announcement) + '\n');
}

module.exports = { openDebugger };
