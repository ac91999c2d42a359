// Package inbox is the receiver's half of a safe retry: it runs each idempotency
// key once, and gives every repeat the first outcome. Keys are kept in the
// application's own database; the stores are in the packages sqlite and postgres.
//
// A key belongs to an account, and is bound to the request that first used it.
// Use [Do] for a message or an RPC, and [Inbox.Middleware] for HTTP.
//
// # In a transaction, or under a lease
//
// If the work is a write to the same database, do it in the inbox's transaction.
// The write and the outcome then commit together or not at all, and no crash
// leaves any doubt. [Do] always works so, and the middleware does with
// [HTTPConfig.Transactional].
//
// Other work, such as a call to another service, runs under a lease. If its
// handler dies or answers 5xx, nobody knows whether it happened. The key is then
// [Uncertain], and is not run again until the handler ([NothingHappened]), a hook
// ([HTTPConfig.Reconcile]) or a person ([Inbox.Resolve]) says that it did not.
//
// # When a person is needed
//
// [Inbox.List], [Inbox.Inspect], [Inbox.Resolve] and [Inbox.Prune] work in any
// process that can open the store.
package inbox
