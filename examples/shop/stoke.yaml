# yaml-language-server: $schema=../../docs/stoke.schema.json
name: shop

functions:
  # POST /orders answers 202 at once. The priced order then goes to the topic.
  api:
    path: api
    url: /orders
    method: POST
    invocation-mode: async
    async-on-success-topic: orders
    env: {MODE: test}
  worker: {path: worker.py, topic: orders}
  report: {path: report.js, cron: "@daily"}

stages:
  staging:
    host: staging.example.test
  production:
    host: example.test
    functions:
      api: {env: {MODE: live}}
