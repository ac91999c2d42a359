// Package outbox carries out operations that must survive a crash, such as
// "publish revision 12 of article 84". It keeps each operation's identity,
// payload, budget and evidence in the application's own database, and never
// takes a lack of evidence as permission to repeat an effect.
//
// [Register] an [Action], call [Queue.Enqueue] in the transaction that makes the
// change, and let [Outbox.Run] do the sending. The stores are in the packages
// sqlite and postgres.
//
// # What follows an attempt
//
// An attempt is stored before it starts, so a crash in the middle of one counts
// as "it may have happened". That is remembered until something disproves it.
//
//	completed                               Succeeded
//	declined                                Failed
//	in progress                             Accepted: poll, and never send again
//	credentials refused                     Blocked, until an operator resumes it
//	throttled, or not sent                  Pending, within the budget
//	rejected or out of budget, no doubt     Failed
//	may have happened, a repeat is safe     Pending: send again with the same ID
//	may have happened, otherwise            Lookup if there is one, else Uncertain
//
// A repeat is safe if the action is idempotent, or while the receiver remembers
// the key. Errors are judged, and waits chosen, by the action's [retry.Policy].
//
// # When a person is needed
//
// [Outbox.List], [Outbox.Inspect], [Outbox.Resolve], [Outbox.Resume] and
// [Outbox.Cancel] work in any process that can open the store, whether or not it
// has registered the action.
package outbox
