# yaml-language-server: $schema=../../docs/stoke.schema.json
# An order process as a durable workflow. docs/order-process.md is its guide.
name: orders

functions:
  # POST /checkout starts a run, and answers 202 with the run's id.
  order:
    path: order
    url: /checkout
    method: POST
    state: true
  shipping:
    path: shipping.py
    no-route: true
