// Prices an order such as {"item": "tea", "quantity": 2}. An order that it refuses becomes a dead letter.
'use strict';

const centsByItem = new Map([
  ['tea', 450],
  ['coffee', 600],
]);

/** @param {{request: {body?: {item?: string, quantity?: number}}}} context */
module.exports = async ({ request }) => {
  const { item = '', quantity = 1 } = request.body ?? {};
  const cents = centsByItem.get(item);
  if (cents === undefined) return { status: 400, body: { error: 'there is no such item' } };
  if (!Number.isInteger(quantity) || quantity < 1) return { status: 400, body: { error: 'quantity must be 1 or more' } };

  return { status: 200, body: { item, quantity, totalCents: cents * quantity, mode: process.env.MODE } };
};
