declare namespace Stoke {
  /** A text such as '90s' or '7d', or a number of seconds. */
  type Duration = string | number;

  interface WriteOptions {
    /** How long to keep the value. 0 keeps it for ever. The default is the function's --state-ttl. */
    ttl?: Duration;
  }

  interface ListOptions {
    /** List only the keys that begin with this text. */
    prefix?: string;
  }

  interface EnqueueOptions {
    /** Deliver the call after this long. */
    delay?: Duration;
    /** Deliver the call at this time. A text is in the format of RFC 3339, such as '2030-01-31T09:00:00Z'. */
    at?: Date | string;
    /** Drop the call if the function has recently had a call with this id. */
    id?: string;
    /** Deliver the calls that have this key one at a time, in order. */
    key?: string;
  }

  interface StartOptions {
    /** The run's id. If a run of the workflow has it already, no other run is started. */
    id?: string;
  }

  interface RetryOptions {
    /** How many times a failed attempt is repeated. The default is 3. */
    retries?: number;
    /** The pause before the first retry. It doubles for each later retry. The default is 1s. */
    backoff?: Duration;
    /** The longest pause. The default is 1m. */
    maxBackoff?: Duration;
  }

  /** What the function of a step is given. */
  interface Attempt {
    /** A key for an outside service, which is the same for every attempt of the step, and differs for any other step. */
    readonly key: string;
    /** The attempt's number, from 1. */
    readonly attempt: number;
  }

  /** The steps of a workflow. Each returns its stored result on a replay, and throws a StepError if it fails for good. */
  interface Step {
    /** The id of the run. */
    readonly runId: string;
    /** Calls work, with retries, and stores its result, which must be JSON or undefined. */
    run<T>(name: string, work: (attempt: Attempt) => T | PromiseLike<T>, options?: RetryOptions): Promise<T>;
    /** Waits for a duration, or until a time, of up to a year. */
    sleep(name: string, length: Duration | Date): Promise<void>;
    /** Waits for an event that is sent to the run, and returns its data. After the timeout it throws a TimeoutError. */
    waitFor<T = any>(event: string, options?: { timeout?: Duration }): Promise<T>;
    /** Calls a function, with retries, or runs another workflow. The timeout applies to each call of a function. */
    call<T = any>(name: string, target: string, input?: unknown, options?: RetryOptions & { timeout?: Duration }): Promise<T>;
  }

  /** What a step throws once it has failed for good. It has the message of the original error. */
  interface StepError extends globalThis.Error {
    /** The step's name. */
    step: string;
    /** The name of the original error's class, or one of Stoke's types, such as 'Fission.FunctionError'. */
    type: string;
    /** The original error's details property, or else its simple properties. For a call, it is the response's body. */
    details?: any;
  }

  /** What a call throws if it is refused or fails. An invalid argument gives a TypeError instead. */
  interface Error extends globalThis.Error {
    /** The cause, such as 'quota_keys' or 'function_error'. */
    code: string;
    /** The HTTP status, if a response has reported the failure. */
    status?: number;
    /** That response's parsed JSON, or else its text. */
    body?: unknown;
  }

  /** The function's keyed state. It needs `stoke deploy --state`. Values are JSON. */
  interface State {
    /** Returns a key's value, or undefined if the key does not exist. */
    get<T = any>(key: string): Promise<T | undefined>;
    /** Stores a value. */
    set(key: string, value: unknown, options?: WriteOptions): Promise<void>;
    /** Deletes a key, if it exists. */
    delete(key: string): Promise<void>;
    /** Returns all matching keys, in the order of their UTF-8 bytes. */
    list(options?: ListOptions): Promise<string[]>;
    /** Atomically stores change(current), and returns it. change runs again if another write comes first, so it must have no side effects. */
    update<T = any>(key: string, change: (current: T | undefined) => T | PromiseLike<T>, options?: WriteOptions): Promise<T>;
  }
}

/** The API that Stoke's Node.js runtime gives to the code that it loads. */
declare var Stoke: {
  state: Stoke.State;
  /**
   * Calls a function of the namespace, and returns its parsed JSON or else its text. It throws unless the status is 2xx.
   * The name is NAME, NAME:VERSION or NAME:ALIAS.
   */
  call<T = any>(name: string, data?: unknown): Promise<T>;
  /** Stores a call that Stoke delivers later, and returns the call's id. For a duplicate, it returns the first call's id. */
  enqueue(name: string, data?: unknown, options?: Stoke.EnqueueOptions): Promise<string>;
  /** Publishes a message to a built-in topic, and returns the message's id. */
  publish(topic: string, data: unknown): Promise<string>;
  /** Marks a function as a workflow. Export the result. */
  workflow<Input = any, Output = unknown>(body: (step: Stoke.Step, input: Input) => Output): (step: Stoke.Step, input: Input) => Output;
  /** Starts a run of a workflow, and returns the run's id once the run is stored. */
  start(name: string, input?: unknown, options?: Stoke.StartOptions): Promise<string>;
  /** Sends a run an event. The run keeps it until a step waits for it. */
  signal(run: string, event: string, data?: unknown): Promise<void>;
  /** Throw this from the function of a step, to fail the step without a retry. */
  readonly FinalError: new (message?: string, options?: { cause?: unknown }) => globalThis.Error;
  readonly StepError: abstract new () => Stoke.StepError;
  /** The StepError of a wait, or of an attempt, that has timed out. */
  readonly TimeoutError: abstract new () => Stoke.StepError;
  /** The StepError that tells a workflow that its run is cancelled. */
  readonly CancelledError: abstract new () => Stoke.StepError;
  /** Keeps the instance until work that outlasts the response has ended. If the promise is rejected, the error is logged. */
  waitUntil(promise: PromiseLike<unknown>): void;
};
