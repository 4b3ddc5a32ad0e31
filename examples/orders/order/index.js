// Charges a card, waits for approval if the order is large, and ships it. If anything fails after the charge, it refunds.
'use strict';

const payments = require('./payments');

/** @typedef {{item: string, cents: number, card: string}} Order */

const CENTS_THAT_NEED_APPROVAL = 10_000;

module.exports = Stoke.workflow(async (step, /** @type {Order} */ order) => {
  const charge = await step.run('charge', ({ key }) => payments.charge(order.card, order.cents, key));
  try {
    if (order.cents >= CENTS_THAT_NEED_APPROVAL) await step.waitFor('approved', { timeout: '1d' });
    const parcel = await step.call('ship', 'shipping', { item: order.item });
    return { status: 'shipped', parcel };
  } catch (error) {
    if (!(error instanceof Stoke.StepError)) throw error;
    await step.run('refund', () => payments.refund(charge), { retries: 20 });
    return { status: 'refunded', reason: error.type };
  }
});
