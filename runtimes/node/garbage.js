// Runs V8's garbage collector on demand, without giving the function a global `gc`.
'use strict';

const v8 = require('node:v8');
const vm = require('node:vm');

/** @type {((options?: {type: string}) => void) | undefined} */
let gc;

/** V8 gives `gc` to each context that is made while the flag is set. */
function collector() {
  if (!gc) {
    v8.setFlagsFromString('--expose-gc');
    gc = /** @type {NonNullable<typeof gc>} */ (vm.runInNewContext('gc'));
    v8.setFlagsFromString('--no-expose-gc');
  }
  return gc;
}

function collectAllGarbage() {
  collector()();
}

function collectYoungGarbage() {
  collector()({ type: 'minor' });
}

module.exports = { collectAllGarbage, collectYoungGarbage };
