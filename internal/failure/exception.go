package failure

// ExceptionHeader is the response header in which a built-in runtime puts the stack trace of an exception, percent-encoded.
// Only trusted callers get it.
const ExceptionHeader = "X-Stoke-Error"
