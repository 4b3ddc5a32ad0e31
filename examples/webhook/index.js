// Receives GitHub webhooks. It accepts a request only if it is signed with the secret in the variable WEBHOOK_SECRET.
'use strict';

const { createHmac, timingSafeEqual } = require('node:crypto');

/** @param {{request: {rawBody?: Buffer, get(name: string): string | undefined}}} context */
module.exports = async ({ request }) => {
  const secret = process.env.WEBHOOK_SECRET;
  if (!secret) return { status: 503, body: { error: 'WEBHOOK_SECRET is not set' } };

  const wanted = Buffer.from('sha256=' + createHmac('sha256', secret).update(request.rawBody ?? '').digest('hex'));
  const given = Buffer.from(request.get('X-Hub-Signature-256') ?? '');
  if (given.length !== wanted.length || !timingSafeEqual(given, wanted)) return { status: 401, body: { error: 'wrong signature' } };

  const event = request.get('X-GitHub-Event') ?? 'unknown';
  console.log(`received ${event}`);
  return { status: 202, body: { received: event } };
};
