// Stands in for the client of a payment provider. Like a real provider, it makes one charge for each idempotency key.
'use strict';

/**
 * Returns the id of the charge.
 * @param {string} card
 * @param {number} cents
 * @param {string} idempotencyKey
 */
async function charge(card, cents, idempotencyKey) {
  if (card === 'declined') throw new Stoke.FinalError('the card was declined');
  const id = `charge/${idempotencyKey}`;
  await Stoke.state.update(id, (existing) => existing ?? { cents, isRefunded: false });
  return id;
}

/** @param {string} id */
async function refund(id) {
  await Stoke.state.update(id, (existing) => ({ ...existing, isRefunded: true }));
}

module.exports = { charge, refund };
