package main

import (
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func Example() {
	main()
	// Output:
	// 1. The reply is lost, and the worker restarts
	//    enqueued: article 84, draft 12, publishing revision 12
	//    edited:   article 84, draft 13, publishing revision 12
	//    attempt 1 gets no reply: pending, effect unknown
	//    the worker stops; a new one opens the same file
	//    attempt 2 carries the same key: succeeded, as /posts/1
	//    settled:  article 84, draft 13, publishing revision 12 succeeded
	//    the receiver published: [revision 12]
	// 2. A 202 is polled to its end
	//    send: accepted, /jobs/1
	//    poll: succeeded, /files/84.pdf
	// 3. A receiver with no keys loses its reply
	//    uncertain, because an attempt may have taken effect, and another could repeat that
	//    an operator finds it in the mailer's log: succeeded, after 1 attempt
	//    the receiver mailed: [revision 12]
}
