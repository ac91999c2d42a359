// Package faults is the fault run: seeded calls through every mix of protocol,
// op, middleware and hop, to a loopback server that fails in every way it can.
// That server's own count of requests and effects is the judge.
//
//	go test ./internal/lab/faults                              # a quick slice
//	go test ./internal/lab/faults -run Promise -v -calls 1000000 -timeout 1h
//
// A call's number and the seed fix its plan and its faults, though not the races
// between them. To look at one call again, pass -first with its number, and -calls 1.
//
// To read it, start with what a call may be (plan_test.go), which of those calls the promise
// covers (promise_test.go), how the server fails (origin_test.go), and what is a breach (judge_test.go).
package faults
