// Package retrygrpc retries gRPC calls by the rules of package retry, within
// the same budget as every other call of a workflow.
//
//	conn, err := grpc.NewClient(target, append(retrygrpc.DialOptions(retry.Policy{}), creds)...)
//
// # What is repeated
//
// A call is idempotent by its method's idempotency_level option, or by the
// [Idempotent] call option. It is keyed by [WithKey], or by "idempotency-key"
// in its outgoing metadata. Any other call is repeated only on proof that it had
// no effect: it never left the client, or the server throttled it. Unavailable
// is no such proof, since a connection lost after the request gives it too.
//
// [Classify] says which codes are worth a retry. Policy.Classifier is asked
// first, so it can add or remove codes.
//
// # Errors
//
// status.Code and status.FromError give the status of the last attempt, with the
// server's own message and details. errors.Is finds [retry.ErrUncertain] and the
// reason for stopping, and errors.As finds the [*retry.Error].
//
// # Streams
//
// A server stream is retried until the caller has received its first message or
// its header. Policy.Timeout and AttemptTimeout bound only that part; the rest
// runs under the caller's context. Client and bidirectional streams are never
// retried, but count against budgets and as writes of the enclosing op.
// Once the caller has a stream's answer in part, or a client stream is open, any
// failure of it is uncertain unless the call is idempotent.
//
// # Other retry loops
//
// A client library's own loop, such as gax in Google's clients, runs above the
// interceptors. It multiplies their attempts, and repeats a write that they
// report as uncertain. Turn it off.
package retrygrpc
