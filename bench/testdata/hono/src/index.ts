// A Hono app with the middleware that most apps use.
import { serve } from '@hono/node-server';
import { Hono } from 'hono';
import { cors } from 'hono/cors';
import { logger } from 'hono/logger';
import { secureHeaders } from 'hono/secure-headers';

interface Greeting {
  greeting: string;
}

const app = new Hono();
app.use(logger(), cors(), secureHeaders());
app.get('/', (context) => context.json<Greeting>({ greeting: 'hello' }));

serve({ fetch: app.fetch, port: Number(process.env.PORT ?? 3000) });
