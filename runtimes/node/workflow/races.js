// Tracks whether a workflow still listens to a wait. A wait that has lost a race must not take the event that a later wait needs.
// JavaScript cannot say who awaits a promise, so this file gives waits a promise class of their own, and wraps Promise.race and Promise.any.
'use strict';

/**
 * The promise of a wait, or a promise that is derived from one. Even `await` calls the `then` of such a subclass.
 * @extends {Promise<any>}
 */
class WaitPromise extends Promise {
  /** @type {WaitPromise[]} */
  followers = [];
  hasLostRace = false;

  /**
   * @param {any} [onFulfilled]
   * @param {any} [onRejected]
   */
  then(onFulfilled, onRejected) {
    const follower = /** @type {WaitPromise} */ (super.then(onFulfilled, onRejected));
    this.followers.push(follower);
    return follower;
  }

  /**
   * Reports whether the promise's value can still reach the workflow. A promise that nothing follows yet may be awaited later.
   * @returns {boolean}
   */
  isListenedTo() {
    if (this.hasLostRace) return false;
    return this.followers.length === 0 || this.followers.some((follower) => follower.isListenedTo());
  }
}

/** Makes Promise.race and Promise.any mark the waits that they no longer need. */
function trackRaces() {
  for (const name of /** @type {const} */ (['race', 'any'])) {
    /** @type {(values: Iterable<unknown>) => Promise<any>} */
    const original = Promise[name];
    Promise[name] = function (/** @type {Iterable<unknown>} */ values) {
      // Each race gets a follower of its own, so that the same wait can be awaited again later.
      const entrants = Array.from(values, (value) => (value instanceof WaitPromise ? value.then() : value));
      const result = original.call(this, entrants);
      const waits = entrants.filter((entrant) => entrant instanceof WaitPromise);
      const markLost = () => waits.forEach((wait) => (wait.hasLostRace = true));
      if (waits.length > 0) result.then(markLost, markLost);
      return result;
    };
  }
}

module.exports = { WaitPromise, trackRaces };
