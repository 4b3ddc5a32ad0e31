/** The API that Stoke's Node.js runtime gives to the code that it loads. */
declare var Stoke: {
  /** Keeps the instance until work that outlasts the response has ended. If the promise is rejected, the error is logged. */
  waitUntil(promise: PromiseLike<unknown>): void;
};
