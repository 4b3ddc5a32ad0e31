// An Express app with ten common libraries. The benchmark requests only its first route.
const axios = require('axios');
const compression = require('compression');
const cookieParser = require('cookie-parser');
const cors = require('cors');
const express = require('express');
const helmet = require('helmet');
const jwt = require('jsonwebtoken');
const _ = require('lodash');
const morgan = require('morgan');
const { Pool } = require('pg');
const { z } = require('zod');

const database = new Pool();
const Order = z.object({ item: z.string(), count: z.number().int() });

const app = express();
app.use(helmet(), cors(), compression(), cookieParser(), morgan('tiny'), express.json());

app.get('/', (request, response) => response.json({ greeting: _.toLower('HELLO') }));

app.post('/orders', async (request, response) => {
  const user = jwt.verify(request.cookies.session, process.env.SESSION_KEY);
  const order = Order.parse(request.body);
  await database.query('insert into orders values ($1, $2, $3)', [user.sub, order.item, order.count]);
  await axios.post(process.env.WAREHOUSE_URL, order);
  response.status(201).json(order);
});

app.listen(process.env.PORT ?? 3000);
