// Package pairs runs each way to call inside each other one, with and without a
// breaker, a budget, Commit and Checkpoint. What the servers received is the judge:
// nothing happens twice, the largest limit holds, and what succeeds alone succeeds inside.
//
//	go test ./internal/lab/pairs
//	go test ./internal/lab/pairs -run 'Pairs/^Guard_inside_Get$'
//
// To add a way to call, add it to ways_test.go. The table is in pairs_test.go, and
// the refused pairs and every exemption are in judge_test.go.
package pairs
